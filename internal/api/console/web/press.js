// A link or button that is drawn anew between the press and the release of the pointer loses its click.

/** @type {Promise<unknown>} */
let press = Promise.resolve();

addEventListener("pointerdown", (event) => {
  if (event.button !== 0 || !(event.target instanceof Element && event.target.closest("a, button"))) return;
  const over = new AbortController();
  for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => over.abort(), { signal: over.signal });
  // The click comes after the release, and before any timer.
  press = new Promise((resolve) => over.signal.addEventListener("abort", () => setTimeout(resolve)));
});

/**
 * Passes an answer on once nothing is being pressed, so that it is safe to draw.
 * @template Answer
 * @param {Answer} answer
 */
export const betweenClicks = (answer) => press.then(() => answer);
