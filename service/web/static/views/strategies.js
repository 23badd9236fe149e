// Every strategy as a card.
import { useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { percent, plural } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Measured, Select } from "app/parts/basics.js";
import { Examples, NoStrategies, Provenance, profileFigures, sells } from "app/parts/profile.js";
import { Renamable } from "app/parts/rename.js";
import { Contrast, GraphKey, Habits, TransitionGraph } from "app/parts/transitions.js";

export const CARD_ACTIONS = 12;
const PAGE = 12;

function Card({ strategy }) {
  const overview = useOverview();
  const [profile, colour, alone] = [
    overview.profile(strategy.id),
    overview.colour(strategy.id),
    overview.strategies.length === 1,
  ];
  return html`
    <article class="panel card" style=${{ "--own": colour }} aria-label=${strategy.name}>
      <header>
        <div>
          <${Renamable} strategy=${strategy}><h2><a href=${link("strategies", strategy.id)}>${strategy.name}</a></h2>
            <//>
          <p class="muted"><code>${strategy.id}</code>${profile && ` · ${plural(profile.users, "player")}`}</p>
        </div>
        <p class="share"><b>${percent(strategy.share)}</b><span class="muted">of sessions</span></p>
      </header>
      <${Measured}>${(room) => html`<${TransitionGraph} overview=${overview} strategy=${strategy} limit=${CARD_ACTIONS}
        room=${room} />`}<//>
      <div>
        <h3>${
          alone ? "Commonest steps" : html`What sets it apart <span>chance of the step here vs elsewhere</span>`
        }</h3>
        <${Contrast} steps=${strategy.distinctive.slice(0, 3)} colour=${colour} alone=${alone} />
        <${Habits} strategy=${strategy} />
      </div>
      <div>${
        profile &&
        html`<${Figures} kind="facts"
        figures=${profileFigures(profile, overview.insights.overall)} />`
      }</div>
      <footer>
        <details><summary>Example sessions</summary><${Examples} profile=${profile} /></details>
        <a href=${link("strategies", strategy.id)} aria-label="Explore and compare ${strategy.name}">
          Explore and compare</a>
      </footer>
    </article>`;
}

export function Strategies() {
  const overview = useOverview();
  const [order, setOrder] = useState(0);
  const [limit, setLimit] = useState(PAGE);
  const [wanted, setWanted] = useState("");
  if (!overview.strategies.length) return html`<${Heading} title="Strategies" /><${NoStrategies} />`;

  const overall = overview.insights?.overall;
  const orders = [
    ["Share of sessions", (strategy) => strategy.share],
    overall && ["Session length", (_, profile) => profile?.median_seconds],
    overall?.return_day != null && ["Return rate", (_, profile) => profile?.return_day],
    overall && sells(overall) && ["Purchases", (_, profile) => profile?.shop.purchases / profile?.sessions],
  ].filter(Boolean);
  const [, size] = orders[order] ?? orders[0];
  const matches = (strategy) =>
    [strategy.id, strategy.name, ...strategy.actions.slice(0, CARD_ACTIONS).map((action) => action.name)].some((text) =>
      text.toLowerCase().includes(wanted.trim().toLowerCase()),
    );
  const shown = d3.sort(
    overview.strategies.filter(matches),
    (strategy) => -(size(strategy, overview.profile(strategy.id)) || 0),
  );
  const lead = `${plural(overview.strategies.length, "way", "ways")} to play. An action keeps its place from one picture to the next.`;
  return html`
    <${Heading} title="Strategies" lead=${lead}>
      ${
        overview.strategies.length > 6 &&
        html`
        <label class="field">
          <span>Find</span><input type="search" placeholder="Name or action"
            onInput=${(event) => setWanted(event.target.value)} />
        </label>`
      }
      <${Select} label="Sort by" value=${order} options=${orders.map(([text], n) => [n, text])} onChange=${setOrder} />
    <//>
    <${GraphKey} />
    <div class="cards">${shown.slice(0, limit).map(
      (strategy) => html`<${Card} key=${strategy.id}
      strategy=${strategy} />`,
    )}</div>
    ${
      shown.length > limit &&
      html`
      <button class="centred" onClick=${() => setLimit(limit + PAGE)}>Show more (${shown.length - limit} left)</button>`
    }
    ${
      !shown.length &&
      html`<div class="panel"><${Empty} title="No strategy matches">Try part of a name or of an action.
      <//></div>`
    }
    <${Provenance} />`;
}
