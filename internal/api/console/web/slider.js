// Picks the time at which the fleet is shown.
import { button, momentField } from "./components.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";

const steps = 500;
const hour = 3_600_000;
const spans = { "All history": Infinity, "Last week": 168 * hour, "Last day": 24 * hour, "Last hour": hour };

/**
 * @param {number} origin When the history begins.
 * @param {number | undefined} at Undefined for now.
 * @param {(at?: number) => void} picked
 */
export function timeSlider(origin, at, picked) {
  // The scale stands still while the past is shown, so that a place on it keeps its meaning.
  let end = Date.now();
  const start = () => Math.max(origin, end - Number(span.value));
  const span = h("select", { "aria-label": "Range of the slider", onchange: draw }, Object.entries(spans).map(([title, ms]) => h("option", { value: ms }, title)));
  const range = h("input", { type: "range", min: 0, max: steps, "aria-label": "Time", oninput: slide });
  const exact = momentField("Go to a time", { "aria-label": "Exact time", onchange: type });
  const now = button("Now", () => pick(undefined));

  function slide() {
    if (at === undefined) end = Date.now();
    pick(range.valueAsNumber === steps ? undefined : Math.round(start() + ((end - start()) * range.valueAsNumber) / steps));
  }

  function type() {
    end = Date.now();
    if (exact.input.value && exact.input.validity.valid) pick(Date.parse(exact.input.value));
  }

  /** @param {number | undefined} time */
  function pick(time) {
    at = time;
    draw();
    picked(at);
  }

  function draw() {
    range.valueAsNumber = at === undefined ? steps : Math.round((steps * (at - start())) / Math.max(1, end - start()));
    range.ariaValueText = at === undefined ? "Now" : moment(at);
    range.style.setProperty("--filled", `${(100 * range.valueAsNumber) / steps}%`);
    if (document.activeElement !== exact.input) exact.set(at);
    now.ariaPressed = String(at === undefined);
  }

  draw();
  return h("div", { class: "slider", role: "group", "aria-label": "Show the fleet at a past time" }, icon("clock"), span, range, exact.element, now);
}
