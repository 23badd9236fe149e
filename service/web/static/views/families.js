// Every family as a card, and one in depth with its strategies.
import { link, useOverview } from "app/overview.js";
import { html } from "app/html.js";
import { Heading, Tag } from "app/parts/basics.js";
import { Cards, useSorted } from "app/parts/cards.js";
import { Gone, Portrait, Summary } from "app/parts/portrait.js";
import { Automated, NoStrategies, Provenance } from "app/parts/profile.js";
import { Stability, stabilityMeaning } from "app/parts/stability.js";

export function Families() {
  const overview = useOverview();
  const { grouped, families, strategies } = overview;
  const { groups } = overview.levels[0];
  const [shown, sorter] = useSorted(groups);
  if (!strategies.length) return html`<${Heading} title="Families" /><${NoStrategies} />`;

  const lead =
    grouped &&
    `${families.length} broad ways to play, made of ${strategies.length} strategies. Stability, from 0 to 1, is how well a family is found again among resampled players.`;
  const instead = strategies.length > 1 ? `Here are the ${strategies.length} strategies.` : "Here it is.";
  return html`
    <${Heading} title="Families" lead=${lead}>${groups.length > 1 && sorter}<//>
    ${!grouped && html`<p class="finding"><strong>${overview.ungrouped}</strong> ${instead}</p>`}
    <${Automated} />
    <${Cards} groups=${shown} peers=${groups} />
    <${Provenance} />`;
}

const Section = ({ title, children }) =>
  html`<header class="section"><h2>${title}</h2><p class="muted">${children}</p></header>`;

export function Family({ id }) {
  const overview = useOverview();
  const family = overview.families.find((each) => each.id === id);
  const back = html`<a class="back" href=${link("families")}>All families</a>`;
  if (!family) return html`${back}<${Gone} id=${id} noun="family" />`;
  const { members } = family;
  return html`
    ${back}
    <${Summary} group=${family}>
      <p class="muted">
        ${overview.ungrouped ?? html`<${Stability} family=${family} /> ${stabilityMeaning(family)}`}</p>
    <//>
    ${
      members.length > 1
        ? html`
          <${Section} title="Its ${members.length} strategies">Each is set against the rest of the family.<//>
          <${Cards} groups=${members} peers=${members} kin />
          <${Section} title="The family as a whole">The steps of all its strategies together.<//>`
        : html`<p class="finding belief"><span>Its one strategy is</span><${Tag} id=${family.strategies[0]} /></p>`
    }
    <${Portrait} group=${family} />
    <${Provenance} />`;
}
