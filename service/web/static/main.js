// The frame around the views: navigation, theme, signing in, and the data that all of them need.
import { render } from "preact";
import { useEffect, useErrorBoundary, useMemo, useRef, useState } from "preact/hooks";
import { moment } from "app/format.js";
import { html } from "app/html.js";
import { OverviewContext, link, makeOverview } from "app/overview.js";
import { Icon, Loaded, Problem } from "app/parts/basics.js";
import { Notices } from "app/parts/notices.js";
import { source, useLoaded } from "app/source.js";
import { Families, Family } from "app/views/families.js";
import { Intake } from "app/views/intake.js";
import { Live } from "app/views/live.js";
import { Models } from "app/views/models.js";
import { Player } from "app/views/player.js";
import { Players } from "app/views/players.js";
import { Shop } from "app/views/shop.js";
import { Strategies, Strategy } from "app/views/strategies.js";
import { Trends } from "app/views/trends.js";

const THEME = "playstyle.theme";
const POLL_MS = 1500;

const VIEWS = [
  source.isLive && { path: "live", title: "Live", All: Live },
  { path: "families", title: "Families", All: Families, One: Family },
  { path: "strategies", title: "Strategies", All: Strategies, One: Strategy },
  { path: "trends", title: "Trends", All: Trends },
  { path: "players", title: "Players", All: Players, One: Player },
  { path: "shop", title: "Shop", All: Shop },
  { path: "models", title: "Models", All: Models },
  { path: "intake", title: "Intake", All: Intake },
].filter(Boolean);

function readRoute() {
  const [, path, id] = location.hash.split("/");
  const view = VIEWS.find((view) => view.path === path) ?? VIEWS[0];
  // Unlike decodeURIComponent, this does not throw on a mistyped address.
  return { view, id: id && view.One ? new URLSearchParams(`id=${id}`).get("id") : undefined };
}

function useRoute(main) {
  const [route, setRoute] = useState(readRoute);
  useEffect(() => {
    function follow() {
      setRoute(readRoute());
      main.current?.focus();
      scrollTo(0, 0);
    }
    addEventListener("hashchange", follow);
    setRoute(readRoute());
    return () => removeEventListener("hashchange", follow);
  }, []);
  document.title = `${route.view.title} · Playstyle`;
  return route;
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
  if (source.isLive) localStorage.setItem(THEME, root.theme);
}

const Brand = () =>
  html`<span class="brand"><img src=${document.querySelector("link[rel=icon]").href} alt="" />Playstyle</span>`;

function SignIn() {
  const [error, setError] = useState(null);
  function submit(event) {
    event.preventDefault();
    source.signIn(new FormData(event.target).get("token").trim()).then(() => location.reload(), setError);
  }
  return html`
    <main class="gate">
      <form class="panel" onSubmit=${submit}>
        <${Brand} />
        <h1>Sign in</h1>
        <p class="muted">This service needs its read token or its admin token. The token is kept until you close the tab.</p>
        <label class="field"><span>Token</span>
          <input name="token" type="password" required pattern="[ -~]+" autofocus /></label>
        ${error && html`<${Problem}>${error.needsToken ? "That token does not allow reading." : error.message}<//>`}
        <button class="primary">Sign in</button>
      </form>
    </main>`;
}

function Status({ activity }) {
  if (!source.isLive) return html`<p class="status">Report of ${moment(source.writtenMs)} UTC</p>`;
  const { data, error } = activity;
  const [kind, text] = error
    ? ["bad", "Offline"]
    : !data
      ? ["", "Connecting"]
      : data.problem
        ? ["bad", "Unhealthy"]
        : data.ready
          ? ["good", "Live"]
          : ["", "Starting"];
  return html`<p class="status ${kind}" role="status">
    <i />${text}${data?.model_version > 0 && html`<span>model ${data.model_version}</span>`}</p>`;
}

function Content({ View, id, activity }) {
  const [failure, retry] = useErrorBoundary((error) => console.error(error));
  return failure
    ? html`<${Loaded} state=${{ error: failure, retry }} />`
    : html`<${View} id=${id} activity=${activity} />`;
}

function App() {
  const main = useRef();
  const { view, id } = useRoute(main);
  const activity = useLoaded(source.activity, [], POLL_MS);
  // The stamp moves with every new model, name or summary.
  const served = useLoaded(async () => activity.data && source.strategies(), [activity.data?.stamp]);
  const overview = useMemo(() => served.data && { ...makeOverview(served.data), reload: served.retry }, [served.data]);
  if (activity.error?.needsToken) return html`<${SignIn} />`;

  const problem =
    activity.data &&
    (activity.error
      ? `${activity.error.message} What you see may be out of date. Trying again.`
      : activity.data.problem);
  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
    <header class="frame">
      <${Brand} />
      <nav aria-label="Views">
        ${VIEWS.map(
          (each) =>
            html`<a href=${link(each.path)} aria-current=${each === view ? "page" : null}>
              <${Icon} name=${each.path} />${each.title}</a>`,
        )}
      </nav>
      <div class="corner">
        <${Status} activity=${activity} />
        <button class="quiet" onClick=${switchTheme} aria-label="Switch between light and dark" title="Light or dark">
          <${Icon} name="theme" /></button>
        ${
          source.hasToken() &&
          html`
          <button class="quiet" onClick=${() => (source.signOut(), location.reload())} aria-label="Sign out"
            title="Sign out"><${Icon} name="lock" /></button>`
        }
      </div>
    </header>
    <main ref=${main} tabindex="-1">
      ${problem && html`<${Problem}>${problem}<//>`}
      ${activity.data && view === VIEWS[0] && html`<${Notices} received=${activity.data.received} lately />`}
      <${Loaded} state=${activity.data ? served : activity}>
        ${() => html`
          <${OverviewContext.Provider} value=${overview}>
            <${Content} key="${view.path}/${id}" View=${id === undefined ? view.All : view.One} id=${id}
              activity=${activity.data} />
          <//>`}
      <//>
    </main>`;
}

if (source.isLive && localStorage.getItem(THEME)) document.documentElement.dataset.theme = localStorage.getItem(THEME);
// The graphs measure their labels, so the typeface comes first.
await document.fonts.load("500 12px Inter");
const root = document.getElementById("app");
root.replaceChildren();
render(html`<${App} />`, root);
