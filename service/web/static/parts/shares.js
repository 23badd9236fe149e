// Families' or strategies' shares of the sessions in each period.
import { useOverview } from "app/overview.js";
import { DAY, date, moment, percent, plural } from "app/format.js";
import { html } from "app/html.js";
import { Chart, Legend, timeAxis } from "app/parts/chart.js";

export const periodStart = (timeline, period) => timeline.start_ms + period * timeline.period_ms;
export const periodName = (timeline, period) =>
  (timeline.period_ms < DAY ? moment : date)(periodStart(timeline, period));

// `chosen` is { first, split, end } in periods: the rest is faded. `onPick` takes the period that was clicked.
export function Shares({ timeline, chosen, onPick, height = 300 }) {
  const overview = useOverview();
  const at = (period) => new Date(periodStart(timeline, period));
  const totals = timeline.sessions.map((counts) => d3.sum(counts));
  const series = d3.sort(timeline.series, overview.rank);
  const cells = timeline.sessions.flatMap((counts, period) =>
    series.flatMap((id) => {
      const sessions = counts[timeline.series.indexOf(id)];
      return sessions ? { period, sessions, id, share: sessions / totals[period] } : [];
    }),
  );
  const spanning = (period) => ({ x1: (d) => at(period(d)), x2: (d) => at(period(d) + 1), insetRight: 1 });
  const opacity = (period) => (!chosen || (period >= chosen.first && period < chosen.end) ? 0.92 : 0.4);
  const stacked = Plot.stackY({ ...spanning((cell) => cell.period), y: "share", z: "id" });
  const describe = (cell) =>
    `${overview.name(cell.id)}\n${percent(cell.share)}, ${plural(cell.sessions, "session")}\n${periodName(timeline, cell.period)}`;
  const pickable = (index, scales, values, dimensions, context, next) => {
    const group = next(index, scales, values, dimensions, context);
    if (onPick)
      d3.select(group)
        .style("cursor", "pointer")
        .selectAll("rect")
        .on("click", (_, n) => onPick(cells[n].period));
    return group;
  };
  const shares = (width) => ({
    height,
    marginTop: chosen ? 24 : 12,
    x: timeAxis(width),
    y: { label: null, tickFormat: "%", ticks: 4, domain: [0, 1] },
    color: { type: "identity" },
    opacity: { type: "identity" },
    marks: [
      Plot.rectY(cells, {
        ...stacked,
        fill: (cell) => overview.colour(cell.id),
        fillOpacity: (cell) => opacity(cell.period),
        render: pickable,
      }),
      chosen && Plot.ruleX([at(chosen.split)], { stroke: "var(--text)", strokeWidth: 2, insetTop: -18 }),
      chosen &&
        Plot.text([at(chosen.split)], {
          x: (d) => d,
          text: () => "Before",
          frameAnchor: "top",
          dy: -17,
          dx: -6,
          textAnchor: "end",
        }),
      chosen &&
        Plot.text([at(chosen.split)], {
          x: (d) => d,
          text: () => "After",
          frameAnchor: "top",
          dy: -17,
          dx: 6,
          textAnchor: "start",
        }),
      Plot.tip(
        cells,
        Plot.pointer(
          Plot.stackY({ x: (cell) => at(cell.period + 0.5), y: "share", z: "id", title: describe, maxRadius: 120 }),
        ),
      ),
    ],
  });
  const volume = () => ({
    height: 64,
    marginTop: 20,
    marginBottom: 2,
    x: { axis: null, type: "utc" },
    y: { label: "Sessions", labelArrow: false, ticks: [d3.max(totals)], tickFormat: ".2~s" },
    marks: [
      Plot.rectY(d3.range(totals.length), {
        ...spanning((n) => n),
        y: (n) => totals[n],
        fill: "var(--series-rest)",
        title: (n) => plural(totals[n], "session"),
      }),
    ],
  });
  return html`
    <${Legend} entries=${series.map((id) => [overview.name(id), overview.colour(id)])} />
    <div>
      <${Chart} label="Shares of sessions over time" options=${shares}
        keys=${[overview, timeline, chosen?.first, chosen?.split, chosen?.end]} />
      ${chosen && html`<${Chart} label="Sessions over time" options=${volume} keys=${[overview]} />`}
    </div>`;
}
