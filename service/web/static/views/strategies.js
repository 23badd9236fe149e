// Every strategy as a card, and one in depth.
import { useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { plural } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Heading } from "app/parts/basics.js";
import { CARD_ACTIONS, Cards, useSorted } from "app/parts/cards.js";
import { Gone, Portrait, Summary } from "app/parts/portrait.js";
import { NoStrategies, Provenance } from "app/parts/profile.js";

export function Strategies() {
  const overview = useOverview();
  const [wanted, setWanted] = useState("");
  const matches = (strategy) =>
    [strategy.id, strategy.name, ...strategy.actions.slice(0, CARD_ACTIONS).map((action) => action.name)].some((text) =>
      text.toLowerCase().includes(wanted.trim().toLowerCase()),
    );
  const [shown, sorter] = useSorted(overview.strategies.filter(matches));
  if (!overview.strategies.length) return html`<${Heading} title="Strategies" /><${NoStrategies} />`;

  const families = overview.grouped ? `, in ${overview.families.length} families` : "";
  const lead = `${plural(overview.strategies.length, "way", "ways")} to play${families}. An action keeps its place from one picture to the next.`;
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
      ${sorter}
    <//>
    <${Cards} groups=${shown} peers=${overview.strategies} />
    ${
      !shown.length &&
      html`<div class="panel"><${Empty} title="No strategy matches">Try part of a name or of an action.
      <//></div>`
    }
    <${Provenance} />`;
}

export function Strategy({ id }) {
  const overview = useOverview();
  const strategy = overview.strategies.find((each) => each.id === id);
  const family = overview.familyOf(id);
  const back = family
    ? html`<a class="back" href=${overview.link(family.id)}>Family: ${family.name}</a>`
    : html`<a class="back" href=${link("strategies")}>All strategies</a>`;
  if (!strategy) return html`${back}<${Gone} id=${id} noun="strategy" />`;
  return html`${back}<${Summary} group=${strategy} /><${Portrait} group=${strategy} /><${Provenance} />`;
}
