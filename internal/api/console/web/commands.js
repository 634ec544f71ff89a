// A box's commands, newest first. Each one's output is fetched when it is opened.
import { call } from "./api.js";
import { badge, empty, problem } from "./components.js";
import { fill, h, update } from "./dom.js";
import { commandOf, outcomeOf, shorten } from "./events.js";
import { duration, time } from "./format.js";
import { browse } from "./log.js";
import { block, outputOf } from "./output.js";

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
    const content = await call("exec.get", { exec: request.subject.slice("exec/".length) }, signal).then((exec) => detailsOf(exec, line), problem);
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
function detailsOf(exec, line = "") {
  return [
    (line.length > 48 || line.includes("\n")) && block("Command", line),
    exec.error && h("p", { class: "notice bad" }, `${exec.error.message}; ${exec.error.remedy}`),
    ...outputOf(exec),
  ];
}
