// A box's terminals: the list, and the one that is joined.
import { Failure, call, mayAct, me } from "./api.js";
import { badge, button, card, empty, problem, table } from "./components.js";
import { fill, h } from "./dom.js";
import { live } from "./feed.js";
import { commandLine, count, time, visible } from "./format.js";
import { Screen } from "./terminal-screen.js";
import { Viewer } from "./terminal-viewer.js";

/** @param {API.Terminal} terminal */
const commandOf = (terminal) => (terminal.shell ? "shell" : terminal.args ? visible(commandLine(terminal.args)) : "a command");

/**
 * Nothing is joined unasked, since that wakes the box and sets the terminal's size for all its viewers.
 * @param {API.Box} box
 * @param {AbortSignal} signal
 */
export function terminalPanel(box, signal) {
  const panel = h("div", { class: "terminal-panel", tabindex: -1 });
  const rows = h("div");
  const start = button("Start a shell", async () => join(await call("terminal.open", { box: box.id, new: true }, signal)), { kind: "primary", icon: "terminal" });
  const list = card("Terminals", rows, mayAct() && start);

  /** @param {API.Terminal} terminal */
  function join(terminal) {
    const visit = new AbortController();
    show(panel, terminal, AbortSignal.any([signal, visit.signal]), () => {
      visit.abort();
      panel.replaceChildren(list);
      start.focus();
    });
  }

  const matters = (/** @type {API.Event} */ event) => event.box === box.id && /^(terminal|exec|box)\./.test(event.type);
  live(signal, matters, async () => {
    const { terminals } = await call("terminal.list", { box: box.id }, signal);
    fill(rows, terminals.length === 0 ? empty("No terminal runs in this box", "Start a shell here, or a command with `berth exec -t`.", "terminal") : table("Terminals", [
      { title: "Name", cell: (terminal) => h("span", { class: "strong" }, terminal.name) },
      { title: "Runs", class: "wide", cell: (terminal) => h("code", { class: "terminal-command" }, commandOf(terminal)) },
      { title: "Started by", class: "optional", cell: (terminal) => terminal.actor },
      { title: "Started", class: "optional", cell: (terminal) => time(terminal.requestedAt) },
      { title: "Viewers", class: "optional", cell: (terminal) => [...new Set(terminal.watchers)].join(", ") || h("span", { class: "muted" }, "none") },
      { title: "", cell: (terminal) => mayAct() && button("Join", () => join(terminal)) },
    ], terminals, (terminal) => terminal.exec));
  }).catch((error) => signal.aborted || fill(panel, problem(error)));
  panel.append(list);
  return panel;
}

/**
 * Fills the panel with a terminal's screen until signal ends.
 * @param {HTMLElement} panel
 * @param {API.Terminal} terminal
 * @param {AbortSignal} signal
 * @param {() => void} leave
 */
function show(panel, terminal, signal, leave) {
  const status = h("span", { role: "status" });
  const refusal = h("div", { class: "padded", hidden: true });
  const back = button("Leave", leave, { icon: "leave" });
  const screen = new Screen({ type: (keys) => viewer.type(keys), resize: (size) => viewer.resize(size), leave: () => back.focus() });
  const size = h("span", { class: "mono" });
  /** @param {string} text @param {import("./components.js").Tone} tone */
  function tell(text, tone) {
    if (status.textContent !== text) fill(status, badge(text, tone));
    screen.element.classList.toggle("stopped", tone !== "good");
  }

  tell("Connecting", "busy");
  panel.replaceChildren(card(`Terminal ${terminal.name}`, [
    refusal,
    h("div", { class: "screen-frame" }, screen.element),
    h("footer", { class: "row muted small" },
      h("span", {}, h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "]"), " moves the focus out. ", h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Shift"), " ", h("kbd", {}, "V"), " pastes."),
      size),
  ], [h("code", { class: "terminal-command muted" }, commandOf(terminal)), status, back]));
  panel.scrollIntoView({ block: "nearest" });
  screen.focus();

  const viewer = new Viewer({
    token: me.token,
    box: terminal.box,
    terminal: terminal.exec,
    size: screen.size(),
    draw(picture) {
      screen.draw(picture);
      size.textContent = `${picture.state.cols} × ${picture.state.rows}`;
      if (picture.viewers > 0) tell(picture.viewers > 1 ? `Connected, with ${count(picture.viewers - 1, "other")}` : "Connected", "good");
    },
    lost: () => tell("Connecting again", "warn"),
    async ended({ exit, error }) {
      tell(error ? "Disconnected" : `Exited with status ${exit}`, exit === 0 ? "neutral" : "bad");
      if (screen.element.contains(document.activeElement)) back.focus();
      // A command that never ran, or was cut off with its box, has a reason beside its status.
      const reason = error ?? (await call("exec.get", { exec: terminal.exec }, signal).then((exec) => exec.error, () => undefined));
      fill(refusal, reason && problem(new Failure(reason)));
      refusal.hidden = !reason;
    },
  });
  signal.addEventListener("abort", () => viewer.close());
}
