// One family or strategy in depth, alone or beside another.
import { useState } from "preact/hooks";
import { link, useOverview } from "app/overview.js";
import { count, decimal, percent, plural, ratio } from "app/format.js";
import { html } from "app/html.js";
import { Bars, Empty, Figures, Heading, Measured, Name, Panel, Select, Table, Tag } from "app/parts/basics.js";
import { CARD_ACTIONS } from "app/parts/cards.js";
import { Examples, profileFigures, sells } from "app/parts/profile.js";
import { Renamable } from "app/parts/rename.js";
import { Contrast, GraphKey, Habits, TransitionGraph } from "app/parts/transitions.js";

function NextActions({ group, action }) {
  const overview = useOverview();
  const next = group.actions.find(({ name }) => name === action)?.next;
  if (!next) return html`<p class="muted">${action} is rare here.</p>`;
  const rows = next
    .slice(0, 7)
    .map((step) => [html`<${Name} text=${step.action} />`, step.probability, overview.ink(group.id)]);
  return html`<${Bars} rows=${rows} />`;
}

function Explorer({ group }) {
  const overview = useOverview();
  const peers = overview.levelOf(group.id).groups;
  const most = d3.max(peers, (each) => each.actions.length);
  const limits = [...new Set([6, CARD_ACTIONS, 20, most].filter((limit) => limit <= most))];
  const [limit, setLimit] = useState(Math.min(CARD_ACTIONS, most));
  const [otherId, setOtherId] = useState(null);
  const [action, setAction] = useState(group.actions[0].name);
  const shown = [group, overview.find(otherId)].filter(Boolean);
  const others = peers.filter((each) => each !== group).map(({ id }) => [id, overview.name(id)]);
  const actions = [
    ...d3.union(
      shown.flatMap((each) => each.actions.map(({ name }) => name)),
      [action],
    ),
  ];

  const controls = html`
    ${
      limits.length > 1 &&
      html`<${Select} label="Actions shown" value=${limit}
      options=${limits.map((n) => [n, `Up to ${n}`])} onChange=${setLimit} />`
    }
    ${
      others.length > 0 &&
      html`<${Select} label="Compare with" value=${otherId}
      options=${[[null, "Nothing"], ...others]} onChange=${setOtherId} />`
    }`;
  return html`
    <${Panel} title="Transitions" note="Point at an action to see its odds, or pick it to list what follows."
      controls=${controls}>
      <div class=${shown.length > 1 ? "pair" : limit > CARD_ACTIONS ? "stack" : "beside"}>
        ${shown.map(
          (each) => html`
            <div key=${each.id}>
              ${shown.length > 1 && html`<${Tag} id=${each.id} />`}
              <${Measured}>${(room) => html`<${TransitionGraph} group=${each} peers=${peers} colour=${overview.ink(each.id)}
                limit=${limit} room=${room} onPick=${setAction} />`}<//>
            </div>`,
        )}
        ${shown.map(
          (each, n) => html`
            <div class="stack following">
              ${
                n === 0
                  ? html`<${Select} label="What follows" value=${action} options=${actions.map((name) => [name, name])}
                    onChange=${setAction} />`
                  : html`<p class="field"><span>What follows ${action} in</span><${Tag} id=${each.id} /></p>`
              }
              <${NextActions} group=${each} action=${action} />
            </div>`,
        )}
      </div>
      <${GraphKey} />
    <//>`;
}

function Favourites({ shop }) {
  const columns = [
    ["Item", (item) => html`<${Name} text=${item.name} />`, "wide"],
    ["Bought", (item) => count(item.purchases), "number"],
    ["When offered", (item) => percent(ratio(item.taken, item.offers)), "number"],
    ["Vs everyone", (item) => `${decimal(item.lift)}×`, "number"],
  ];
  return html`
    <${Panel} title="What its players buy"
      note="${plural(shop.purchases, "purchase")} and ${plural(shop.declines, "declined offer")}.">
      ${
        shop.items.length
          ? html`<${Table} label="Favourite items" columns=${columns} rows=${shop.items} />`
          : html`<${Empty} title="Nothing bought" />`
      }
    <//>`;
}

export const Gone = ({ id, noun }) => html`
  <${Heading} title=${id} />
  <div class="panel"><${Empty} icon="strategies" title="The serving model has no such ${noun}">
    A refit may have merged or retired it. <a href=${link("models")}>The history of refits</a> tells.
  <//></div>`;

// The name, then `children`, then the figures.
export function Summary({ group, children }) {
  const overview = useOverview();
  const [profile, overall] = [overview.profile(group.id), overview.insights?.overall];
  const figures = [
    ["Share of sessions", percent(group.share), profile && plural(profile.users, "player")],
    ...(profile ? profileFigures(profile, overall) : []),
  ];
  if (profile?.return_week != null)
    figures.splice(4, 0, ["Back within a week", percent(profile.return_week), `all: ${percent(overall.return_week)}`]);
  return html`
    <header class="heading">
      <div>
        <${Renamable} group=${group}><i class="swatch" style=${{ background: overview.colour(group.id) }} />
          <h1>${group.name}</h1><code>${group.id}</code><//>
        ${children}
      </div>
    </header>
    <${Figures} figures=${figures} />`;
}

export function Portrait({ group }) {
  const overview = useOverview();
  const [profile, level] = [overview.profile(group.id), overview.levelOf(group.id)];
  const alone = level.groups.length === 1;
  return html`
    <${Explorer} group=${group} />
    <div class="columns">
      <${Panel} title=${alone ? "Commonest steps" : "What sets it apart"}
        note=${!alone && `The chance of each step here, against all other ${level.path}.`}>
        <${Contrast} steps=${group.distinctive} colour=${overview.ink(group.id)} alone=${alone} />
        <${Habits} group=${group} />
      <//>
      ${profile && sells(overview.insights.overall) && html`<${Favourites} shop=${profile.shop} />`}
    </div>
    <${Panel} title="Example sessions" note="Real sessions of its usual length, each from another player.">
      <${Examples} profile=${profile} /><//>`;
}
