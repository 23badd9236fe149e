// A strategy's or a family's transitions: as the graph of Virtanen et al.'s Figure 4, and as a list.
import { decimal, percent, plural } from "app/format.js";
import { html } from "app/html.js";
import { Graph } from "app/parts/graph.js";
import { arrange, heightFor } from "app/parts/layout.js";

const THRESHOLD = 0.05;
const MARKED = 3;

// A group's commonest actions and those that set it apart, with the transitions among them.
function outline(group, limit) {
  const marked = group.distinctive.slice(0, MARKED);
  const isMarked = (source, target) => marked.some((step) => step.source === source && step.target === target);
  const ends = new Set(marked.flatMap((step) => [step.source, step.target]));
  const chosen = d3.sort(group.actions, (action) => !ends.has(action.name)).slice(0, limit);
  const names = new Set(chosen.map((action) => action.name));
  const most = d3.max(chosen, (action) => action.share);
  const edges = chosen.flatMap(({ name: source, share, next }) =>
    next
      .filter(({ action, probability }) => names.has(action) && (probability >= THRESHOLD || isMarked(source, action)))
      .map(({ action: target, probability }) => ({
        source,
        target,
        probability,
        width: 0.7 + 6 * probability,
        traffic: share * probability,
        marked: isMarked(source, target),
        dashed: probability < THRESHOLD,
        text: percent(probability),
        title: `${source} → ${target}: ${percent(probability)}`,
      })),
  );
  d3.sort(edges, (edge) => edge.traffic).forEach((edge, rank) => (edge.tone = ((rank + 1) / edges.length) ** 2));
  const nodes = chosen.map(({ name, share }) => ({
    name,
    share,
    fill: share / most,
    title: `${name}: ${percent(share)} of actions`,
  }));
  return { nodes, edges };
}

const drawings = new WeakMap();
const layouts = new Map();

// A refit that changes only the odds leaves the actions where the reader last saw them.
function layout(peers, graphs, width, height) {
  const key = JSON.stringify([
    width,
    d3.sort(
      graphs.map((graph, n) => [peers[n].id, d3.sort(graph.nodes.map((node) => node.name))]),
      ([id]) => id,
    ),
  ]);
  if (!layouts.has(key)) {
    if (layouts.size > 20) layouts.clear();
    layouts.set(key, new Map(arrange(graphs, width, height).map((places, n) => [peers[n].id, places])));
  }
  return layouts.get(key);
}

// All of a group's peers are laid out together, once for each size of picture.
function drawing(peers, group, limit, width) {
  if (!drawings.has(peers)) drawings.set(peers, new Map());
  const sizes = drawings.get(peers);
  const key = `${limit} ${width}`;
  if (!sizes.has(key)) {
    const graphs = peers.map((each) => outline(each, limit));
    const height = heightFor(
      width,
      d3.max(graphs, (graph) => graph.nodes.length),
    );
    const places = layout(peers, graphs, width, height);
    sizes.set(
      key,
      graphs.map((graph, n) => ({ ...graph, places: places.get(peers[n].id), width, height })),
    );
  }
  return sizes.get(key)[peers.indexOf(group)];
}

// `room` is the width on screen. A few fixed widths, scaled a little, keep the layout from shifting with it.
export function TransitionGraph({ group, peers, colour, limit, room, onPick }) {
  const width = (limit > 12 ? [1060, 800, 540, 400] : [540, 400]).find((width) => room >= 0.8 * width) ?? 330;
  const graph = drawing(peers, group, limit, width);
  const covered = d3.sum(graph.nodes, (node) => node.share);
  return html`
    <${Graph} ...${graph} colour=${colour} label="Transitions of ${group.name}" onPick=${onPick} />
    ${
      covered < 0.97 &&
      html`<p class="caption">
      The ${plural(graph.nodes.length, "action")} shown make up ${percent(covered)} of its play.</p>`
    }`;
}

export const GraphKey = () => html`
  <ul class="legend key">
    <li><i class="line" />Wider: a likelier next action (from ${percent(THRESHOLD)})</li>
    <li><i class="line faint" />Fainter: seldom taken</li>
    <li><i class="line own" />Coloured: sets it apart (dashed if under ${percent(THRESHOLD)})</li>
    <li><i class="box" />Stronger fill: a commoner action</li>
  </ul>`;

// The actions that a group takes most in excess of everyone, or of `others`.
export function Habits({ group, others }) {
  const lift = (action) => action.share / action.usual;
  const habits = d3
    .sort(
      group.actions.filter((action) => lift(action) >= 1.25),
      (action) => -action.share * Math.log(lift(action)),
    )
    .slice(0, 3);
  return (
    habits.length > 0 &&
    html`
    <ul class="chips habits">
      <li class="more">More than ${others ?? "usual"}</li>
      ${habits.map(
        (action) =>
          html`<li title="${percent(action.share)} of its actions, against ${percent(action.usual)} of ${others ?? "everyone"}'s">
        ${action.name}<b>${decimal(lift(action))}×</b></li>`,
      )}
    </ul>`
  );
}

const odds = (value) => (value >= 0.001 && value < 0.03 ? `${decimal(100 * value)}%` : percent(value));

const Step = ({ source, target }) => html`
  <span class="step"><b>${source}</b>${source === target ? " again" : html` → <b>${target}</b>`}</span>`;

// Each step has its probability here and among everyone else, and for a player, how often they took it.
export const Contrast = ({ steps, colour, alone }) => html`
  <ul class="contrast">
    ${steps.map(
      (step) => html`
        <li>
          <span><${Step} ...${step} />${
            step.count > 0 &&
            html` <span class="badge muted">
            ${plural(step.count, "time")}</span>`
          }</span>
          <span class="track" aria-hidden="true">
            <i style=${{ width: `${100 * step.probability}%`, background: colour }} />
            ${!alone && html`<u style=${{ left: `${100 * step.elsewhere}%` }} />`}
          </span>
          <span class="number"><b>${odds(step.probability)}</b>${
            !alone && html` <span class="muted">vs ${step.elsewhere ? odds(step.elsewhere) : "never"}</span>`
          }</span>
        </li>`,
    )}
  </ul>`;
