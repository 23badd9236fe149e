// The history of refits, their quality on held-out data, and drift.
import { compact, count, decimal, duration, moment, percent, plural } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Loaded, Meter, Panel, Table, useFew } from "app/parts/basics.js";
import { Chart, Legend } from "app/parts/chart.js";
import { source, useLoaded } from "app/source.js";

const FEW = 12;
const ENOUGH = 200;
const TRIGGERS = { first: "First data", growth: "More data", period: "Schedule", drift: "Drift", manual: "By hand" };
const CHANGES = { birth: "new", merge: "merged", retirement: "retired" };
const SUBJECTS = [
  { key: "strategies", title: "Predicting the next action", baseline: "One strategy for all", unit: "step" },
  { key: "choices", title: "Predicting purchases", baseline: "A blind guess", unit: "offer" },
];

const perplexity = (loss) => (loss == null ? null : Math.exp(loss));

function Quality({ subject, refits }) {
  const tested = refits.filter((refit) => refit[subject.key]?.candidate_loss != null).toReversed();
  if (!tested.length) {
    return html`<${Panel} title=${subject.title}><${Empty} icon="models" title="Not tested yet">
      Each refit is tested on data that no model has seen, so this needs new data.<//><//>`;
  }
  const lines = [
    ["candidate_loss", "New fit", "var(--accent)"],
    ["serving_loss", "The model before it", "var(--series-2)"],
    ["baseline_loss", subject.baseline, "var(--series-rest)"],
  ].filter(([key]) => tested.some((refit) => refit[subject.key][key] != null));
  const last = tested.at(-1)[subject.key];
  const gain = last.baseline_loss == null ? null : 1 - Math.exp(last.candidate_loss - last.baseline_loss);
  const worst = d3.max(lines, ([key]) => perplexity(last[key]));
  const points = lines
    .toReversed()
    .flatMap(([key, name, colour]) =>
      tested.map((refit, n) => ({ n, key, refit, name, colour, value: perplexity(refit[subject.key][key]) })),
    );
  const series = { x: "n", y: "value", z: "name" };
  const options = (width) => ({
    height: 180,
    x: {
      label: null,
      inset: 12,
      ticks: d3.range(0, tested.length, Math.ceil((70 * tested.length) / width)),
      tickFormat: (n) => (tested[n].version ? `v${tested[n].version}` : ""),
    },
    y: { label: null, grid: true, nice: true, ticks: 4 },
    color: { type: "identity" },
    marks: [
      Plot.lineY(points, {
        ...series,
        stroke: "colour",
        strokeWidth: (point) => (point.key === "serving_loss" ? 5 : 2),
      }),
      Plot.dot(points, {
        ...series,
        fill: "colour",
        r: 3,
        tip: true,
        title: (point) => `${point.name}: ${decimal(point.value, 3)}\n${moment(point.refit.started_ms)}`,
      }),
    ],
  });
  return html`
    <${Panel} title=${subject.title}
      note="Last tested on ${plural(last.observations, subject.unit)} of ${plural(last.users, "player")}, unseen in the fit.">
      ${
        gain !== null &&
        html`<p class="verdict"><b>${percent(Math.abs(gain))} ${gain < 0 ? "worse" : "better"}</b> than ${subject.baseline.toLowerCase()}
        ${last.observations < ENOUGH && html` <span class="badge warn">Too little data to rely on</span>`}</p>`
      }
      <ul class="bars">
        ${lines
          .filter(([key]) => last[key] != null)
          .map(
            ([key, name, colour]) =>
              html`<li>${name}<${Meter} value=${perplexity(last[key]) / worst} colour=${colour}
                text=${decimal(perplexity(last[key]), 2)} /></li>`,
          )}
      </ul>
      ${
        tested.length > 1 &&
        html`
        <${Legend} entries=${lines.map(([, ...entry]) => entry)} />
        <${Chart} label="Held-out perplexity at each refit" options=${options} keys=${[tested.at(-1).started_ms]} />`
      }
    <//>`;
}

