// What sells, and to whom.
import { useOverview } from "app/overview.js";
import { count, decimal, percent, plural, ratio } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Figures, Heading, Meter, Name, Panel, Table, Tag } from "app/parts/basics.js";
import { useLevel } from "app/parts/levels.js";
import { Provenance, purchaseRate, sells } from "app/parts/profile.js";

const acceptance = (shop) => ratio(shop.purchases, shop.purchases + shop.declines);

function Buyers({ declines }) {
  const overview = useOverview();
  const [level, switcher] = useLevel();
  const rows = level.groups.flatMap(({ id }) => (overview.profile(id) ? { id, ...overview.profile(id) } : []));
  const favourites = (row) => row.shop.items.filter((item) => item.lift > 1.1).slice(0, 3);
  const columns = [
    [level.Noun, (row) => html`<${Tag} id=${row.id} />`, "wide"],
    ["Buys per 100 sessions", (row) => decimal(purchaseRate(row)), "number"],
    declines && ["Offers accepted", (row) => percent(acceptance(row.shop)), "number optional"],
    [
      "Buys more than others do",
      (row) =>
        html`<ul class="chips">${favourites(row).map(
          (item) => html`<li>${item.name}<b>${decimal(item.lift)}×</b>
          </li>`,
        )}</ul>`,
    ],
  ];
  return html`
    <${Panel} title="Who buys" controls=${switcher}
      note="A purchase counts for the ${level.noun} of the session in or after which it was made.">
      <${Table} label="Purchases by ${level.noun}" columns=${columns.filter(Boolean)} rows=${rows} />
    <//>`;
}

export function Shop() {
  const overview = useOverview();
  const overall = overview.insights?.overall;
  if (!overall || !sells(overall)) {
    return html`<${Heading} title="Shop" />
      <div class="panel"><${Empty} icon="shop" title="No purchases yet">
        Send <code>purchase</code> events with the <code>item</code> taken and what was <code>offered</code>. They show here after the next refit.
      <//></div>`;
  }
  const { shop } = overall;
  const figures = [
    ["Purchases", count(shop.purchases), `among ${plural(overview.insights.users, "player")}`],
    ["Declined offers", count(shop.declines)],
    shop.declines > 0 && ["Offers accepted", percent(acceptance(shop))],
  ];
  const columns = [
    ["Item", (item) => html`<${Name} text=${item.name} />`, "wide"],
    ["Bought", (item) => count(item.purchases), "number"],
    ["Offered", (item) => count(item.offers), "number optional"],
    ["Taken when offered", (item) => html`<${Meter} value=${ratio(item.taken, item.offers)} />`, "wide"],
  ];
  return html`
    <${Heading} title="Shop" lead="What sells, and to whom. To predict one player's choice, open that player." />
    ${
      overview.assumed_offers > 0 &&
      html`
      <p class="notice">${plural(overview.assumed_offers, "purchase")} came with no record of what was offered, so the model had to assume
        it. Predictions improve when purchases carry <code>offered</code>.</p>`
    }
    <${Figures} figures=${figures} />
    ${overview.strategies.length > 0 && html`<${Buyers} declines=${shop.declines > 0} />`}
    <${Panel} title="Best sellers"><${Table} label="Best sellers" columns=${columns} rows=${shop.items} /><//>
    <${Provenance} />`;
}
