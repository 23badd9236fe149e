// The game at this moment.
import { useRef, useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { chance, clock, compact, count, percent, plural, span } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Panel, PlayerTag, ShareBars, Table, Tag } from "app/parts/basics.js";
import { useLevel } from "app/parts/levels.js";
import { Automated } from "app/parts/profile.js";
import { Shares } from "app/parts/shares.js";
import { Stability } from "app/parts/stability.js";

const SHOWN = 12;

const Belief = ({ leader, otherwise }) =>
  leader
    ? html`<span class="belief"><${Tag} id=${leader.id} /><span class="muted">${chance(leader.probability)}</span></span>`
    : html`<span class="muted">${otherwise}</span>`;

const progress = ({ session_actions: actions }) =>
  actions === null ? "Ended" : actions === 1 ? "Began" : `${count(actions)} actions in`;

// The list stands still under the pointer or the focus, so that a player can be picked from it.
export function Assignments({ activity }) {
  const [paused, setPaused] = useState(false);
  const [{ noun }, switcher] = useLevel();
  const box = useRef();
  const rows = useRef([]);
  const held = paused || box.current?.matches(":hover, :focus-within");
  if (!held || !rows.current.length) rows.current = activity.assignments.slice(0, SHOWN);

  const columns = [
    ["Time", (row) => clock(row.time_ms), "muted optional"],
    ["Player", (row) => html`<${PlayerTag} user=${row} /><span class="caption">${progress(row)}</span>`, "half"],
    ["Playing as", (row) => html`<${Belief} leader=${row.now?.[noun]} otherwise="Not playing" />`, "wide"],
    ["Usually", (row) => html`<${Belief} leader=${row.usually[noun]} otherwise="Unknown" />`, "wide optional"],
  ];
  const waiting = activity.model_version
    ? "They appear here as players act."
    : activity.refitting
      ? "The first model is being fitted."
      : "They begin with the first model, once enough sessions have ended.";
  return html`
    <${Panel} title="Live assignments" note="As players begin or end a session, or change their play."
      controls=${html`${switcher}<button onClick=${() => setPaused(!paused)}>${paused ? "Resume" : "Pause"}</button>`}>
      <div class="feed" ref=${box}>
        ${
          rows.current.length
            ? html`<${Table} label="Latest assignments" columns=${columns} rows=${rows.current}
              rowKey=${(row) => row.serial} />`
            : html`<${Empty} icon="live" title="No assignments yet">${waiting}<//>`
        }
      </div>
    <//>`;
}

const Welcome = () => html`
  <${Panel} title="Send your first events" note="Nothing has arrived yet. Either of these will do. To see a simulated game instead, run playstyle demo.">
    <pre>${`playstyle send events.csv --url ${location.origin}

curl ${location.origin}/v1/events -d '{"user_id": "u1", "timestamp": ${Math.floor(Date.now() / 1e5) * 100}, "event": "jump"}'`}</pre>
  <//>`;

function FamilyTiles() {
  const overview = useOverview();
  return html`
    <ul class="family-tiles" aria-label="Families">
      ${overview.families.map(
        (family) => html`
          <li key=${family.id} class="panel" style=${{ "--own": overview.colour(family.id) }}>
            <h2><a href=${overview.link(family.id)}>${family.name}</a></h2>
            <p class="share"><b>${percent(family.share)}</b><span class="muted">of sessions</span></p>
            <p class="muted about">
              <span>${plural(family.strategies.length, "strategy", "strategies")}</span><${Stability} family=${family} /></p>
          </li>`,
      )}
    </ul>`;
}

export function Live({ activity }) {
  const overview = useOverview();
  const { totals, received } = activity;
  const [version, { timeline, groups }] = [overview.model_version, overview.levels[0]];
  const figures = [
    ["Playing now", compact(totals.open_sessions), "open sessions"],
    [
      "Events a second",
      compact(d3.mean(received.rates.slice(-2), (rate) => rate.accepted)),
      `${compact(received.counts.accepted)} since the start`,
    ],
    ["Players", compact(totals.users), `${compact(totals.sessions)} sessions`],
    [
      overview.grouped ? "Families" : "Strategies",
      count(groups.length || null),
      activity.refitting ? "refitting now" : version ? `model ${version}` : "no model yet",
    ],
  ];
  const shares = Object.fromEntries(overview.strategies.map(({ id, share }) => [id, share]));
  return html`
    <${Heading} title="Live" lead="How your game is being played, as it happens." />
    ${overview.grouped && html`<${FamilyTiles} />`}
    ${overview.ungrouped && html`<p class="finding">${overview.ungrouped}</p>`}
    <${Figures} figures=${figures} />
    <${Automated} />
    ${activity.ready && !totals.users && !version && html`<${Welcome} />`}
    <div class="columns major">
      <${Assignments} activity=${activity} />
      ${
        overview.strategies.length > 0 &&
        html`
        <div class="stack">
          ${
            timeline?.sessions.length > 1 &&
            html`
            <${Panel} title="Over time" note="Each bar is ${span(timeline.period_ms)}."
              controls=${html`<a href=${link("trends")}>Who moved</a>`}>
              <${Shares} timeline=${timeline} height=${190} />
            <//>`
          }
          <${Panel} title="Share of sessions" controls=${html`<a href=${link("strategies")}>
            ${plural(overview.strategies.length, "strategy", "strategies")}</a>`}>
            <${ShareBars} shares=${shares} limit=${8} />
          <//>
        </div>`
      }
    </div>`;
}
