// Shares over time, and who moved between families or strategies: the patch-day view.
import { useState } from "preact/hooks";
import { useOverview } from "app/overview.js";
import { count, percent, plural, ratio, signed, span } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Heading, Measured, Panel, Select, Table, Tag } from "app/parts/basics.js";
import { Flows } from "app/parts/flows.js";
import { useLevel } from "app/parts/levels.js";
import { NoStrategies, Provenance } from "app/parts/profile.js";
import { Shares, periodName, periodStart } from "app/parts/shares.js";

const ABSENT = -1;
const SHORT_NAME = 16; // Longer names may be cut off beside the ribbons, and often begin alike, so the id goes first.

function Shifts({ level, timeline, chosen }) {
  const shares = (first, end) => {
    const sums = timeline.series.map((_, n) => d3.sum(timeline.sessions.slice(first, end), (counts) => counts[n]));
    return sums.map((sum) => ratio(sum, d3.sum(sums)));
  };
  const [before, after] = [shares(chosen.first, chosen.split), shares(chosen.split, chosen.end)];
  const change = (n) => (before[n] === null || after[n] === null ? null : 100 * (after[n] - before[n]));
  const columns = [
    [level.Noun, (n) => html`<${Tag} id=${timeline.series[n]} />`, "widest"],
    ["Before", (n) => percent(before[n]), "number"],
    ["After", (n) => percent(after[n]), "number"],
    ["Points", (n) => html`<b>${signed(change(n))}</b>`, "number"],
  ];
  return html`<${Table} label="Shares before and after" columns=${columns}
    rows=${d3.sort(d3.range(before.length), (n) => -Math.abs(change(n)))} />`;
}

function Movers({ level, timeline, moves }) {
  const overview = useOverview();
  const [everyone, setEveryone] = useState(false);
  const groups = timeline.series.map((id) => ({
    id,
    order: overview.rank(id),
    name: overview.name(id).length > SHORT_NAME ? `${id} · ${overview.name(id)}` : overview.name(id),
    colour: overview.colour(id),
  }));
  const absent = { order: Infinity, name: "Did not play", colour: "var(--line-strong)" };
  const all = moves.flows.map(([from, to, users]) => ({
    users,
    from: from === ABSENT ? absent : groups[from],
    to: to === ABSENT ? absent : groups[to],
  }));
  const present = all.filter((flow) => flow.from !== absent && flow.to !== absent);
  const moved = d3.sort(
    present.filter((flow) => flow.from !== flow.to),
    (flow) => -flow.users,
  );
  const users = (flows) => d3.sum(flows, (flow) => flow.users);
  const flows = everyone ? all : present;

  const note =
    present.length > 0 &&
    `Of the ${plural(users(present), "player")} who played both before and after,
    ${timeline.series.includes(null) ? "at least " : ""}${count(users(moved))} (${percent(users(moved) / users(present))}) changed their main ${level.noun}.`;
  const controls = html`<label class="check">
    <input type="checkbox" onChange=${(event) => setEveryone(event.target.checked)} />Show who came and went</label>`;
  const columns = [
    ["From", (flow) => html`<${Tag} id=${flow.from.id} />`, "wide"],
    ["To", (flow) => html`<${Tag} id=${flow.to.id} />`, "wide"],
    ["Players", (flow) => count(flow.users), "number"],
    [
      "Of its players",
      (flow) => percent(flow.users / users(present.filter(({ from }) => from === flow.from))),
      "number optional",
    ],
  ];
  return html`
    <${Panel} title="Who moved" note=${note} controls=${controls}>
      ${
        flows.length
          ? html`
          <div class="pair">
            <${Measured}>${(width) => html`<${Flows} flows=${flows} width=${width} />`}<//>
            ${
              moved.length
                ? html`<${Table} label="Largest moves" columns=${columns} rows=${moved.slice(0, 9)} />`
                : html`<${Empty} title="Nobody moved" />`
            }
          </div>`
          : html`<${Empty} title="Nobody played both before and after">Compare longer periods, or pick another date.
            <//>`
      }
    <//>`;
}

export function Trends() {
  const [level, switcher] = useLevel();
  const [pickedMs, setPickedMs] = useState(null);
  const [pickedReach, setReach] = useState(7);
  const { timeline } = level;
  if (!level.groups.length) return html`<${Heading} title="Trends" /><${NoStrategies} />`;
  if (!timeline) {
    return html`<${Heading} title="Trends">${switcher}<//>
      <div class="panel"><${Empty} icon="trends" title="Not summed up yet">The next refit fills this in.<//></div>`;
  }
  const periods = timeline.sessions.length;
  if (periods < 2) {
    return html`<${Heading} title="Trends" />
      <div class="panel"><${Empty} icon="trends" title="Not enough history yet">
        All sessions so far began within one minute.<//></div>`;
  }

  // The choice is kept as a time, since a refit may cut the periods anew.
  const picked =
    pickedMs === null ? timeline.sharpest_split : Math.round((pickedMs - timeline.start_ms) / timeline.period_ms);
  const split = Math.max(1, Math.min(periods - 1, picked));
  const reaches = [...new Set(timeline.moves.map((moves) => moves.reach))];
  const reach = reaches.includes(pickedReach) ? pickedReach : reaches.at(-1);
  const chosen = { first: Math.max(0, split - reach), split, end: Math.min(periods, split + reach) };
  const pick = (period) => setPickedMs(periodStart(timeline, period));
  const splitName = (n) => `${periodName(timeline, n)}${n === timeline.sharpest_split ? " (largest shift)" : ""}`;
  const reachName = (n) => (n >= periods - 1 ? "Everything" : span(n * timeline.period_ms));
  return html`
    <${Heading} title="Trends" lead="Pick the date of a patch or an event to see how play changed around it.">
      ${switcher}
      <${Select} label="Before and after" value=${split} options=${d3.range(1, periods).map((n) => [n, splitName(n)])}
        onChange=${pick} />
      <${Select} label="On each side" value=${reach} options=${reaches.map((n) => [n, reachName(n)])}
        onChange=${setReach} />
    <//>
    <div class="columns major">
      <${Panel} title="Share of sessions"
        note="Each bar is ${span(timeline.period_ms)}. Click one to compare around its start.">
        <${Shares} timeline=${timeline} chosen=${chosen} onPick=${pick} />
      <//>
      <${Panel} title="What changed" note="Shares of sessions on each side of ${periodName(timeline, split)}.">
        <${Shifts} level=${level} timeline=${timeline} chosen=${chosen} /><//>
    </div>
    <${Movers} level=${level} timeline=${timeline}
      moves=${timeline.moves.find((moves) => moves.split === split && moves.reach === reach)} />
    <${Provenance} />`;
}
