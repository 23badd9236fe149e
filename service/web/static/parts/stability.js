// How well a family is found again when the players are resampled.
import { decimal, percent } from "app/format.js";
import { html } from "app/html.js";

const VERDICTS = {
  "very stable": ["good", "Other players of your game would show the same family."],
  stable: ["good", "Other players of your game would show much the same family."],
  loose: ["warn", "Its core is there, but its edges move. Expect some of its sessions to change family."],
  unstable: ["bad", "It may be an accident of this sample, so do not design for it yet."],
  unknown: ["muted", "There was no way to test whether other players would show this family."],
};

const stabilityWord = ({ stability_word: word }) => word[0].toUpperCase() + word.slice(1);

export function stabilityMeaning({ stability, stability_word: word }) {
  const overlap = `Among resampled players it is found again with a ${percent(stability)} overlap in sessions. `;
  return (stability === null ? "" : overlap) + VERDICTS[word][1];
}

export const Stability = ({ family }) => html`
  <span class="badge stability ${VERDICTS[family.stability_word][0]}" title=${stabilityMeaning(family)}>
    ${family.stability === null ? "Stability unknown" : `${stabilityWord(family)} ${decimal(family.stability, 2)}`}
  </span>`;
