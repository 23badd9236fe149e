// The choice between seeing a view by family and by strategy.
import { useState } from "preact/hooks";
import { useOverview } from "app/overview.js";
import { html } from "app/html.js";

// Gives the chosen one of the overview's `levels`, and the control, which is absent if there is no choice.
export function useLevel() {
  const { levels } = useOverview();
  const [noun, setNoun] = useState(null);
  const level = levels.find((each) => each.noun === noun) ?? levels[0];
  const control =
    levels.length > 1 &&
    html`
      <div class="switch" role="group" aria-label="Detail">
        ${levels.map(
          (each) =>
            html`<button aria-pressed=${each === level} onClick=${() => setNoun(each.noun)}>By ${each.noun}</button>`,
        )}
      </div>`;
  return [level, control];
}
