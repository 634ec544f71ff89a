// Devices, their pairings with boxes, and what holds each sync.
import { call, mayAct } from "./api.js";
import { badge, boxLink, button, confirm, empty, pageHeader, prose, sentence, table } from "./components.js";
import { fill, h } from "./dom.js";
import { live } from "./feed.js";
import { bytes, count, number, time, visible } from "./format.js";
import { icon } from "./icons.js";

/** A device's presence and progress are its own word, and in no event. */
const askEveryMs = 2000;

/** @type {Record<string, import("./components.js").Tone>} */
const tones = {
  watching: "good", mirroring: "good", connecting: "busy", scanning: "busy", copying: "busy", waiting: "rest", held: "warn", halted: "bad", failing: "bad",
};

/** @type {import("./routes.js").Page} */
export async function pairingsPage(_, signal) {
  const list = h("div", { class: "stack", tabindex: -1 });
  let shown = "";
  const refresh = await live(signal, (event) => /^(pairing|device)\./.test(event.type), async () => {
    const devices = (await call("device.list", {}, signal)).devices.filter((device) => !device.revoked);
    if (shown === (shown = JSON.stringify(devices))) return;
    fill(list, devices.length > 0 ? devices.map(deviceCard) : h("div", { class: "card" },
      empty("No devices", "Sync a folder of this machine with `berth sync start DIR BOX`, or invite another with `berth device pair`.", "pairings")));
  });
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : document.hidden || refresh()), askEveryMs);
  return h("div", { class: "page pairings" }, pageHeader("Pairings", { summary: "Folders of devices that sync with boxes. A sync runs only while no hold stands." }), list);
}

/** @param {API.Device} device */
function deviceCard(device) {
  return h("section", { class: "card", "aria-label": `Device ${device.name}` },
    h("header", {},
      h("div", { class: "row" }, h("h2", {}, device.name), device.online ? badge("online", "good") : badge("offline")),
      h("p", { class: "muted small" }, device.owner, device.platform && ` · ${visible(device.platform)}`, " · enrolled ", time(device.enrolledAt))),
    device.pairings.length > 0 ? device.pairings.map(pairingRow) : h("p", { class: "padded muted" }, "It is paired with no box."));
}

/** @param {API.Pairing} pairing */
function pairingRow(pairing) {
  const which = { box: pairing.box, device: pairing.device };
  const paused = pairing.heldBy.includes("owner");
  const toggle = paused ? button("Resume", () => call("sync.resume", which), { icon: "play" }) : button("Pause", () => call("sync.pause", which), { icon: "pause" });
  toggle.dataset.key = "toggle";
  const syncs = pairing.mode === "sync";
  return h("article", { class: "pairing padded stack", "aria-label": `Pairing with ${pairing.boxName || pairing.box}`, "data-row": true, "data-key": pairing.id },
    h("header", {},
      h("div", {},
        h("h3", { class: "row" }, boxLink(pairing.box, pairing.boxName), badge(pairing.status, tones[pairing.status])),
        syncs && h("p", { class: "row" }, h("code", {}, visible(pairing.localDir ?? "")), icon("pairings"), h("code", {}, visible(pairing.remoteDir ?? ""))),
        h("p", { class: "muted small" }, summaryOf(pairing))),
      syncs && mayAct() && toggle),
    pairing.failure && h("p", { class: "notice bad" }, sentence(visible(pairing.failure))),
    pairing.halted && haltOf(pairing),
    pairing.holds.length > 0 && h("div", { class: "holds" }, table("Holds", [
      { title: "Hold", cell: (hold) => badge(hold.hold, "warn") },
      { title: "Since", cell: (hold) => time(hold.since) },
      { title: "Placed by", class: "optional", cell: (hold) => hold.by },
      { title: "Why", class: "wide", cell: (hold) => prose(hold.why) },
      { title: "What lifts it", class: "wide", cell: (hold) => prose(hold.liftedBy) },
    ], pairing.holds)),
    lines("Conflicts", pairing.conflictPaths, pairing.conflicts),
    lines("Problems", pairing.problems),
    lines("Leftovers", pairing.leftovers),
    lines("Notes", pairing.notes),
    lines("Ports", pairing.ports?.map(({ port, skipped }) => (skipped ? `${port} is left out: ${skipped}` : String(port)))));
}

/** @param {API.Pairing} pairing */
function summaryOf({ mode, files, bytes: size, done = 0, total, syncedAt, retiresAt, delivered, startedAt }) {
  return [
    mode === "sync" ? "Paired " : "For ports alone, paired ", time(startedAt),
    syncedAt && [` · ${count(files, "file")}, ${bytes(size)} · synced `, time(syncedAt)],
    total ? ` · copied ${number(done)} of ${number(total)}` : "",
    delivered && ` · ${visible(delivered)}`,
    retiresAt && [" · ends ", time(retiresAt)],
  ].flat();
}

/** @param {API.Pairing} pairing */
function haltOf({ box, device, haltReason = "" }) {
  const resolve = (/** @type {string} */ choice) => call("sync.resolve", { box, device, choice });
  const warning = h("p", {}, "What is missing on one side is then deleted on the other too.");
  return h("div", { class: "notice bad stack" },
    h("p", {}, h("span", { class: "strong" }, "Halted until a person decides. "), sentence(visible(haltReason))),
    mayAct() && h("div", { class: "row" },
      button("Copy back what is missing", () => resolve("refill")),
      button("Accept the deletions", async () => (await confirm("Accept the deletions?", warning, "Delete the files")) && resolve("accept"), { kind: "danger" })));
}

/**
 * @param {string} title
 * @param {string[]} [shown]
 * @param {number} [total] Only the pairing's owner is told the names, and no more than 100.
 */
function lines(title, shown = [], total = shown.length) {
  return total > 0 && h("div", { class: "field" },
    h("h4", {}, `${title} (${number(total)})`),
    shown.length > 0 && h("pre", { class: "output", tabindex: 0, role: "group", "aria-label": title, "data-key": title }, shown.map(visible).join("\n")));
}
