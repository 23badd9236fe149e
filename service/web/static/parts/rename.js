// A family's or a strategy's name, which can be edited in place on the live page.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useOverview } from "app/overview.js";
import { html } from "app/html.js";
import { Icon, Problem } from "app/parts/basics.js";
import { source } from "app/source.js";

function NameForm({ group, onClose }) {
  const overview = useOverview();
  const input = useRef();
  const [{ saving, error, needsToken }, setState] = useState({});
  useLayoutEffect(() => (input.current.focus(), input.current.select()), []);

  async function save(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    setState({ saving: true, needsToken });
    try {
      await source.rename(overview.levelOf(group.id).path, group.id, form.get("name"), form.get("token")?.trim());
      overview.reload();
      onClose();
    } catch (error) {
      setState({ error, needsToken: needsToken || error.needsToken });
    }
  }
  return html`
    <form class="rename" onSubmit=${save} onKeyDown=${(event) => event.key === "Escape" && onClose()}>
      <input ref=${input} name="name" aria-label="Name" defaultValue=${group.name} maxlength="80" autocomplete="off"
        placeholder="Leave empty for the automatic name" />
      ${
        needsToken &&
        html`<input name="token" type="password" aria-label="Admin token"
        placeholder="Admin token" required />`
      }
      <button class="primary" disabled=${saving}>Save</button>
      <button type="button" onClick=${onClose}>Cancel</button>
      ${error && html`<${Problem}>${error.needsToken ? "Renaming needs the admin token." : error.message}<//>`}
    </form>`;
}

// `children` is the heading that shows the name.
export function Renamable({ group, children }) {
  const [editing, setEditing] = useState(null);
  const button = useRef();
  useLayoutEffect(() => void (editing === false && button.current.focus()), [editing]);
  if (editing) return html`<${NameForm} group=${group} onClose=${() => setEditing(false)} />`;
  return html`
    <div class="renamable">
      ${children}
      ${
        source.isLive &&
        html`
        <button ref=${button} class="quiet" aria-label="Rename ${group.name}" title="Rename"
          onClick=${() => setEditing(true)}>
          <${Icon} name="rename" />
        </button>`
      }
    </div>`;
}
