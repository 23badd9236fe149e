// Finding a player.
import { link, useOverview } from "app/overview.js";
import { count } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Heading, Panel, PlayerTag, Table, Tag } from "app/parts/basics.js";
import { source } from "app/source.js";
import { Assignments } from "app/views/live.js";

export function Search() {
  function open(event) {
    event.preventDefault();
    location.hash = link("players", new FormData(event.target).get("id"));
  }
  return html`
    <form class="controls" role="search" onSubmit=${open}>
      <input name="id" type="search" aria-label="Player id" placeholder="Player id" required autocomplete="off" />
      <button class="primary">Open</button>
    </form>`;
}

function Sample() {
  const columns = [
    ["Player", (user) => html`<${PlayerTag} user=${user} />`, "half"],
    ...useOverview().levels.map(({ noun }, n) => [
      `Main ${noun}`,
      (user) => (user[noun] ? html`<${Tag} id=${user[noun]} />` : "–"),
      n ? "wide optional" : "wide",
    ]),
    ["Sessions", (user) => count(user.sessions), "number"],
    ["Actions", (user) => count(user.actions), "number optional"],
    ["Purchases", (user) => count(user.purchases), "number optional"],
  ];
  return html`
    <${Panel} title="In this report"
      note="Some of the most active players of each strategy. The running service shows any player.">
      ${
        source.players.length
          ? html`<${Table} label="Players" columns=${columns} rows=${source.players.map((player) => player.answer)} />`
          : html`<${Empty} icon="players" title="No players" />`
      }
    <//>`;
}

export const Players = ({ activity }) => html`
  <${Heading} title="Players" lead="One player's sessions, way of playing and taste.">
    ${source.isLive && html`<${Search} />`}<//>
  ${source.isLive ? html`<${Assignments} activity=${activity} />` : html`<${Sample} />`}`;
