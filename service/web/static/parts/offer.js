// A form that asks what a player would take from an offer.
import { useEffect, useState } from "preact/hooks";
import { useOverview } from "app/overview.js";
import { html } from "app/html.js";
import { Bars, Name, Problem } from "app/parts/basics.js";
import { source } from "app/source.js";

const MOST_ITEMS = 12;

function toOffer(rows, category) {
  const filled = rows.filter((row) => row.item !== "");
  const priced = filled.filter((row) => row.price !== "");
  if (!filled.length) throw new Error("Name at least one item.");
  if (new Set(filled.map((row) => row.item)).size < filled.length)
    throw new Error("Each item can be offered only once.");
  if (priced.length && priced.length < filled.length) throw new Error("Give a price for every item, or for none.");
  return {
    offered: filled.map((row) => row.item),
    prices: priced.length ? priced.map((row) => Number(row.price)) : null,
    category: category || null,
  };
}

export function Prediction({ prediction }) {
  const rows = d3
    .sort(Object.entries(prediction.probabilities), ([, chance]) => -chance)
    .map(([item, chance]) => [html`<${Name} text=${item} />`, chance]);
  if (prediction.no_purchase !== null)
    rows.push([html`<span class="muted">Buys nothing</span>`, prediction.no_purchase, "var(--series-rest)"]);
  return html`<${Bars} rows=${rows} />`;
}

// It starts from the last offer that the player saw, or else from the best sellers.
export function OfferForm({ userId, last }) {
  const catalogue = (useOverview().insights?.overall.shop.items ?? []).map((item) => item.name);
  const first = (last?.offered ?? [0, 1, 2].map((n) => catalogue[n] ?? "")).slice(0, MOST_ITEMS);
  const [rows, setRows] = useState(first.map((item, n) => ({ item, price: last?.prices?.[n] ?? "" })));
  const [category, setCategory] = useState(last?.category ?? "");
  const [{ prediction, error, asked }, setAnswer] = useState({});
  const edit = (n, field) => (event) => setRows(rows.with(n, { ...rows[n], [field]: event.target.value }));
  const question = JSON.stringify([rows, category]);

  async function predict(event) {
    event?.preventDefault();
    try {
      setAnswer({ prediction: await source.choice(userId, toOffer(rows, category)), asked: question });
    } catch (error) {
      setAnswer({ error });
    }
  }
  useEffect(() => void (first[0] && predict()), []);
  return html`
    <form class="offer" onSubmit=${predict}>
      <datalist id="catalogue">${catalogue.map((item) => html`<option value=${item} />`)}</datalist>
      <p class="caption" aria-hidden="true"><span>Item</span><span>Price</span></p>
      ${rows.map(
        (row, n) => html`
          <div class="controls">
            <input list="catalogue" aria-label="Item ${n + 1}" placeholder="Item" value=${row.item}
              onInput=${edit(n, "item")} />
            <input type="number" min="0" step="any" aria-label="Price ${n + 1}" placeholder="Price" value=${row.price}
              onInput=${edit(n, "price")} />
            <button type="button" class="quiet" aria-label="Remove item ${n + 1}"
              onClick=${() => setRows(rows.toSpliced(n, 1))}>×</button>
          </div>`,
      )}
      <div class="controls">
        <input aria-label="Category" placeholder="Category (optional)" value=${category}
          onInput=${(event) => setCategory(event.target.value)} />
        <button type="button" disabled=${rows.length >= MOST_ITEMS}
          onClick=${() => setRows([...rows, { item: "", price: "" }])}>Add item</button>
        <button class="primary">Predict</button>
      </div>
    </form>
    ${error && html`<${Problem}>${error.message}<//>`}
    <div role="status" class=${asked === question ? "" : "stale"}>
      ${prediction && html`<${Prediction} prediction=${prediction} />`}</div>`;
}
