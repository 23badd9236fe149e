// Finding a player.
import { link } from "app/overview.js";
import { count } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Heading, Panel, PlayerLink, StrategyTag, Table } from "app/parts/basics.js";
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
    ["Player", (user) => html`<${PlayerLink} id=${user.user_id} />`, "half"],
    ["Main strategy", (user) => (user.strategy ? html`<${StrategyTag} id=${user.strategy} />` : "–"), "wide"],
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
  <${Heading} title="Players" lead="One player's sessions, strategy and taste.">
    ${source.isLive && html`<${Search} />`}<//>
  ${source.isLive ? html`<${Assignments} activity=${activity} />` : html`<${Sample} />`}`;
