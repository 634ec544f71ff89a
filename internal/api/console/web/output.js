// Blocks of text that came from a box or a user: a command's output, and JSON.
import { decodeText } from "./api.js";
import { h } from "./dom.js";
import { bytes, visible } from "./format.js";

/** The end of an output is shown, since a browser is slow to lay out all that is captured. */
const maxShown = 100_000;
const escapeSequences = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))/g;

/**
 * @param {string} title
 * @param {string} text
 * @param {(string | false | undefined)[]} notes
 */
export function block(title, text, ...notes) {
  return h("div", { class: "field" },
    h("h3", {}, [title, ...notes].filter(Boolean).join(" · ")),
    h("pre", { class: "output", tabindex: 0, role: "group", "aria-label": title, "data-key": title }, visible(text)));
}

/**
 * Nothing for an empty object.
 * @param {string} title
 * @param {unknown} value
 */
export function jsonBlock(title, value) {
  const text = JSON.stringify(value ?? {}, null, 2);
  return text !== "{}" && block(title, text);
}

/** @param {API.Exec} exec */
export function outputOf({ state, stdout, stderr }) {
  if (stdout.size + stderr.size > 0) return [stream("Output", stdout), stream("Errors", stderr)];
  return [h("p", { class: "muted" }, state === "finished" ? "It wrote nothing." : "Its output appears here when it ends.")];
}

/**
 * @param {string} title
 * @param {API.Output} output
 */
function stream(title, { size, data, erased, truncated }) {
  if (size === 0) return undefined;
  if (!data) return h("p", { class: "muted" }, `${title}: ${bytes(size)}, ${erased ? "erased" : "which you may not read"}.`);
  const text = decodeText(data).replace(escapeSequences, "").replace(/\r\n?/g, "\n");
  return block(title, text.slice(-maxShown), bytes(size),
    truncated && "only the first MiB was captured", text.length > maxShown && "the start is left out here; berth logs has it");
}
