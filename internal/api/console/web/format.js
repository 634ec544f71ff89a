// Numbers, times and command lines as people read them.
import { h } from "./dom.js";

const numbers = new Intl.NumberFormat();
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export const number = (value) => numbers.format(value);

/**
 * @param {number} value
 * @param {string} one
 * @param {string} [many]
 */
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${number(Math.round((size / 1024 ** power) * 10) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_500) return `${ms < 10_000 ? number(Math.round(ms / 100) / 10) : Math.round(ms / 1000)} s`;
  if (ms < 3_570_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} days`;
}

/** @param {string | number} when */
export const moment = (when) => moments.format(new Date(when));

/** @param {string} when */
function fromNow(when) {
  const ahead = Date.parse(when) - Date.now();
  const span = duration(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead >= 1000 ? `in ${span}` : ahead > -5000 ? "just now" : `${span} ago`;
}

/**
 * A time as its distance from now, which stays current.
 * @param {string} when
 */
export function time(when) {
  return h("time", { datetime: when, title: moment(when), class: "relative" }, fromNow(when));
}

/**
 * A date and time in the viewer's zone.
 * @param {string} when
 */
export function timestamp(when) {
  return h("time", { datetime: when, title: when }, moment(when));
}

export function refreshTimes() {
  for (const element of document.querySelectorAll("time.relative")) {
    const text = fromNow(element.getAttribute("datetime") ?? "");
    if (text !== element.textContent) element.textContent = text;
  }
}

/**
 * Words as a POSIX shell would need them.
 * @param {string[]} words
 */
export function commandLine(words) {
  return words.map((word) => {
    if (/^[\w@%+=:,./-]+$/.test(word)) return word;
    return word.includes("'") && !/["$`\\!]/.test(word) ? `"${word}"` : `'${word.replaceAll("'", `'\\''`)}'`;
  }).join(" ");
}

/**
 * Shows the characters that would hide or reorder the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
