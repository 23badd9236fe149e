// The game at this moment.
import { useRef, useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { chance, clock, compact, count, plural, span } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Panel, PlayerLink, StrategyBars, StrategyTag, Table } from "app/parts/basics.js";
import { Shares } from "app/parts/shares.js";

const SHOWN = 14;

const Belief = ({ id, probability }) =>
  id
    ? html`<span class="belief"><${StrategyTag} id=${id} /><span class="muted">${chance(probability)}</span></span>`
    : html`<span class="muted">Not playing</span>`;

const progress = ({ session_actions: actions }) =>
  actions === null ? "Ended" : actions === 1 ? "Began" : `${count(actions)} actions in`;

// The list stands still under the pointer or the focus, so that a player can be picked from it.
export function Assignments({ activity }) {
  const [paused, setPaused] = useState(false);
  const box = useRef();
  const rows = useRef([]);
  const held = paused || box.current?.matches(":hover, :focus-within");
  if (!held || !rows.current.length) rows.current = activity.assignments.slice(0, SHOWN);

  const columns = [
    ["Time", (row) => clock(row.time_ms), "muted optional"],
    ["Player", (row) => html`<${PlayerLink} id=${row.user_id} />`, "half"],
    ["Session", progress, "muted optional"],
    [
      "Playing as",
      (row) => html`<${Belief} id=${row.session_strategy} probability=${row.session_probability} />`,
      "wide",
    ],
    ["Usually", (row) => html`<${Belief} id=${row.strategy} probability=${row.probability} />`, "wide"],
  ];
  const waiting = activity.model_version
    ? "They appear here as players act."
    : activity.refitting
      ? "The first model is being fitted."
      : "They begin with the first model, once enough sessions have ended.";
  return html`
    <${Panel} title="Live assignments" note="Players as they begin or end a session, or change strategy in one."
      controls=${html`<button onClick=${() => setPaused(!paused)}>${paused ? "Resume" : "Pause"}</button>`}>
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

export function Live({ activity }) {
  const overview = useOverview();
  const { totals, received } = activity;
  const [version, timeline] = [overview.model_version, overview.insights?.timeline];
  const figures = [
    ["Playing now", compact(totals.open_sessions), "open sessions"],
    [
      "Events a second",
      compact(d3.mean(received.rates.slice(-2), (rate) => rate.accepted)),
      `${compact(received.counts.accepted)} since the start`,
    ],
    ["Players", compact(totals.users), `${compact(totals.sessions)} sessions`],
    [
      "Strategies",
      count(overview.strategies.length || null),
      activity.refitting ? "refitting now" : version ? `model ${version}` : "no model yet",
    ],
  ];
  const shares = Object.fromEntries(overview.strategies.map(({ id, share }) => [id, share]));
  return html`
    <${Heading} title="Live" lead="How your game is being played, as it happens." />
    <${Figures} figures=${figures} />
    ${activity.ready && !totals.users && !version && html`<${Welcome} />`}
    <div class="columns major">
      <${Assignments} activity=${activity} />
      ${
        overview.strategies.length > 0 &&
        html`
        <div class="stack">
          <${Panel} title="Share of sessions" controls=${html`<a href=${link("strategies")}>
            ${plural(overview.strategies.length, "strategy", "strategies")}</a>`}>
            <${StrategyBars} shares=${shares} limit=${8} />
          <//>
          ${
            timeline?.sessions.length > 1 &&
            html`
            <${Panel} title="Over time" note="Each bar is ${span(timeline.period_ms)}."
              controls=${html`<a href=${link("trends")}>Who moved</a>`}>
              <${Shares} timeline=${timeline} height=${190} />
            <//>`
          }
        </div>`
      }
    </div>`;
}
