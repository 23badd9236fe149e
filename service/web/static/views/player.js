// One player: what the model believes about them, and why.
import { link, useOverview } from "app/overview.js";
import { chance, count, duration, moment, plural, price } from "app/format.js";
import { html } from "app/html.js";
import {
  AutomatedBadge,
  Bars,
  Empty,
  Figures,
  Heading,
  Loaded,
  Measured,
  Name,
  Panel,
  Runs,
  ShareBars,
  Table,
  Tag,
  useFew,
} from "app/parts/basics.js";
import { useLevel } from "app/parts/levels.js";
import { OfferForm, Prediction } from "app/parts/offer.js";
import { PreferenceGraph } from "app/parts/preferences.js";
import { sells } from "app/parts/profile.js";
import { Contrast } from "app/parts/transitions.js";
import { source, useLoaded } from "app/source.js";
import { Search } from "app/views/players.js";

const POLL_MS = 2000;
const FEW = 6;
const NOTABLE = 0.05;

// The likeliest families, each with its likeliest strategies below it.
function Chances({ belief, limit }) {
  const overview = useOverview();
  if (!overview.grouped) return html`<${ShareBars} shares=${belief.strategies} limit=${limit} />`;
  const likeliest = (chances) => d3.sort(Object.entries(chances), ([, value]) => -value);
  const row = ([id, value], label) => [label, value, overview.colour(id)];
  const rows = likeliest(belief.families)
    .slice(0, limit)
    .flatMap((family) => {
      const ids = overview.find(family[0])?.strategies ?? [];
      const members = likeliest(belief.strategies).filter(([id, value]) => ids.includes(id) && value >= NOTABLE);
      return [
        row(family, html`<${Tag} id=${family[0]} />`),
        ...(ids.length > 1 ? members.slice(0, 3) : []).map((member) =>
          row(member, html`<span class="member"><${Tag} id=${member[0]} /></span>`),
        ),
      ];
    });
  return html`<${Bars} rows=${rows} />`;
}

function Beliefs({ answer, reasons }) {
  const overview = useOverview();
  return html`
    <div class="columns">
      <${Panel} title="How they play"
        note="The chance that their next session follows each ${overview.grouped ? "family, and its strategies" : "strategy"}.">
        <${Chances} belief=${answer} limit=${5} /><//>
      ${
        reasons.length > 0 &&
        html`
        <${Panel} title="Why"
          note="Their steps that speak most for the leading strategy: the chance there vs elsewhere.">
          <${Contrast} steps=${reasons} colour=${overview.ink(answer.strategy)} />
        <//>`
      }
    </div>`;
}

const Playing = ({ now, latest }) => html`
  <${Panel} title="Playing now" note="${plural(now.actions, "action")} into a session. This follows them as they play.">
    <div class="pair">
      <${Chances} belief=${now} limit=${3} />
      <div><${Runs} runs=${latest.map((action) => [action, 1])} total=${0} earlier=${now.actions - latest.length} />
        </div>
    </div>
  <//>`;

function Sessions({ sessions, total }) {
  const overview = useOverview();
  const [shown, more] = useFew(sessions, FEW);
  const [{ noun }, switcher] = useLevel();
  const note = `${total > sessions.length ? `The last ${sessions.length} of ${count(total)}. ` : ""}Pick one to see its actions.`;
  return html`
    <${Panel} title="Sessions" note=${note} controls=${html`${switcher}${more}`}>
      ${
        sessions[0].leaders[noun] &&
        sessions.length > 1 &&
        html`
        <div class="strip" aria-hidden="true">
          Oldest
          ${sessions.toReversed().map(
            (session) =>
              html`<i style=${{ background: overview.colour(session.leaders[noun].id) }}
                  title="${moment(session.start_ms)}: ${overview.name(session.leaders[noun].id)}" />`,
          )}
          Newest
        </div>`
      }
      <div>
        ${shown.map(
          (session) => html`
            <details class="session" key=${session.start_ms}>
              <summary>
                <span>${moment(session.start_ms)} ${
                  session.open &&
                  html`<span class="badge good">
                  In play</span>`
                }</span>
                <span class="belief">${
                  session.leaders[noun] &&
                  html`<${Tag} id=${session.leaders[noun].id} plain />
                  <span class="muted">${chance(session.leaders[noun].probability)}</span>`
                }</span>
                <span class="muted">${plural(session.beginning.actions, "action")}, ${duration(session.seconds)}</span>
              </summary>
              <${Runs} runs=${session.beginning.runs} total=${session.beginning.actions} />
            </details>`,
        )}
      </div>
    <//>`;
}

