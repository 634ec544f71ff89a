// A box's commands, newest first. Each one's output is fetched when it is opened.
import { call, decodeText } from "./api.js";
import { badge, empty, problem } from "./components.js";
import { fill, h, update } from "./dom.js";
import { commandOf, outcomeOf, shorten } from "./events.js";
import { bytes, duration, time, visible } from "./format.js";
import { browse } from "./log.js";

/** The end of an output is shown, since a browser is slow to lay out all that is captured. */
const maxShown = 100_000;
const escapeSequences = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))/g;

/** @type {import("./box.js").Panel} */
export async function commandsPanel({ id }, signal) {
  const list = h("div", { class: "commands" });
  /** @type {Map<string, ReturnType<typeof commandRow>>} */
  let rows = new Map();

  /** @param {API.Event[]} events */
  function show(events) {
    // A command's end comes after its request, so a list that has the one has the other, if there is one.
    const ends = new Map(events.filter((event) => event.type === "exec.finished").map((event) => [event.subject, /** @type {API.Exec} */ (event.data)]));
    const requests = events.filter((event) => event.type === "exec.requested");
    rows = new Map(requests.map((request) => [request.subject, rows.get(request.subject) ?? commandRow(request, signal)]));
    rows.forEach((row, subject) => row.draw(ends.get(subject)));
    const none = events.length === 0 && empty("No commands", "Run one with `berth exec`.", "terminal");
    update(list, [...rows.values()].map((row) => row.element), none);
  }

  const follows = (/** @type {API.Event} */ event) => event.box === id && event.type.startsWith("exec.");
  return h("div", {}, list, await browse({ filter: { box: id, type: "exec" }, size: 60, follows }, show, signal));
}

/**
 * @param {API.Event} request
 * @param {AbortSignal} signal
 */
function commandRow(request, signal) {
  const line = commandOf(request);
  const [summary, body] = [h("summary"), h("div", { class: "stack" })];
  const element = h("details", { "data-key": request.subject, "data-row": true, ontoggle: load }, summary, body);
  let ended = false;

  async function load() {
    if (!element.open) return;
    const asked = ended;
    const content = await call("exec.get", { exec: request.subject.slice("exec/".length) }, signal).then((exec) => outputOf(exec, line), problem);
    if (asked === ended) fill(body, content);
  }

  /** @param {API.Exec} [end] */
  function draw(end) {
    if (ended) return;
    ended = end !== undefined;
    update(summary,
      line ? h("code", {}, shorten(line)) : h("span", { class: "muted" }, "Withheld or erased"),
      h("span", { class: "muted small optional" }, request.actor),
      h("span", { class: "muted small optional" }, end?.startedAt && end.endedAt && duration(Date.parse(end.endedAt) - Date.parse(end.startedAt))),
      h("span", { class: "muted small optional" }, time(request.time)),
      h("span", { class: "outcome" }, end ? badge(...outcomeOf(end)) : badge("running", "busy")));
    if (ended) load();
  }
  return { element, draw };
}

/**
 * @param {API.Exec} exec
 * @param {string} [line]
 * @returns {import("./dom.js").Child}
 */
function outputOf(exec, line = "") {
  const silent = exec.stdout.size + exec.stderr.size === 0;
  return [
    (line.length > 48 || line.includes("\n")) && block("Command", line),
    exec.error && h("p", { class: "notice bad" }, `${exec.error.message}; ${exec.error.remedy}`),
    stream("Output", exec.stdout),
    stream("Errors", exec.stderr),
    silent && h("p", { class: "muted" }, exec.state === "finished" ? "It wrote nothing." : "Its output appears here when it ends."),
  ];
}

/**
 * @param {string} title
 * @param {API.Output} output
 */
function stream(title, { size, data, erased, truncated }) {
  if (size === 0) return false;
  if (!data) return h("p", { class: "muted" }, `${title}: ${bytes(size)}, ${erased ? "erased" : "which you may not read"}.`);
  const text = decodeText(data).replace(escapeSequences, "").replace(/\r\n?/g, "\n");
  const notes = [bytes(size), truncated && "only the first MiB was captured", text.length > maxShown && "the start is left out here; berth logs has it"];
  return block(`${title} · ${notes.filter(Boolean).join(" · ")}`, visible(text.slice(-maxShown)));
}

/**
 * @param {string} title
 * @param {string} text
 */
function block(title, text) {
  return h("div", { class: "field" }, h("span", {}, title), h("pre", { class: "output", tabindex: 0 }, text));
}
