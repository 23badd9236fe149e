// The serving model's families and strategies, with the name and colour that every view gives each.
import { createContext } from "preact";
import { useContext } from "preact/hooks";

const COLOURS = 12;
const SHADES = ["#fff 0%", "#fff 45%", "#000 35%", "#fff 68%", "#000 55%", "#fff 24%", "#000 18%"];

const number = (id) => Number(id.slice(1)) - 1;

// Ids last across refits, so a colour that follows the id does too. The charted ones never share one.
function colours(groups, charted) {
  const chosen = new Map();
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
  return new Map(groups.map(({ id }) => [id, `var(--series-${chosen.get(id) ?? number(id) % COLOURS})`]));
}

// A family has a colour, and its strategies have shades of it.
function familyColours(families, charted) {
  const own = colours(
    families,
    families.map(({ id }) => id),
  );
  const shades = families.flatMap((family) =>
    d3
      .sort(family.strategies, (id) => !charted.includes(id), number)
      .map((id, n) => [id, `color-mix(in oklab, ${own.get(family.id)}, ${SHADES[n % SHADES.length]})`]),
  );
  return new Map([...own, ...shades]);
}

export function makeOverview(served) {
  const { families, insights } = served;
  const strategies = d3.sort(served.strategies, (strategy) => -strategy.share);
  const grouped = families.length > 1;
  const [familyLevel, strategyLevel] = [
    { noun: "family", Noun: "Family", path: "families", groups: families, timeline: insights?.family_timeline },
    { noun: "strategy", Noun: "Strategy", path: "strategies", groups: strategies, timeline: insights?.timeline },
  ];
  const levelOf = (id) => (id.startsWith("f") ? familyLevel : strategyLevel);
  const byId = d3.index([...families, ...strategies], (group) => group.id);
  const charted = (insights?.timeline?.series ?? []).filter(Boolean);
  const colourOf = grouped ? familyColours(families, charted) : colours(strategies, charted);
  const order = grouped ? families.flatMap((family) => [family.id, ...family.strategies]) : charted;
  const familyOf = (id) => (grouped ? families.find((family) => family.strategies.includes(id)) : undefined);
  const colour = (id) => colourOf.get(id) ?? "var(--series-rest)";
  return {
    ...served,
    strategies,
    grouped,
    // The ways to divide play that are worth showing, the first of them by default.
    levels: grouped ? [familyLevel, strategyLevel] : [strategyLevel],
    levelOf,
    find: (id) => byId.get(id),
    familyOf,
    // Sorting by it keeps a family's strategies together.
    rank: (id) => (order.includes(id) ? order.indexOf(id) : order.length),
    name: (id) => (id === null ? "All others" : (byId.get(id)?.name ?? `Former ${levelOf(id).noun} ${id}`)),
    link: (id) => link(levelOf(id).path, id),
    colour,
    // For thin lines, on which a pale or a dark shade would not tell.
    ink: (id) => colour(familyOf(id)?.id ?? id),
    profile: (id) => insights?.families[id] ?? insights?.strategies[id],
  };
}

export const OverviewContext = createContext();
export const useOverview = () => useContext(OverviewContext);
export const link = (view, id) => `#/${view}${id === undefined ? "" : `/${encodeURIComponent(id)}`}`;