function Purchases({ purchases }) {
  const offer = (row) =>
    html`<ul class="chips">${(row.offered ?? []).slice(0, 8).map(
      (item, n) =>
        html`<li class=${item === row.item ? "taken" : ""}>
      ${item}${row.prices && html`<b>${price(row.prices[n])}</b>`}</li>`,
    )}
      ${row.offered?.length > 8 && html`<li class="more">and ${row.offered.length - 8} more</li>`}</ul>`;
  const columns = [
    ["When", (row) => moment(row.time_ms), "muted optional"],
    [
      "Took",
      (row) =>
        row.item === null
          ? html`<span class="muted">Nothing</span>`
          : html`<${Name} text=${row.item} />`,
      "half",
    ],
    ["From the offer", (row) => (row.offered ? offer(row) : html`<span class="muted">Not logged</span>`)],
  ];
  return html`<${Panel} title="Latest offers">
    <${Table} label="Latest offers" columns=${columns} rows=${purchases.slice(0, 10)} /><//>`;
}

function Taste({ answer, purchases, preferences, prediction }) {
  return html`
    <div class="columns">
      <${Panel} title="Preference graph" note="An arrow runs from what they took to what they passed over.">
        ${
          preferences.edges.length
            ? html`<${Measured}>${(width) => html`<${PreferenceGraph} preferences=${preferences}
              width=${width} />`}<//>`
            : html`<${Empty} icon="shop" title="No preferences yet">
              They show once this player buys from an offer of several items.<//>`
        }
      <//>
      ${
        source.isLive
          ? html`
          <${Panel} title="Try an offer" note="The chance that this player takes each item. Nothing is stored.">
            <${OfferForm} userId=${answer.user_id} last=${purchases.find((purchase) => purchase.offered?.length)} />
          <//>`
          : html`
          <${Panel} title="Their last offer, if made again"
            note="To try other offers, start playstyle run on the same data folder.">
            ${
              prediction
                ? html`<${Prediction} prediction=${prediction} />`
                : html`<${Empty} title="No offer was logged" />`
            }
          <//>`
      }
    </div>
    ${purchases.length > 0 && html`<${Purchases} purchases=${purchases} />`}`;
}

const Dimensions = ({ dimensions }) =>
  Object.keys(dimensions).length > 0 &&
  html`
    <ul class="chips dimensions" aria-label="Dimensions">
      ${Object.entries(dimensions).map(([name, value]) => html`<li><span class="muted">${name}</span> ${value}</li>`)}
    </ul>`;

function Details(details) {
  const overall = useOverview().insights?.overall;
  const { answer, sessions, purchases } = details;
  if (!answer.known) {
    return html`<div class="panel"><${Empty} icon="players" title="No player has this id">
      Ids are matched exactly, capitals included. An erased player is unknown too.<//></div>`;
  }
  const shops = purchases.length > 0 || (overall && sells(overall));
  const seen = (time) => html`<span class="smaller">${moment(time)}</span>`;
  const figures = [
    ["Sessions", count(answer.sessions)],
    ["Actions", count(answer.actions)],
    shops && ["Offers answered", count(answer.purchases)],
    ["First seen", seen(answer.first_seen)],
    ["Last seen", seen(answer.last_seen)],
  ];
  return html`
    ${
      answer.automated &&
      html`<p class="finding"><${AutomatedBadge} /> A script may be playing: the actions come too fast or too regularly
        for a person. If so, what follows is only the nearest human way to play.</p>`
    }
    <${Dimensions} dimensions=${answer.dimensions} />
    <${Figures} figures=${figures} />
    ${answer.current_session && html`<${Playing} now=${answer.current_session} latest=${details.latest_actions} />`}
    ${answer.strategy && answer.sessions > 0 && html`<${Beliefs} ...${details} />`}
    ${sessions.length > 0 && html`<${Sessions} sessions=${sessions} total=${answer.sessions} />`}
    ${shops && html`<${Taste} ...${details} />`}`;
}

export function Player({ id }) {
  const state = useLoaded(() => source.player(id), [id], POLL_MS);
  return html`
    <a class="back" href=${link("players")}>Players</a>
    <${Heading} title=${id}>${source.isLive && html`<${Search} />`}<//>
    <${Loaded} state=${state}>${(details) => html`<${Details} ...${details} />`}<//>`;
}
