// Shortcuts. None fires in a field, a dialog or a terminal, and all can be turned off.
import { dialog } from "./components.js";
import { h } from "./dom.js";
import { homeOf, mySections } from "./router.js";
import { switchTheme } from "./theme.js";

const offKey = "berth.shortcutsOff";

/** @returns {{keys: string, does: string, run: () => void}[]} */
function shortcuts() {
  return [
    ...mySections().map((section) => ({ keys: `g ${section.key}`, does: `Go to ${section.title}`, run: () => location.assign(homeOf(section)) })),
    { keys: "/", does: "Filter or search", run: () => focusIn(document.querySelector("main"), "input[type=search]") },
    { keys: "j", does: "Next row", run: () => step(1) },
    { keys: "k", does: "Previous row", run: () => step(-1) },
    { keys: "t", does: "Switch between light and dark", run: switchTheme },
    { keys: "?", does: "Show these shortcuts", run: showShortcuts },
  ];
}

/**
 * @param {Element | null | undefined} parent
 * @param {string} selector
 */
function focusIn(parent, selector) {
  const element = parent?.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
}

/** @param {number} by */
function step(by) {
  const target = "a, button, summary";
  const rows = [...document.querySelectorAll("main [data-row]")].filter((row) => row.querySelector(target));
  focusIn(rows[rows.findIndex((row) => row.contains(document.activeElement)) + by], target);
}

export function showShortcuts() {
  const toggle = () => (localStorage.getItem(offKey) ? localStorage.removeItem(offKey) : localStorage.setItem(offKey, "true"));
  dialog("Keyboard shortcuts", [
    h("dl", { class: "shortcuts" }, shortcuts().map(({ keys, does }) => [h("dt", {}, does), h("dd", {}, keys.split(" ").map((key) => h("kbd", {}, key)))])),
    h("label", { class: "check" }, h("input", { type: "checkbox", checked: !localStorage.getItem(offKey), onchange: toggle }), "Use shortcuts"),
  ]);
}

/** @param {AbortSignal} signal */
export function listenForShortcuts(signal) {
  let previous = "";
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.closest("input:not([type=range], [type=checkbox]), textarea, select, dialog, [role=application]");
    if (typing || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || localStorage.getItem(offKey)) return;
    const shortcut = shortcuts().find(({ keys }) => keys === `${previous} ${event.key}` || keys === event.key);
    previous = event.key;
    if (!shortcut) return;
    event.preventDefault();
    shortcut.run();
  }, { signal });
}
