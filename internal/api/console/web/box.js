// One box: why it is as it is, what it is, and what has happened in it.
import { call, mayAct } from "./api.js";
import { boxTones, hasEnded, labelsOf, stateBadge } from "./boxes.js";
import { commandsPanel } from "./commands.js";
import { button, card, confirm, copyable, empty, facts, pageHeader, problem, prose, table, toast } from "./components.js";
import { fill, h, href, update } from "./dom.js";
import { eventButton, isChore, rememberNames, timeline } from "./events.js";
import { live } from "./feed.js";
import { bytes, count, duration, number, time, timestamp, visible } from "./format.js";
import { browse } from "./log.js";
import { terminalPanel } from "./terminal.js";

/** @typedef {(box: API.Box, signal: AbortSignal) => HTMLElement | Promise<HTMLElement>} Panel */

/** A time in a reason, such as "in 5m 3s (2030-01-31T09:30:00Z)". The page shows one that stays current in its place. */
const spokenTime = /\b(?:in )?(?:\d+[a-z]{1,2} )+(?:ago )?\((\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\dZ)\)/;

/** @type {import("./routes.js").Page} */
export async function boxPage(parameters, signal) {
  // By its id from here on, as a name can move to another box.
  let box = await call("box.get", { box: parameters.box ?? "" }, signal);
  const { id } = box;
  const [header, why, about, holders] = [h("div"), h("div"), h("div", { class: "padded" }), h("div")];
  const [tabs] = await Promise.all([
    tabbed(() => box, parameters.tab, signal),
    live(signal, (event) => event.box === id, async () => {
      const [current, { reasons }] = await Promise.all([call("box.get", { box: id }, signal), call("box.why", { box: id }, signal)]);
      box = current;
      rememberNames([box]);
      update(header, pageHeader(box.name || id, { parent: h("a", { href: href([]) }, "Fleet"), beside: stateBadge(box), actions: mayAct() && actionsOn(box) }));
      update(why, card(`Why it ${hasEnded(box) ? "has ended" : `is ${box.state}`}`, reasonList(box, reasons)));
      update(about, factsOf(box));
      update(holders, attachmentList(box));
    }),
  ]);
  return h("div", { class: "page" },
    header,
    why,
    h("div", { class: "columns" }, tabs, h("div", { class: "stack" }, card("Facts", about), card("Attachments", holders))));
}

/**
 * @param {() => API.Box} current
 * @param {string | undefined} first
 * @param {AbortSignal} signal
 */
async function tabbed(current, first, signal) {
  /** @type {Map<string, Panel>} */
  const panels = new Map([["timeline", timelinePanel], ["commands", commandsPanel], ["denials", denialsPanel], ["terminal", terminalPanel]]);
  const address = (/** @type {string} */ tab) => href(["boxes", current().id], { tab });
  const [bar, panel] = [h("nav", { class: "tabs", "aria-label": "Box" }), h("div")];
  let leave = new AbortController();

  /** @param {string} tab */
  async function show(tab) {
    leave.abort();
    leave = new AbortController();
    const stay = AbortSignal.any([signal, leave.signal]);
    update(bar, [...panels.keys()].map((name) =>
      h("a", { href: address(name), "aria-current": name === tab ? "page" : null, onclick: (event) => choose(event, name) }, name[0].toUpperCase() + name.slice(1))));
    const content = await Promise.resolve(panels.get(tab)?.(current(), stay)).catch((error) => h("div", { class: "padded" }, problem(error)));
    if (!stay.aborted) fill(panel, content);
  }

  /**
   * @param {MouseEvent} event
   * @param {string} tab
   */
  function choose(event, tab) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(null, "", address(tab));
    show(tab);
  }

  await show(first && panels.has(first) ? first : "timeline");
  return h("section", { class: "card tabbed" }, bar, panel);
}

/** @param {API.Box} box */
function actionsOn(box) {
  const running = box.state === "running";
  const power = button(running ? "Pause" : "Resume", toggle, { icon: running ? "pause" : "play" });
  // The button on the page outlasts its label, so that it keeps the focus.
  async function toggle() {
    const { state } = await call(power.textContent === "Pause" ? "box.pause" : "box.resume", { box: box.id });
    toast(`The box is ${state}`);
  }
  const removal = button("Remove", () => remove(box.id), { kind: "danger", icon: "trash" });
  removal.dataset.key = "remove";
  return [["running", "paused", "asleep"].includes(box.state) && power, !hasEnded(box) && box.state !== "removing" && removal];
}

/** @param {string} id */
async function remove(id) {
  const box = await call("box.get", { box: id });
  const holders = box.attachments.map(({ holder }) => visible(holder));
  const consequences = [
    h("p", {}, `Its processes end${box.execs.length ? `, and with them ${count(box.execs.length, "running command")}` : ""}. Its history stays in the log.`),
    holders.length > 0 && h("p", { class: "notice warn" }, `It still has ${holders.join(", ")} attached.`),
  ];
  if (!(await confirm(`Remove ${box.name || id}?`, consequences, "Remove"))) return;
  await call("box.remove", { box: id, force: holders.length > 0 });
}

