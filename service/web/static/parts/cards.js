// Families or strategies, as cards.
import { useState } from "preact/hooks";
import { useOverview } from "app/overview.js";
import { percent, plural } from "app/format.js";
import { html } from "app/html.js";
import { Figures, Measured, Select, ShareBars, Tag } from "app/parts/basics.js";
import { Examples, profileFigures, sells } from "app/parts/profile.js";
import { Renamable } from "app/parts/rename.js";
import { Stability } from "app/parts/stability.js";
import { Contrast, GraphKey, Habits, TransitionGraph } from "app/parts/transitions.js";

export const CARD_ACTIONS = 12;
const PAGE = 12;
const MEMBERS = 5;

function Members({ family }) {
  const overview = useOverview();
  const ids = family.strategies;
  return html`
    <div class="members">
      <h3>${ids.length > 1 ? `Its ${ids.length} strategies` : "Its one strategy"} <span>share of all sessions</span></h3>
      <${ShareBars} shares=${Object.fromEntries(ids.map((id) => [id, overview.find(id).share]))} limit=${MEMBERS} />
      ${ids.length > MEMBERS && html`<a href=${overview.link(family.id)}>and ${ids.length - MEMBERS} more</a>`}
    </div>`;
}

function Card({ group, peers, kin }) {
  const overview = useOverview();
  const [profile, colour, alone] = [overview.profile(group.id), overview.ink(group.id), peers.length === 1];
  const isFamily = "members" in group;
  const family = !kin && overview.familyOf(group.id);
  const against = kin ? "the rest of its family" : "elsewhere";
  return html`
    <article class="panel card ${isFamily ? "family" : ""}" style=${{ "--own": colour }} aria-label=${group.name}>
      <header>
        <div>
          <${Renamable} group=${group}><h2><a href=${overview.link(group.id)}>${group.name}</a></h2><//>
          <p class="muted about">
            <code>${group.id}</code>${profile && html`<span>${plural(profile.users, "player")}</span>`}
            ${isFamily && html`<${Stability} family=${group} />`}
            ${family && family.strategies.length > 1 && html`<span class="belief">in <${Tag} id=${family.id} /></span>`}
          </p>
        </div>
        <p class="share"><b>${percent(group.share)}</b><span class="muted">of ${kin ? "the family" : "sessions"}</span></p>
      </header>
      <${Measured}>${(room) => html`<${TransitionGraph} group=${group} peers=${peers} colour=${colour}
        limit=${CARD_ACTIONS} room=${room} />`}<//>
      <div>
        <h3>${
          alone ? "Commonest steps" : html`What sets it apart <span>chance of the step here vs ${against}</span>`
        }</h3>
        <${Contrast} steps=${group.distinctive.slice(0, 3)} colour=${colour} alone=${alone} />
        <${Habits} group=${group} others=${kin ? "its family" : undefined} />
      </div>
      ${isFamily && html`<${Members} family=${group} />`}
      <div>${
        profile &&
        html`<${Figures} kind="facts"
        figures=${profileFigures(profile, overview.insights.overall)} />`
      }</div>
      <footer>
        <details><summary>Example sessions</summary><${Examples} profile=${profile} /></details>
        <a href=${overview.link(group.id)} aria-label="Explore and compare ${group.name}">Explore and compare</a>
      </footer>
    </article>`;
}

// `groups` are some of `peers`, which are drawn alike. With `kin`, they are described against their family.
export function Cards({ groups, peers, kin = false }) {
  const [limit, setLimit] = useState(PAGE);
  return html`
    <${GraphKey} />
    <div class="cards">
      ${groups.slice(0, limit).map((group) => html`<${Card} key=${group.id} group=${group} peers=${peers} kin=${kin} />`)}
    </div>
    ${
      groups.length > limit &&
      html`
      <button class="centred" onClick=${() => setLimit(limit + PAGE)}>Show more (${groups.length - limit} left)</button>`
    }`;
}

// Gives the groups in the chosen order, and the control that chooses it.
export function useSorted(groups) {
  const overview = useOverview();
  const [order, setOrder] = useState(0);
  const overall = overview.insights?.overall;
  const orders = [
    ["Share of sessions", (group) => group.share],
    overall && ["Session length", (_, profile) => profile?.median_seconds],
    overall?.return_day != null && ["Return rate", (_, profile) => profile?.return_day],
    overall && sells(overall) && ["Purchases", (_, profile) => profile?.shop.purchases / profile?.sessions],
  ].filter(Boolean);
  const [, size] = orders[order] ?? orders[0];
  return [
    d3.sort(groups, (group) => -(size(group, overview.profile(group.id)) || 0)),
    html`<${Select} label="Sort by" value=${order} options=${orders.map(([text], n) => [n, text])} onChange=${setOrder} />`,
  ];
}
