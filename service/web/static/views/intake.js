// What arrives, and what is turned away.
import { clock, count, percent, ratio } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Meter, Panel, Table } from "app/parts/basics.js";
import { Chart, Legend, timeAxis } from "app/parts/chart.js";
import { Notices } from "app/parts/notices.js";
import { source } from "app/source.js";

const REASONS = {
  bad_json: "Not valid JSON",
  bad_encoding: "Not UTF-8 text",
  bad_row: "A row that does not fit its header",
  not_an_object: "Not a JSON object",
  too_large: "Too large",
  too_deep: "Nested too deeply",
  bad_field: "A field of the wrong kind",
  no_user: "No player id",
  no_event: "No event name",
  no_time: "No time",
  bad_time: "An unreadable time",
  ambiguous_time: "An ambiguous date",
  future_time: "A time in the future",
  bad_offer: "A malformed offer",
  no_item: "A purchase with no item",
};
const OUTCOMES = [
  ["accepted", "Accepted", "var(--accent)"],
  ["other", "Duplicate or filtered", "var(--series-rest)"],
  ["rejected", "Rejected", "var(--bad)"],
];

function Rates({ rates }) {
  if (rates.length < 2)
    return html`<${Empty} icon="live" title="Measuring">The chart begins a few seconds after the service starts.<//>`;
  const points = OUTCOMES.toReversed().flatMap(([key, name, colour]) =>
    rates.map((rate) => ({ time: new Date(rate.time_ms), name, colour, rate: rate[key] })),
  );
  const series = { x: "time", y: "rate", z: "name" };
  const peak = Math.max(
    5,
    d3.max(points, (point) => point.rate),
  );
  // A file sent at once would flatten the live traffic beside it.
  const spiked =
    peak >
    20 *
      Math.max(
        5,
        d3.median(rates, (rate) => rate.accepted),
      );
  const scale = spiked
    ? {
        type: "symlog",
        label: "Log scale",
        labelArrow: false,
        ticks: [0, ...d3.range(1, Math.log10(peak)).map((n) => 10 ** n)],
      }
    : { nice: true, ticks: 4 };
  const options = (width) => ({
    marginTop: 24,
    x: { ...timeAxis(width), tickFormat: clock },
    y: { label: null, grid: true, tickFormat: d3.format("~s"), domain: [0, peak], ...scale },
    color: { type: "identity" },
    marks: [
      Plot.areaY(points, { ...series, y1: 0, y2: "rate", fill: "colour", fillOpacity: 0.1 }),
      Plot.lineY(points, {
        ...series,
        stroke: "colour",
        strokeWidth: 2,
        title: (point) => `${point.name}: ${count(point.rate)} a second`,
        tip: true,
      }),
    ],
  });
  return html`
    <${Legend} entries=${OUTCOMES.map(([, ...entry]) => entry)} />
    <${Chart} label="Events a second, by outcome" options=${options} keys=${[rates.at(-1).time_ms]} />`;
}

function Rejects({ reasons, rejects }) {
  const total = d3.sum(Object.values(reasons));
  if (!total)
    return html`<div class="panel"><${Empty} icon="intake" title="Nothing was rejected">
      A record that cannot be used would show here, with the reason.<//></div>`;
  const columns = [
    ["Reason", ([reason]) => html`${REASONS[reason]} <code>${reason}</code>`, "wraps"],
    ["Records", ([, records]) => count(records), "number"],
    [
      "Of all rejects",
      ([, records]) => html`<${Meter} value=${records / total} colour="var(--bad)" />`,
      "wide optional",
    ],
  ];
  return html`
    <${Panel} title="Rejects by reason" note="A bad record never stops its neighbours.">
      <${Table} label="Rejects by reason" columns=${columns}
        rows=${d3.sort(Object.entries(reasons), ([, records]) => -records)} />
    <//>
    ${
      rejects.length > 0 &&
      html`
      <${Panel} title="Latest rejects" note=${html`<code>playstyle export rejects</code> gives all of them in full.`}>
        <ul class="rejects">
          ${rejects.slice(0, 8).map(
            (reject) => html`
              <li><p><span class="badge bad">
                ${REASONS[reject.reason] ?? reject.reason}</span> ${reject.detail} ${
                  reject.source && html`<span class="muted">(${reject.source})</span>`
                }</p><pre>${reject.raw}</pre></li>`,
          )}
        </ul>
      <//>`
    }`;
}

export function Intake({ activity }) {
  const { counts, rates } = activity.received;
  const received = counts && counts.accepted + counts.duplicate + counts.filtered + counts.rejected;
  const figures = counts && [
    [
      "Accepted",
      count(counts.accepted),
      counts.late ? `${count(counts.late)} came late` : percent(ratio(counts.accepted, received)),
    ],
    ["Duplicate", count(counts.duplicate), "seen before"],
    ["Filtered", count(counts.filtered), "left out on purpose"],
    ["Rejected", count(counts.rejected), percent(ratio(counts.rejected, received))],
    source.isLive && ["Waiting", count(activity.lag), "not yet processed"],
  ];
  return html`
    <${Heading} title="Intake"
      lead=${source.isLive ? "What this process has received since it started." : "What became of the records in the files."} />
    ${
      activity.role === "api" &&
      html`<p class="notice">
      This is an API replica. It sees the events that workers accepted, but not their rejects: those are in the workers' metrics and the rejects topic.</p>`
    }
    <${Notices} received=${activity.received} />
    ${figures && html`<${Figures} figures=${figures} />`}
    ${
      source.isLive &&
      html`<${Panel} title="Events a second" note="Up to the last 15 minutes.">
      <${Rates} rates=${rates} /><//>`
    }
    <${Rejects} ...${activity.received} />`;
}
