// The list of runs.
import { call } from "./api.js";
import { card, empty, pageHeader, table } from "./components.js";
import { fill, h, href } from "./dom.js";
import { live } from "./feed.js";
import { time } from "./format.js";
import { elapsed, stateBadge, tickElapsed, toneOf } from "./run-states.js";

const maxPips = 24;

/** @type {import("./routes.js").Page} */
export async function runsPage({ show, before }, signal) {
  const all = show !== "active";
  const list = h("div");
  const pages = h("nav", { class: "row", "aria-label": "Pages" });
  await live(signal, (event) => event.type.startsWith("run."), async () => {
    const { runs, next } = await call("run.list", { all, before: Number(before) || undefined }, signal);
    fill(list, runs.length === 0 ? empty(all ? "No runs" : "No run is under way", "Start one with `berth workflow run FILE`.", "runs") : table("Runs", [
      { title: "Workflow", cell: (run) => h("a", { href: href(["runs", run.id]) }, run.workflow) },
      { title: "State", cell: (run) => stateBadge(run.state) },
      { title: "Steps", class: "wide optional", cell: (run) => progress(run.steps) },
      { title: "Run", class: "optional", cell: (run) => h("span", { class: "row" }, h("code", { class: "muted" }, run.id), run.parent && h("span", { class: "tag" }, "child")) },
      { title: "Owner", class: "optional", cell: (run) => run.owner },
      { title: "Started", cell: (run) => time(run.startedAt) },
      { title: "Duration", class: "number", cell: elapsed },
    ], runs, (run) => run.id));
    fill(pages,
      before && h("a", { class: "button", href: href(["runs"], { show }) }, "Newest"),
      next ? h("a", { class: "button", href: href(["runs"], { show, before: next }) }, "Older") : "");
  });
  tickElapsed(signal);
  return h("div", { class: "page runs" },
    pageHeader("Runs", { summary: "Each execution of a workflow, newest first." }),
    h("nav", { class: "tabs", "aria-label": "Which runs" },
      h("a", { href: href(["runs"]), "aria-current": all ? "page" : undefined }, "All"),
      h("a", { href: href(["runs"], { show: "active" }), "aria-current": all ? undefined : "page" }, "Under way")),
    card(all ? "All runs" : "Runs under way", list),
    pages);
}

/** @param {API.RunStep[]} steps */
function progress(steps) {
  const done = steps.filter((step) => step.state === "succeeded").length;
  const pips = steps.slice(0, maxPips).map((step) => h("span", { class: `${toneOf(step.state)} ${step.state}`, title: `${step.id}: ${step.state}` }));
  return h("span", { class: "row" }, h("span", { class: "pips", "aria-hidden": true }, pips), h("span", { class: "muted small" }, `${done} of ${steps.length}`));
}
