// The parts that pages are made of. Their looks are in components.css.
import { Failure } from "./api.js";
import { h, href } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "busy" | "warn" | "bad" | "rest" | "neutral"} Tone */

/**
 * The top of a page. The router takes the tab's title from its heading.
 * @param {Child} title
 * @param {{parent?: Child, beside?: Child, summary?: Child, actions?: Child}} [parts]
 */
export function pageHeader(title, { parent, beside, summary, actions } = {}) {
  return h("header", { class: "page-header" },
    h("div", {},
      parent && h("p", { class: "crumb" }, parent),
      h("div", { class: "row" }, h("h1", {}, title), beside),
      summary && h("p", { class: "muted" }, summary)),
    actions && h("div", { class: "row" }, actions));
}

/**
 * A titled surface. Content other than a table or an empty state goes in an element of the class "padded".
 * @param {string} title
 * @param {Child} content
 * @param {Child} [tools]
 */
export function card(title, content, tools) {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), tools && h("div", { class: "row" }, tools)), content);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export function badge(text, tone = "neutral") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * While its action is under way a button takes no other click. A failure is reported.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{kind?: "primary" | "danger" | "quiet", icon?: IconName, iconOnly?: boolean}} [options]
 */
export function button(label, action, { kind, icon: name, iconOnly } = {}) {
  const attributes = { type: "button", class: `button ${kind ?? ""}`, ...(iconOnly && { "aria-label": label, title: label, "data-key": label }) };
  const element = h("button", attributes, name && icon(name), !iconOnly && label);
  element.addEventListener("click", async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true"; // a disabled button would lose the focus
    try {
      await action();
    } catch (error) {
      report(error);
    }
    element.ariaDisabled = null;
  });
  return element;
}

/**
 * @template Row
 * @typedef {{title: string, cell: (row: Row) => Child, class?: string}} Column The class may be "number", "wide", "clipped" or "optional", which narrow windows leave out.
 */

/**
 * The keys j and k move between rows, to the first link or button of each.
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} [key] Lets the focus stay on a row when the table is made anew.
 */
export function table(label, columns, rows, key) {
  return h("div", { class: "table" },
    h("table", { "aria-label": label },
      h("thead", {}, h("tr", {}, columns.map((column) => h("th", { scope: "col", class: column.class }, column.title)))),
      h("tbody", {}, rows.map((row) =>
        h("tr", { "data-row": true, "data-key": key?.(row) }, columns.map((column) => h("td", { class: column.class }, column.cell(row))))))));
}

/**
 * Names and values. Those without a value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.map(([name, value]) => (value || value === 0) && [h("dt", {}, name), h("dd", {}, value)]));
}

/**
 * @param {string} title
 * @param {string} [hint] What is between backticks is shown as code.
 * @param {IconName} [name]
 */
export function empty(title, hint, name = "box") {
  return h("div", { class: "empty" }, icon(name), h("p", { class: "strong" }, title), hint && h("p", { class: "muted" }, prose(hint)));
}

/**
 * Shows what is between backticks as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

/**
 * What went wrong, and what to do.
 * @param {unknown} error
 */
export function problem(error) {
  const { message, remedy } = error instanceof Failure ? error : { message: String(error), remedy: "reload the page" };
  return h("div", { class: "notice bad", role: "alert" }, h("p", { class: "strong" }, sentence(message)), remedy && h("p", {}, prose(sentence(remedy))));
}

/**
 * A command, with a button that copies it.
 * @param {string} text
 */
export function copyable(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied"));
  return h("span", { class: "copyable" }, h("code", {}, text), button(`Copy ${text}`, copy, { kind: "quiet", icon: "copy", iconOnly: true }));
}

/**
 * A field for a date and time in the viewer's zone. Unlike the browser's own, it has a placeholder.
 * @param {string} placeholder
 * @param {import("./dom.js").Attributes} attributes
 */
export function momentField(placeholder, attributes) {
  const input = h("input", { type: "datetime-local", step: 1, max: "9999-12-31T23:59", onblur: mark, ...attributes });
  function mark() {
    input.classList.toggle("blank", !input.value && !input.validity.badInput);
  }
  /** @param {string | number} [when] */
  function set(when = NaN) {
    const date = new Date(when);
    input.value = date.getTime() ? new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19) : "";
    mark();
  }
  return { element: h("span", { class: "moment", "data-placeholder": placeholder }, input), input, set };
}

/**
 * @param {string} id
 * @param {string} [name]
 */
export function boxLink(id, name) {
  return h("a", { href: href(["boxes", id]), class: name ? undefined : "mono" }, name || id);
}

/**
 * Opens a modal dialog. Escape closes it, and so does leaving the page.
 * @param {string} title
 * @param {Child} content
 * @param {Child} [actions]
 */
export function dialog(title, content, actions) {
  const element = h("dialog", { "aria-label": title, closedby: "any" });
  element.addEventListener("close", () => element.remove());
  element.append(
    h("header", {}, h("h2", {}, title), button("Close", () => element.close(), { kind: "quiet", icon: "close", iconOnly: true })),
    h("div", { class: "stack" }, content),
    actions ? h("footer", { class: "row" }, actions) : "");
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Asks before something is done. The focus starts on the way out.
 * @param {string} title
 * @param {Child} content
 * @param {string} verb
 * @param {"primary" | "danger"} [kind]
 * @returns {Promise<boolean>}
 */
export function confirm(title, content, verb, kind = "danger") {
  const back = button("Go back", () => element.close());
  const element = dialog(title, content, [back, button(verb, () => element.close("yes"), { kind })]);
  back.focus();
  return new Promise((resolve) => element.addEventListener("close", () => resolve(element.returnValue === "yes")));
}

/** Holds the latest toast. The shell puts it on the page. */
export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/** @param {string} text */
export function toast(text) {
  const element = h("div", { class: "toast" }, text);
  toasts.replaceChildren(element);
  setTimeout(() => element.remove(), 4000);
}

/**
 * Shows a failure until it is dismissed. A request that was given up is none.
 * @param {unknown} error
 */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  if (!(error instanceof Failure)) reportError(error);
  const dismiss = button("Dismiss", () => toasts.replaceChildren(), { kind: "quiet", icon: "close", iconOnly: true });
  toasts.replaceChildren(h("div", { class: "toast failure" }, problem(error), dismiss));
}