function changesOf(refit) {
  if (refit.error) return refit.error;
  const ids = (changes, kind) =>
    changes.filter((change) => change.kind === kind).map(({ id, into }) => (into ? `${id} into ${into}` : id));
  const listed = (changes, nouns) =>
    Object.entries(CHANGES).map(([kind, word]) => {
      const found = ids(changes, kind);
      return found.length > 0 && `${found.length > 4 ? `${found.length} ${nouns}` : found.join(", ")} ${word}`;
    });
  const kept = SUBJECTS.filter(({ key }) => refit[key]?.promoted === false).map(({ key }) => `kept the old ${key}`);
  return (
    [...listed(refit.family_changes, "families"), ...listed(refit.changes, "strategies"), ...kept]
      .filter(Boolean)
      .join("; ") || "–"
  );
}

function Refits({ serving, refits }) {
  const [shown, more] = useFew(refits, FEW);
  const outcome = (refit) =>
    refit.outcome === "promoted"
      ? html`Model ${refit.version} ${refit.version === serving && html`<span class="badge good">Serving</span>`}`
      : html`<span class="badge ${refit.outcome === "failed" ? "bad" : ""}">
        ${refit.outcome === "failed" ? "Failed" : "Not promoted"}</span>`;
  const columns = [
    ["Result", outcome],
    ["When", (refit) => moment(refit.started_ms), "muted"],
    [
      "Why",
      (refit) =>
        refit.trigger === "drift"
          ? html`<span class="badge warn">Drift</span>`
          : (TRIGGERS[refit.trigger] ?? refit.trigger),
    ],
    ["Sessions", (refit) => compact(refit.sessions), "number optional"],
    ["Families", (refit) => count(refit.family_count || null), "number"],
    ["Strategies", (refit) => count(refit.strategy_count), "number"],
    ["Took", (refit) => duration(refit.seconds), "number optional"],
    ["Changes", changesOf, "wraps"],
  ];
  return html`
    <${Panel} title="Refits"
      note=${html`A new fit serves unless it is clearly worse. <code>playstyle models</code> pins and rolls back.`}
      controls=${more}>
      <${Table} label="Refits" columns=${columns} rows=${shown} />
    <//>`;
}

function History({ history, activity }) {
  const { serving, pinned, refits } = history;
  if (!refits.length) {
    return html`<div class="panel">
      <${Empty} icon="models" title=${activity.refitting ? "Fitting the first model" : "No model yet"}>
      The first is fitted as soon as there is enough data. Until then, every item of an offer counts as equally likely.
    <//></div>`;
  }
  const { quality } = activity;
  const drift = refits.find((refit) => refit.trigger === "drift");
  const figures = [
    [
      "Serving",
      serving ? `Model ${serving}` : "None",
      pinned
        ? "pinned"
        : activity.refitting
          ? "refitting now"
          : moment(refits.find((refit) => refit.version === serving)?.started_ms),
    ],
    quality && ["Next action, live", decimal(perplexity(quality.strategy_loss), 2), "perplexity lately"],
    quality && ["Purchases, live", decimal(perplexity(quality.choice_loss), 2), "perplexity lately"],
    source.isLive && [
      "Drift",
      quality?.drift_alarms ? plural(quality.drift_alarms, "alarm") : drift ? "Seen" : "None",
      drift ? `last refit for it ${moment(drift.started_ms)}` : "a shift in play calls an early refit",
    ],
  ];
  return html`
    ${source.isLive && html`<${Figures} figures=${figures} />`}
    <div class="columns">${SUBJECTS.filter(({ key }) => refits.some((refit) => refit[key])).map(
      (subject) => html`<${Quality} subject=${subject} refits=${refits} />`,
    )}</div>
    <${Refits} ...${history} />`;
}

export function Models({ activity }) {
  const state = useLoaded(source.models, [activity.stamp]);
  return html`
    <${Heading} title="Models"
      lead="How well the models predict, in perplexity: the number of options that a model is torn between. Lower is better." />
    <${Loaded} state=${state}>${(history) => html`<${History} history=${history} activity=${activity} />`}<//>`;
}
