// The serving model's strategies, with the name and colour that every view gives each.
import { createContext } from "preact";
import { useContext } from "preact/hooks";

const COLOURS = 12;
const SHORT_NAME = 22; // Longer names get cut off in lists, and often begin alike, so the id goes first.

// Ids last across refits, so a colour that follows the id does too. The charted ones never share one.
function colours(strategies, charted) {
  const chosen = new Map();
  const number = (id) => Number(id.slice(1)) - 1;
  for (const id of d3.sort(charted, number)) {
    const used = new Set(chosen.values());
    chosen.set(
      id,
      d3
        .range(COLOURS)
        .map((n) => (number(id) + n) % COLOURS)
        .find((n) => !used.has(n)),
    );
  }
  return new Map(strategies.map(({ id }) => [id, `var(--series-${chosen.get(id) ?? number(id) % COLOURS})`]));
}

export function makeOverview(served) {
  const strategies = d3.sort(served.strategies, (strategy) => -strategy.share);
  const byId = d3.index(strategies, (strategy) => strategy.id);
  const colourOf = colours(strategies, (served.insights?.timeline?.series ?? []).filter(Boolean));
  return {
    ...served,
    strategies,
    find: (id) => byId.get(id),
    name(id) {
      if (id === null) return "All others";
      const name = byId.get(id)?.name ?? `Former strategy ${id}`;
      return name.length > SHORT_NAME ? `${id} · ${name}` : name;
    },
    colour: (id) => colourOf.get(id) ?? "var(--series-rest)",
    profile: (id) => served.insights?.strategies[id],
  };
}

export const OverviewContext = createContext();
export const useOverview = () => useContext(OverviewContext);
export const link = (view, id) => `#/${view}${id === undefined ? "" : `/${encodeURIComponent(id)}`}`;
