// What the archive says about a family's or a strategy's sessions, and how fresh that is.
import { useOverview } from "app/overview.js";
import { count, date, decimal, duration, moment, percent, plural, ratio } from "app/format.js";
import { html } from "app/html.js";
import { Empty, Runs } from "app/parts/basics.js";
import { source } from "app/source.js";

export const sells = (profile) => profile.shop.purchases + profile.shop.declines > 0;
export const purchaseRate = (profile) => ratio(100 * profile.shop.purchases, profile.sessions);

// For `Figures`: each beside the same figure for all sessions.
export function profileFigures(profile, overall) {
  const beside = (label, figure) => [label, figure(profile), `all: ${figure(overall)}`];
  return [
    beside("Actions a session", (p) => count(p.median_actions)),
    beside("Session length", (p) => duration(p.median_seconds)),
    overall.return_day !== null && beside("Back within a day", (p) => percent(p.return_day)),
    sells(overall) && beside("Buys per 100 sessions", (p) => decimal(purchaseRate(p))),
  ];
}

export function Examples({ profile }) {
  if (!profile?.examples.length)
    return html`<p class="muted">None of the sessions that were read leads with it.</p>`;
  return profile.examples.map((example) => html`<${Runs} runs=${example.runs} total=${example.actions} />`);
}

export function Provenance() {
  const { insights } = useOverview();
  if (!insights || insights.first_ms === null) return null;
  const players = `${insights.sampled ? "a sample of " : ""}${plural(insights.users, "player")}`;
  return html`
    <p class="caption">
      From ${players}, ${date(insights.first_ms)} to ${date(insights.last_ms)}. Lengths are medians; times are in UTC.
      ${source.isLive && ` Brought up to date at each refit, last on ${moment(insights.computed_ms)}.`}
    </p>`;
}

export function Automated() {
  const { insights } = useOverview();
  if (!insights?.automated) return null;
  const { automated, overall, sampled } = insights;
  const all = overall.sessions;
  return html`
    <p class="muted automated">
      <strong>${count(automated)} of ${plural(all, sampled ? "sampled session" : "session")} (${percent(automated / all)})
      ${automated === 1 ? " looks" : " look"} automated</strong>, by the pace and regularity of the actions. Shares, figures
      and examples leave such play out.
    </p>`;
}

export function NoStrategies() {
  const { insights } = useOverview();
  const why =
    insights?.overall.sessions === 0
      ? "The events hold purchases but no actions. The Shop and Players pages show what they tell."
      : source.isLive
        ? "The first model is fitted as soon as enough sessions have ended. This page will then fill in by itself."
        : "The events hold too few sessions to fit a model to.";
  return html`<div class="panel"><${Empty} icon="strategies" title="No strategies yet">${why}<//></div>`;
}
