// Draws the pictures that the server makes of a terminal, and takes keys for it.

import { toast } from "./components.js";
import { h } from "./dom.js";
import { encodeKey, encodePaste } from "./terminal-keys.js";

/**
 * @typedef {{text: string, cells?: number, fore?: string, back?: string, effects?: number}} Run
 * @typedef {{cols: number, rows: number}} Size
 * @typedef {Size & {x: number, y: number, cursor: string, alternate: boolean, applicationArrows: boolean, bracketedPaste: boolean}} State
 * @typedef {{state: State, viewers: number, rows: Record<string, Run[]>, scrolled: Run[][], broken: boolean}} Picture
 * @typedef {{type: (keys: string) => void, resize: (size: Size) => void, leave: () => void}} Listener
 */

const maxScrollback = 1000;
const maxPaste = 1_000_000;
const largest = { cols: 1000, rows: 300 };
const rulerLength = 100;
/** By the codes that set them. Blinking is left out. */
const effectClasses = Object.entries({ bold: 1, faint: 2, italic: 3, underline: 4, concealed: 8, crossed: 9 });
const inverse = 1 << 7;

export class Screen {
  #scrollback = h("div", { class: "screen-scrollback" });
  #rows = h("div", { class: "screen-rows" });
  #ruler = h("div", { class: "screen-ruler", "aria-hidden": true }, "0".repeat(rulerLength));
  // Keys go to a text field at the cursor, so that dead keys and input methods work.
  #field = h("textarea", {
    "aria-label": "Keys for the terminal. Control and ] leaves it.",
    rows: 1, wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off", autocorrect: "off",
  });
  #cursor = h("div", { class: "screen-cursor" }, this.#field);
  element = h("div", { class: "screen", role: "application", "aria-label": "Screen", tabindex: -1 },
    this.#ruler, this.#scrollback, h("div", { class: "screen-live" }, this.#rows, this.#cursor));
  /** @type {State | undefined} */
  #state;
  #listener;
  #wheeled = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    const field = this.#field;
    this.element.addEventListener("keydown", (event) => this.#press(event));
    this.element.addEventListener("click", () => this.#selected() || this.focus());
    this.element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.element.addEventListener("paste", (event) => {
      event.preventDefault();
      const text = event.clipboardData?.getData("text/plain") ?? "";
      if (text.length > maxPaste) toast("Nothing was pasted: that is more than a million characters. Use berth cp.");
      else if (text) this.#type(encodePaste(text, this.#state?.bracketedPaste ?? false));
      this.focus();
    });
    field.addEventListener("input", (event) => /** @type {InputEvent} */ (event).isComposing || this.#flush());
    field.addEventListener("compositionstart", () => field.classList.add("composing"));
    field.addEventListener("compositionend", () => this.#flush());
    new ResizeObserver(() => this.element.clientWidth > 0 && listener.resize(this.size())).observe(this.element);
  }

  focus() {
    this.#field.focus({ preventScroll: true });
  }

  /** @returns {Size} What fits, or the usual size while it is not on show. */
  size() {
    const { width, height } = this.#ruler.getBoundingClientRect();
    if (width === 0) return { cols: 80, rows: 24 };
    const fit = (/** @type {number} */ count, /** @type {number} */ most) => Math.min(Math.max(Math.floor(count), 1), most);
    return { cols: fit((this.element.clientWidth / width) * rulerLength, largest.cols), rows: fit(this.element.clientHeight / height, largest.rows) };
  }

  /** @param {Picture} picture */
  draw({ state, rows, scrolled, broken }) {
    const { element } = this;
    const following = element.scrollHeight - element.scrollTop - element.clientHeight < this.#ruler.offsetHeight;
    if (broken) this.#scrollback.replaceChildren();
    this.#scrollback.append(...scrolled.map(rowOf));
    while (this.#scrollback.childElementCount > maxScrollback) this.#scrollback.firstChild?.remove();
    this.#scrollback.hidden = state.alternate;

    while (this.#rows.childElementCount > state.rows) this.#rows.lastChild?.remove();
    while (this.#rows.childElementCount < state.rows) this.#rows.append(rowOf([]));
    for (const [y, runs] of Object.entries(rows)) this.#rows.children[Number(y)]?.replaceWith(rowOf(runs));

    this.#state = state;
    this.#cursor.dataset.shape = state.cursor;
    this.#cursor.style.setProperty("--x", String(state.x));
    this.#cursor.style.setProperty("--y", String(state.y));
    if (following) element.scrollTop = element.scrollHeight;
  }

  /** @param {string} keys */
  #type(keys) {
    this.element.scrollTop = this.element.scrollHeight;
    this.#listener.type(keys);
  }

  #flush() {
    const text = this.#field.value;
    this.#field.value = "";
    this.#field.classList.remove("composing");
    if (text) this.#type(text.replaceAll("\n", "\r"));
  }

  #selected() {
    return document.activeElement !== this.#field && getSelection()?.isCollapsed === false;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { ctrlKey, shiftKey } = event;
    const key = event.key.toLowerCase();
    const copies = ctrlKey && (key === "c" || key === "insert") && this.#selected();
    const pastes = shiftKey && (ctrlKey ? key === "v" : key === "insert");
    // Safari ends a composition before the key that ended it, which only this code then tells.
    const composes = event.isComposing || event.keyCode === 229;
    if (composes || pastes || event.metaKey || ["control", "shift", "alt"].includes(key)) return;
    if (copies) {
      document.execCommand("copy"); // unlike the clipboard's own interface, it needs no HTTPS
      this.focus();
    } else if (ctrlKey && !event.altKey && (key === "]" || event.code === "BracketRight")) {
      this.#listener.leave();
    } else if (shiftKey && (key === "pageup" || key === "pagedown") && !this.#state?.alternate) {
      this.element.scrollBy(0, this.element.clientHeight * (key === "pageup" ? -0.9 : 0.9));
    } else {
      this.focus();
      const keys = encodeKey(event, this.#state?.applicationArrows ?? false);
      if (keys === undefined) return;
      this.#type(keys);
    }
    event.preventDefault();
  }

  /**
   * The alternate screen has no scrollback, so there the wheel is the arrow keys.
   * @param {WheelEvent} event
   */
  #wheel(event) {
    if (!this.#state?.alternate || event.ctrlKey) return;
    event.preventDefault();
    this.#wheeled += event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY / this.#ruler.offsetHeight : event.deltaY;
    const lines = Math.trunc(this.#wheeled);
    this.#wheeled -= lines;
    const arrow = encodeKey(new KeyboardEvent("keydown", { key: lines < 0 ? "ArrowUp" : "ArrowDown" }), this.#state.applicationArrows);
    if (arrow && lines !== 0) this.#type(arrow.repeat(Math.abs(lines)));
  }
}

/** @param {Run[]} runs */
function rowOf(runs) {
  // Without the break, an empty row would be missing from a copy.
  return h("div", {}, runs.length > 0 ? runs.map(nodeOf) : h("br"));
}

/** @param {Run} run */
function nodeOf({ text, cells, fore, back, effects = 0 }) {
  if (!cells && !fore && !back && !effects) return text;
  const span = h("span", {}, text);
  if (cells) span.classList.add(cells === 2 ? "wide" : "narrow");
  for (const [name, code] of effectClasses) if (effects & (1 << code)) span.classList.add(name);
  const [ink, paper] = [fore && colourOf(fore), back && colourOf(back)];
  span.style.color = (effects & inverse ? (paper ?? "var(--screen-paper)") : ink) ?? "";
  span.style.backgroundColor = (effects & inverse ? (ink ?? "var(--screen-ink)") : paper) ?? "";
  return span;
}

/**
 * The palette is sixteen named colours, a cube of six levels, and a ramp of greys.
 * @param {string} name
 */
function colourOf(name) {
  if (name.startsWith("#")) return name;
  const number = Number(name);
  if (number < 16) return `var(--ansi-${number})`;
  const level = (/** @type {number} */ place) => [0, 95, 135, 175, 215, 255][Math.floor((number - 16) / place) % 6];
  return `rgb(${[36, 6, 1].map((place) => (number < 232 ? level(place) : 8 + 10 * (number - 232))).join(" ")})`;
}
