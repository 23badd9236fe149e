// Ribbons from players' families or strategies in one period to those in the next.
import { useState } from "preact/hooks";
import { count, plural } from "app/format.js";
import { html } from "app/html.js";

const BAR = 10;
const GAP = 17; // Leaves room for the label of even the smallest group.
const TOP = 26;
const LETTER = 6.6;

// One side's bars, and where each flow meets them. `end` is "from" or "to".
function stack(flows, end, scale) {
  const other = end === "from" ? "to" : "from";
  const tops = new Map();
  let y = TOP;
  const bars = d3
    .sort(
      d3.groups(flows, (flow) => flow[end]),
      ([group]) => group.order,
    )
    .map(([group, own]) => {
      const bar = { group, y, users: d3.sum(own, (flow) => flow.users) };
      for (const flow of d3.sort(own, (flow) => flow[other].order)) {
        tops.set(flow, y);
        y += flow.users * scale;
      }
      y += GAP;
      return bar;
    });
  return { bars, tops, bottom: y };
}

// Flows are { from, to, users }, whose ends are groups: { name, colour, order }.
export function Flows({ flows, width }) {
  const [focus, setFocus] = useState(null);
  const scale = 290 / d3.sum(flows, (flow) => flow.users);
  const [before, after] = [stack(flows, "from", scale), stack(flows, "to", scale)];
  // Labels stand beside the ribbons where there is room, and on them where there is not.
  const longest = d3.max(flows, (flow) => Math.max(flow.from.name.length, flow.to.name.length));
  const margin = width > 500 ? Math.min(0.29 * width, 48 + LETTER * longest) : 0;
  const letters = Math.floor(((margin || width / 2 - 20) - 44) / LETTER);
  const [left, right] = [margin, width - margin - BAR];
  const short = (name) => ([...name].length > letters ? `${[...name].slice(0, letters - 1).join("")}…` : name);
  const band = d3
    .area()
    .curve(d3.curveBumpX)
    .y0((end) => end[1])
    .y1((end) => end[2]);

  function ribbon(flow) {
    const [start, end, thickness] = [before.tops.get(flow), after.tops.get(flow), flow.users * scale];
    const opacity = focus ? (flow[focus.end] === focus.group ? 0.7 : 0.05) : flow.from === flow.to ? 0.14 : 0.5;
    return html`
      <path d=${band([
        [left + BAR, start, start + thickness],
        [right, end, end + thickness],
      ])} fill=${flow.from.colour} opacity=${opacity}>
        <title>${flow.from.name} → ${flow.to.name}: ${plural(flow.users, "player")}</title>
      </path>`;
  }
  const side = ({ bars }, end, x, labelsLeft) =>
    bars.map(
      ({ group, y, users }) => html`
        <g onPointerEnter=${() => setFocus({ end, group })} onPointerLeave=${() => setFocus(null)}>
          <title>${group.name}</title>
          <rect x=${x} y=${y} width=${BAR} height=${Math.max(2, users * scale)} rx="2" fill=${group.colour} />
          <text x=${labelsLeft ? x - 6 : x + BAR + 6} y=${y + (users * scale) / 2 + 4}
            text-anchor=${labelsLeft ? "end" : "start"}>${short(group.name)} <tspan>${count(users)}</tspan></text>
        </g>`,
    );
  return html`
    <svg class="flows" width=${width} height=${Math.max(before.bottom, after.bottom)} role="img"
      aria-label="How players played before and after">
      <text class="side" x=${left} y="12">Before</text><text class="side" x=${right + BAR} y="12" text-anchor="end">
        After</text>
      ${flows.map(ribbon)} ${side(before, "from", left, margin > 0)} ${side(after, "to", right, margin === 0)}
    </svg>`;
}
