// A control that is moved or drawn anew between its press and its release loses the click. Pages draw when an answer comes,
// so api.js holds every answer back meanwhile.

/** @type {Promise<void> | undefined} */
let press;

/**
 * @param {Event} event
 * @param {string[]} ends
 */
function begin({ target }, ends) {
  if (!(target instanceof Element && target.closest("a, button, summary"))) return;
  const over = new AbortController();
  for (const type of [...ends, "blur"]) addEventListener(type, () => over.abort(), { signal: over.signal });
  // The click comes after the release, and before any timer.
  const mine = new Promise((resolve) => over.signal.addEventListener("abort", () => setTimeout(resolve))).then(() => {
    if (press === mine) press = undefined;
  });
  press = mine;
}

addEventListener("pointerdown", (event) => event.button === 0 && begin(event, ["pointerup", "pointercancel", "contextmenu"]));
addEventListener("keydown", (event) => event.key === " " && begin(event, ["keyup"]));

/** Resolves once nothing is being pressed. */
export async function betweenClicks() {
  while (press) await press;
}
