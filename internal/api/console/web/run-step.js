// The details of one step of a run, or of one item of its matrix, with its command's output.
import { Failure, call } from "./api.js";
import { boxLink, button, facts, problem, prose, report, table } from "./components.js";
import { fill, h, href } from "./dom.js";
import { number, time, timestamp, visible } from "./format.js";
import { jsonBlock, outputOf } from "./output.js";
import { elapsed, isUnderWay, stateBadge } from "./run-states.js";

/** What a run's description has of a matrix. */
const itemsPerPage = 32;

/** @param {AbortSignal} signal */
export function stepPanel(signal) {
  const [header, items, details, output] = [h("header"), h("div", { class: "run-items" }), h("div", { class: "stack" }), h("div", { class: "stack" })];
  const element = h("section", { class: "card", "aria-label": "Step" }, header, items, h("div", { class: "padded stack" }, details, output));
  /** Of the matrix: the first item on show, and the one that is chosen. */
  let view = { step: "", from: 1, item: 0 };
  let turn = 0;
  let drawn = "";

  /**
   * @param {string} run
   * @param {API.RunStep} step
   */
  async function show(run, step) {
    const mine = ++turn;
    if (view.step !== step.id) view = { step: step.id, from: 1, item: 0 };
    const page = view.from === 1 ? step : (await call("run.get", { run, step: step.id, from: view.from }, signal)).steps[0];
    if (mine !== turn) return;
    const listed = page.items?.slice(0, itemsPerPage) ?? [];
    const shown = listed.find(({ item }) => item === view.item) ?? listed.find(({ state }) => state === "failed") ?? listed[0] ?? step;
    /** @param {Partial<typeof view>} change */
    function look(change) {
      Object.assign(view, change);
      if (change.from) items.scrollTop = 0;
      show(run, step).catch(report);
    }
    fill(header, h("div", { class: "row" }, h("h2", {}, step.id), stateBadge(step.state)), h("span", { class: "tag" }, step.finally && "finally · ", step.kind));
    fill(items, listed.length > 0 && itemsOf(step, listed, shown, look));
    fill(details, detailsOf(shown, step.needs));
    await showOutput(shown, mine);
  }

  /**
   * @param {API.RunStep} step
   * @param {number} mine
   */
  async function showOutput({ exec: id, state, waitsFor }, mine) {
    // Drawing the same output anew would lose the reader's place in it.
    const key = `${id} ${state} ${waitsFor}`;
    if (key === drawn) return;
    drawn = "";
    fill(output);
    const content = id && (await call("exec.get", { exec: id }, signal).then(outputOf, (error) => !signal.aborted && problem(error)));
    if (mine !== turn) return;
    drawn = key;
    fill(output, content);
    for (const text of output.querySelectorAll("pre")) text.scrollTop = text.scrollHeight;
  }
  return { element, show };
}

/**
 * @param {API.RunStep} step
 * @param {string[]} [needs]
 */
function detailsOf(step, needs) {
  return [
    step.error && problem(new Failure(step.error)),
    facts([
      ["Item", step.item && `${step.item}: ${valuesOf(step)}`],
      ["Needs", needs?.join(", ")],
      ["Waits for", step.waitsFor && prose(step.waitsFor)],
      ["Until", isUnderWay(step) && step.until && time(step.until)],
      ["Started", step.startedAt && timestamp(step.startedAt)],
      [isUnderWay(step) ? "So far" : "Took", elapsed(step)],
      ["Attempts", step.attempts || "none"],
      ["Box", step.box && boxLink(step.box)],
      ["Child run", step.child && h("a", { class: "mono", href: href(["runs", step.child]) }, step.child)],
    ]),
    jsonBlock("Outputs", step.outputs),
  ];
}

/** @param {API.RunStep} item */
function valuesOf({ matrix }) {
  return visible(Object.entries(matrix ?? {}).map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`).join(", "));
}

/**
 * @param {API.RunStep} step
 * @param {API.RunStep[]} items
 * @param {API.RunStep} shown
 * @param {(change: {from?: number, item?: number}) => void} look
 */
function itemsOf({ count = 0, failed }, items, shown, look) {
  const from = items[0].item ?? 1;
  const next = from + items.length;
  const choice = (/** @type {API.RunStep} */ item) =>
    h("button", { type: "button", class: "run-item", "aria-pressed": item === shown, onclick: () => look({ item: item.item }) }, `Item ${item.item}`);
  return [
    table("Items", [
      { title: "Item", cell: choice },
      { title: "Values", class: "wide", cell: (item) => h("code", {}, valuesOf(item)) },
      { title: "State", cell: (item) => stateBadge(item.state) },
      { title: "Took", class: "number", cell: elapsed },
    ], items, (item) => item.item ?? 0),
    count > items.length && h("p", { class: "row padded" },
      h("span", { class: "muted" }, `${number(from)} to ${number(next - 1)} of ${number(count)}`, failed ? `, of which ${number(failed)} failed` : ""),
      from > 1 && button("Earlier items", () => look({ from: Math.max(1, from - itemsPerPage) })),
      next <= count && button("Later items", () => look({ from: next }))),
  ];
}
