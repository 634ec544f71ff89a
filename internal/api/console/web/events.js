// Events as people read them.
import { call, me } from "./api.js";
import { boxLink, button, dialog, facts } from "./components.js";
import { h, href } from "./dom.js";
import { bytes, commandLine, number, time, timestamp, visible } from "./format.js";
import { jsonBlock } from "./output.js";

/** @import { Tone } from "./components.js" */

const maxGist = 240;
const maxNames = 50_000;

/** Fields that only berth itself has a use for. An event's details have them. */
const bookkeeping = new Set(["installation", "node", "worker", "fence", "hash", "boot", "leaseMs", "startedAt", "endedAt", "fingerprint", "deadline", "expiresAt", "setup", "keepMs", "notes", "joined", "labels"]);

/** @type {Record<string, [string, Tone] | undefined>} */
const titles = {
  "box.boot_requested": ["Boot requested", "busy"],
  "box.booted": ["Booted", "good"],
  "box.attached": ["Attached", "busy"],
  "box.detached": ["Detached", "neutral"],
  "box.paused": ["Paused", "warn"],
  "box.resumed": ["Resumed", "good"],
  "box.slept": ["Went to sleep", "rest"],
  "box.remove_requested": ["Removal requested", "neutral"],
  "box.gone": ["Gone", "bad"],
  "exec.requested": ["Ran", "busy"],
  "egress.rule_set": ["Network rule set", "neutral"],
};

/** @type {Map<string, string>} Boxes' names by their ids. */
const names = new Map();

/** @param {{id: string, name: string}[]} boxes */
export function rememberNames(boxes) {
  if (names.size > maxNames) names.clear();
  for (const { id, name } of boxes) names.set(id, name);
}

/**
 * @param {API.Event[]} events
 * @param {AbortSignal} signal
 */
export async function learnNames(events, signal) {
  if (me.role === "publisher") return;
  const unknown = new Set(events.flatMap(({ box }) => (box && !names.has(box) ? [box] : [])));
  // An id serves where the name cannot be had.
  await Promise.allSettled([...unknown].map(async (box) => rememberNames([await call("box.get", { box }, signal)])));
}

/** @param {API.Event} event */
export function boxOf({ box }) {
  return box && (me.role === "publisher" ? h("span", { class: "mono" }, box) : boxLink(box, names.get(box)));
}

/**
 * Whether an event only records how berth got something done.
 * @param {API.Event} event
 */
export const isChore = (event) => /^(action|cleanup)\//.test(event.subject);

/**
 * How a command ended.
 * @param {Pick<API.Exec, "exitCode" | "signal" | "timedOut" | "outOfMemory" | "outOfCpuTime" | "error">} end
 * @returns {[string, Tone]}
 */
export function outcomeOf(end) {
  const cause = (end.timedOut && "timed out") || (end.outOfMemory && "out of memory") || (end.outOfCpuTime && "out of CPU time") || end.error?.code.replaceAll("_", " ");
  if (cause) return [cause, "bad"];
  return end.signal ? [`signal ${end.signal}`, "warn"] : [`exit ${end.exitCode}`, end.exitCode === 0 ? "good" : "bad"];
}

/**
 * Undefined if the viewer may not read it, or it has been erased.
 * @param {API.Event} event An exec.requested.
 */
export function commandOf(event) {
  const line = /** @type {{args: string[]} | undefined} */ (event.unsealed?.command);
  return line && visible(commandLine(line.args));
}

/**
 * The title, tone and gist of an event. All but a few types go by the shape of their data, which also serves newer ones.
 * @param {API.Event} event
 * @returns {{title: string, tone: Tone, gist: string}}
 */
export function tell(event) {
  if (event.subject.startsWith("published/")) return { title: event.type, tone: "rest", gist: gistOf(event) };
  const words = event.type.replace(/^box\./, "").replace(/[._]/g, " ");
  const [title, tone] = titles[event.type] ?? [words.charAt(0).toUpperCase() + words.slice(1), event.type.endsWith("failed") ? "bad" : "neutral"];
  if (event.type === "exec.requested") return { title, tone, gist: shorten(commandOf(event) ?? "") };
  if (event.type === "exec.finished") {
    const [gist, tone] = outcomeOf(/** @type {API.Exec} */ (event.data));
    return { title: "Finished", tone, gist };
  }
  if (event.type === "egress.decided") {
    const { decisions } = /** @type {{decisions: API.EgressEntry[]}} */ (event.data);
    const denied = decisions.filter((decision) => !decision.allowed);
    const gist = shorten(visible([...new Set((denied.length ? denied : decisions).map((decision) => decision.host))].join(", ")));
    return denied.length ? { title: "Was denied", tone: "bad", gist } : { title: "Reached", tone: "neutral", gist };
  }
  return { title, tone, gist: gistOf(event) };
}

/** @param {API.Event} event */
function gistOf({ data, unsealed, subject }) {
  if (typeof data !== "object" || Array.isArray(data)) return shorten(visible(valueOf(data)));
  const fields = Object.entries({ ...data, ...unsealed }).filter(([name]) => subject.startsWith("published/") || !bookkeeping.has(name));
  return shorten(visible(fields.map(([name, value]) => `${name}=${valueOf(value)}`).join(" ")));
}

/** @param {any} value */
function valueOf(value) {
  if (typeof value === "string") return value;
  if (Array.isArray(value) && value.every((item) => typeof item === "string")) return value.join(",");
  if (typeof value?.code === "string" && typeof value.message === "string") return value.message;
  if (typeof value?.size === "number") return value.key ? "(sealed)" : bytes(value.size);
  return JSON.stringify(value) ?? "";
}

/** @param {string} text */
export const shorten = (text) => (text.length > maxGist ? `${text.slice(0, maxGist)}…` : text);

/**
 * A button that opens an event's details.
 * @param {number} position
 * @param {string} [label]
 */
export function eventButton(position, label = `#${position}`) {
  return h("span", { class: "cite", "data-key": position }, button(label, () => showEvent(position), { kind: "quiet" }));
}

/** @param {number} position */
async function showEvent(position) {
  const { events: [event] } = await call("event.list", { after: position - 1, limit: 1 });
  if (event?.position !== position) return void dialog(`Event ${position}`, h("p", {}, "Your role does not let you read this event."));
  dialog(event.type, [
    facts([
      ["Position", number(event.position)],
      ["Time", [timestamp(event.time), h("span", { class: "muted" }, " · ", time(event.time))]],
      ["Actor", h("a", { href: href(["audit"], { actor: event.actor }) }, event.actor)],
      ["Box", boxOf(event)],
      ["Subject", h("a", { class: "mono", href: href(["audit"], { subject: event.subject }) }, event.subject)],
      ["Caused by", event.cause && eventButton(event.cause)],
      ["Id", h("code", {}, event.id)],
    ]),
    jsonBlock("Sealed content", event.unsealed),
    jsonBlock("Data", event.data),
  ]);
}

/**
 * Events down a line, newest first.
 * @param {API.Event[]} events
 * @param {{withBox?: boolean}} [options] With the box, an entry is brief.
 */
export function timeline(events, { withBox } = {}) {
  return h("ol", { class: `timeline ${withBox ? "brief" : ""}` }, events.map((event) => {
    const { title, tone, gist } = tell(event);
    return h("li", { class: tone, "data-key": event.position, "data-row": !withBox },
      h("p", { class: "what" }, withBox && boxOf(event), eventButton(event.position, title)),
      h("p", { class: "gist" }, gist),
      h("p", { class: "when" }, !withBox && event.actor !== "berth" && `${event.actor} · `, time(event.time)));
  }));
}
