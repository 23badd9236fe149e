// What the game's developers should mend in the events that were accepted.
import { plural } from "app/format.js";
import { html } from "app/html.js";
import { source } from "app/source.js";

const since = source.isLive ? "Since the service started" : "In these files";

const Flood = ({ counts }) =>
  counts?.overflow > 0 &&
  html`
    <p class="notice" role="note">
      <strong>Action names seem to hold ids</strong>, as in <code>open_chest_81723</code>. ${since},${" "}
      ${plural(counts.overflow, "action")} had a name beyond the first 10,000. Nothing is lost, but such names cost space
      and speed, and teach no strategy. Find them in a player's sessions, and give them one name with the setting${" "}
      <code>intake.mapping.rename</code>: <code>{ "open_chest_*" = "open_chest" }</code>.
    </p>`;

const Trimmed = ({ counts }) =>
  counts?.trimmed > 0 &&
  html`
    <p class="notice" role="note">
      <strong>Some events lost a dimension, a measure or an amount.</strong> ${since},${" "}
      ${plural(counts.trimmed, "event")} had one that was unreadable, or past the limit of 32 names or 256 bytes. The rest
      of each was kept. To see the causes, run <code>playstyle ingest --dry-run</code> on some of the events. Then mend
      the game or the mapping.
    </p>`;

export const Notices = ({ counts }) => html`<${Flood} counts=${counts} /><${Trimmed} counts=${counts} />`;
