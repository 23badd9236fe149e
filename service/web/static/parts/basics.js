// The small pieces that all views share.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { percent } from "app/format.js";
import { html } from "app/html.js";

const ICONS = {
  live: "M3 12h4l3-8 4 16 3-8h4",
  families: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  strategies:
    "M4 6a2 2 0 1 0 4 0 2 2 0 1 0-4 0M16 12a2 2 0 1 0 4 0 2 2 0 1 0-4 0M4 18a2 2 0 1 0 4 0 2 2 0 1 0-4 0M8 7l8 4M8 17l8-4M6 8v8",
  trends: "M4 4v16h16M8 15l4-5 3 3 5-6",
  players: "M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M4 21c0-8 16-8 16 0",
  shop: "M5 8h14l1 12H4zM9 11V7a3 3 0 0 1 6 0v4",
  models: "M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5",
  intake: "M12 3v11M8 10l4 4 4-4M4 15v5h16v-5",
  rename: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  theme: "M4 12a8 8 0 1 0 16 0 8 8 0 1 0-16 0M12 4v16M12 9l6-2M12 13l8-2M12 17l7-2",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export const Heading = ({ title, lead, children }) => html`
  <header class="heading">
    <div><h1>${title}</h1>${lead && html`<p class="muted">${lead}</p>`}</div>
    ${children && html`<div class="controls">${children}</div>`}
  </header>`;

export const Panel = ({ title, note, controls, children }) => html`
  <section class="panel" aria-label=${title}>
    <header>
      <div><h2>${title}</h2>${note && html`<p class="muted">${note}</p>`}</div>
      ${controls && html`<div class="controls">${controls}</div>`}
    </header>
    ${children}
  </section>`;

// Each figure is [label, value, note].
export const Figures = ({ figures, kind = "tiles" }) => html`
  <dl class=${kind}>
    ${figures
      .filter(Boolean)
      .map(
        ([label, value, note]) =>
          html`<div><dt>${label}</dt><dd>${value}${note && html`<small>${note}</small>`}</dd></div>`,
      )}
  </dl>`;

export const Empty = ({ icon, title, children }) => html`
  <div class="empty">${icon && html`<${Icon} name=${icon} />`}<strong>${title}</strong><p class="muted">${children}</p>
    </div>`;

export const Problem = ({ children }) =>
  html`<p class="problem" role="alert"><${Icon} name="warning" /><span>${children}</span></p>`;

// Shows what `useLoaded` gave through `children`, a function of the data.
export function Loaded({ state, children }) {
  if (state.data) return children(state.data);
  if (!state.error) return html`<div class="loading" role="status" aria-label="Loading"><i /><i /><i /></div>`;
  return html`
    <div class="panel empty" role="alert">
      <${Icon} name="warning" /><strong>This could not be loaded</strong><p class="muted">${state.error.message}</p>
      ${state.error.status !== 404 && html`<button onClick=${state.retry}>Try again</button>`}
    </div>`;
}

// Each column is [heading, function of a row, class].
export const Table = ({ label, columns, rows, rowKey }) => html`
  <div class="scroll" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${columns.map(([heading, , kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}</tr></thead>
      <tbody>
        ${rows.map(
          (row, index) => html`
            <tr key=${rowKey ? rowKey(row) : index}>${columns.map(
              ([, cell, kind]) => html`<td class=${kind}>
              ${cell(row)}</td>`,
            )}</tr>`,
        )}
      </tbody>
    </table>
  </div>`;

// Each option is [value, text].
export const Select = ({ label, value, options, onChange }) => html`
  <label class="field">
    <span>${label}</span>
    <select onChange=${(event) => onChange(options[event.target.selectedIndex][0])}>
      ${options.map(([option, text]) => html`<option key=${option} selected=${option === value}>${text}</option>`)}
    </select>
  </label>`;

export const Meter = ({ value, colour = "var(--accent)", text = percent(value) }) => html`
  <span class="meter">
    <span class="track"><i style=${{ width: `${100 * (value ?? 0)}%`, background: colour }} /></span><b>${text}</b>
  </span>`;

// A family or a strategy, by its colour and name.
export function Tag({ id, plain = false }) {
  const overview = useOverview();
  const name = overview.name(id);
  const inside = html`<i style=${{ background: overview.colour(id) }} /><span>${name}</span>`;
  return overview.find(id) && !plain
    ? html`<a class="tag" href=${overview.link(id)} title=${name}>${inside}</a>`
    : html`<span class="tag">${inside}</span>`;
}

// A name from the data. It may be cut off, so its tooltip has all of it.
export const Name = ({ text }) => html`<span class="name" title=${text}>${text}</span>`;

const PlayerLink = ({ id }) => html`<a class="name" href=${link("players", id)} title=${id}>${id}</a>`;

export const AutomatedBadge = () =>
  html`<span class="badge warn" title="Judged by the pace and regularity of the actions">Automated</span>`;

// A link to a player, with a mark if their play looks automated.
export const PlayerTag = ({ user }) =>
  html`<span class="belief player"><${PlayerLink} id=${user.user_id} />${user.automated && html`<${AutomatedBadge} />`}</span>`;

// Each row is [label, fraction, colour].
export const Bars = ({ rows }) => html`
  <ul class="bars">${rows.map(
    ([label, value, colour]) => html`<li>${label}<${Meter} value=${value} colour=${colour} />
    </li>`,
  )}</ul>`;

export function ShareBars({ shares, limit = 6 }) {
  const overview = useOverview();
  const leading = d3.sort(Object.entries(shares), ([, share]) => -share).slice(0, limit);
  const rows = leading.map(([id, share]) => [html`<${Tag} id=${id} />`, share, overview.colour(id)]);
  return html`<${Bars} rows=${rows} />`;
}

// Some of a session's actions. Each run is [action, times in a row].
export function Runs({ runs, total, earlier = 0 }) {
  const more = total - d3.sum(runs, ([, times]) => times);
  return html`
    <ol class="runs">
      ${earlier > 0 && html`<li class="more">${earlier} earlier, then</li>`}
      ${runs.map(([action, times]) => html`<li>${action}${times > 1 && html`<b>×${times}</b>`}</li>`)}
      ${more > 0 && html`<li class="more">and ${more} more</li>`}
    </ol>`;
}

// The first few of a list, and a button that shows the rest if there are more.
export function useFew(items, few) {
  const [all, setAll] = useState(false);
  const button = html`<button onClick=${() => setAll(!all)}>${all ? "Show fewer" : `Show all ${items.length}`}</button>`;
  return [all ? items : items.slice(0, few), items.length > few && button];
}

// Calls `children` with the width that there is, for drawings that are not just scaled.
export function Measured({ children }) {
  const box = useRef();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => box.current && setWidth(box.current.clientWidth);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(box.current);
    measure();
    return () => observer.disconnect();
  }, []);
  return html`<div ref=${box}>${width > 0 && children(width)}</div>`;
}