/**
 * @param {API.Box} box
 * @param {API.Reason[]} reasons
 */
function reasonList(box, reasons) {
  return h("ul", { class: `why ${boxTones[box.state]}` }, reasons.map((reason) =>
    h("li", {},
      h("p", {}, visible(reason.text).split(spokenTime).flatMap((part, i) => (i % 2 ? time(part) : prose(part)))),
      reason.position > 0 && eventButton(reason.position))));
}

/** @param {API.Box} box */
function factsOf(box) {
  /** @param {string[] | undefined} texts */
  const lines = (texts) => !!texts?.length && texts.map((text) => h("p", {}, visible(text)));
  const labels = labelsOf(box);
  return facts([
    ["Id", h("code", {}, box.id)],
    ["Owner", box.owner],
    ["Node", box.node],
    ["Provider", box.provider],
    ["Limits", [box.cpus && count(box.cpus, "CPU"), box.memoryMb && bytes(box.memoryMb * 2 ** 20)].filter(Boolean).join(", ") || "None"],
    ["Booted", timestamp(box.createdAt)],
    box.endedAt ? ["Ended", timestamp(box.endedAt)] : ["Expires", box.expiresAt ? time(box.expiresAt) : "Never"],
    ["Pauses", !!box.idleMs && box.idleMs > 0 && `after ${duration(box.idleMs)} idle`],
    ["Ends on", box.destroyOn],
    ["Files", box.readOnly && "Read-only"],
    ["Copy of", box.copiedFrom],
    ["Address", box.egressIp?.publicIp],
    ["Labels", labels.length > 0 && h("div", { class: "row" }, labels.map((label) => h("span", { class: "tag" }, label)))],
    ["Secrets", box.secrets?.join(", ")],
    ["Mounts", lines(box.mounts?.map((mount) => mount.at))],
    ["Shared", lines(box.grants?.map((grant) => `${grant.principal}: ${grant.actions.join(", ")}`))],
    ["Notes", lines(box.notes)],
  ]);
}

/** @param {API.Box} box */
function attachmentList(box) {
  if (box.attachments.length === 0) return h("p", { class: "padded muted" }, "Nobody is attached to this box.");
  return h("ul", { class: "holders" }, box.attachments.map((held) =>
    h("li", {},
      h("p", { class: "name" }, visible(held.holder)),
      h("p", { class: "muted small" }, `${held.actor}, `, time(held.since), held.run ? `, for the run ${held.run}` : `, on a lease of ${duration(held.leaseMs)}`))));
}

/** @type {Panel} */
async function timelinePanel({ id }, signal) {
  const list = h("div");
  const search = { filter: { box: id }, size: 25, keep: (/** @type {API.Event} */ event) => !isChore(event), follows: (/** @type {API.Event} */ event) => event.box === id };
  return h("div", {}, list, await browse(search, (events) => update(list, timeline(events)), signal));
}

/** Why no rule would help. */
const beyondRules = new Map([
  ["address", "A box reaches hosts only by name."],
  ["closed", "Its address or port is closed to all boxes."],
  ["mismatch", "It was asked for on a connection to another host."],
  ["malformed", "The request was malformed."],
  ["limit", "The box had too many connections or look-ups."],
  ["no-source", "The source address of the box has left the pool."],
  ["unreachable", "The host has no address, or did not answer."],
]);

/** @type {Panel} */
async function denialsPanel({ id }, signal) {
  const list = h("div");
  /** @param {API.EgressEntry} entry */
  const destination = ({ host, port }) => visible(port ? `${host}:${port}` : host || "(too many to list)");
  /** @param {API.EgressEntry} entry */
  const remedy = ({ remedy, reason = "" }) =>
    remedy ? h("div", { "data-key": remedy }, copyable(remedy)) : h("span", { class: "muted" }, beyondRules.get(reason) ?? "No rule denies it now.");
  await live(signal, (event) => event.box === id && event.type.startsWith("egress."), async () => {
    const { entries } = await call("egress.log", { box: id }, signal);
    const denied = entries.filter((entry) => !entry.allowed).reverse();
    update(list, denied.length === 0 ? empty("Nothing was denied", "Hosts that the box tries and may not reach appear here.", "shield") : table("Denials", [
      { title: "Host", cell: (entry) => h("span", { class: "dotted bad" }, destination(entry)) },
      { title: "Tries", cell: (entry) => number(entry.count), class: "number" },
      { title: "Last", cell: (entry) => h("span", { class: "muted" }, time(entry.lastAt)), class: "optional" },
      { title: "To allow it", cell: remedy, class: "wide" },
    ], denied, (entry) => `${destination(entry)} ${entry.reason} ${entry.rule}`));
  });
  return list;
}
