// A run's steps as a graph. It is one stop for Tab, and the arrow keys move within it.
import { fill, h, svg } from "./dom.js";
import { number } from "./format.js";
import { layOut, stepSize } from "./graph-layout.js";
import { elapsed, toneOf } from "./run-states.js";

/** @import { Layout, Point } from "./graph-layout.js" */

/** @type {Record<string, string>} Strokes on a grid of 16, so that no state is told by colour alone. */
const marks = {
  succeeded: "M4.8 8.3l2.2 2.2 4.2-4.6",
  failed: "M5.5 5.5l5 5M10.5 5.5l-5 5",
  cancelled: "M5 8h6",
  skipped: "M5.2 10.8l5.6-5.6",
  waiting: "M8 4.8V8l2 1.4",
  running: "M8 4a4 4 0 1 1-4 4",
};

/** The least scale at which steps are still easy to read. */
const smallest = 0.8;

/** @type {Record<string, Point>} */
const directions = { ArrowLeft: { x: -1, y: 0 }, ArrowRight: { x: 1, y: 0 }, ArrowUp: { x: 0, y: -1 }, ArrowDown: { x: 0, y: 1 } };

/**
 * The steps of finally need none, and still come after all the others.
 * @param {API.RunStep[]} steps
 */
function verticesOf(steps) {
  const needed = new Set(steps.flatMap((step) => step.needs ?? []));
  const last = steps.filter((step) => !step.finally && !needed.has(step.id)).map((step) => step.id);
  const firstFinally = steps.find((step) => step.finally);
  return steps.map((step) => ({ id: step.id, needs: step === firstFinally ? last : [...new Set(step.needs)] }));
}

/**
 * A run's steps and their needs never change, so they are laid out once.
 * @param {API.RunStep[]} outline
 * @param {(id: string) => void} choose
 */
export function graph(outline, choose) {
  const layout = layOut(verticesOf(outline));
  const { width, height } = layout;
  const paths = layout.edges.map((edge) => ({ ...edge, path: svg("path", { d: pathOf(edge.points), "data-from": edge.from, "data-to": edge.to }) }));
  const edges = svg("svg", { width, height, "aria-hidden": true }, paths.map(({ path }) => path));
  const nodes = new Map([...layout.places].map(([id, { x, y }]) => [id, h("button", {
    type: "button",
    title: id,
    "data-step": id,
    style: { left: `${x}px`, top: `${y}px`, width: `${stepSize.width}px`, height: `${stepSize.height}px` },
    onclick: () => choose(id),
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (!(event.key in directions) || event.altKey || event.metaKey) return;
      event.preventDefault();
      const next = nearest(layout, { x, y }, directions[event.key]) ?? id;
      nodes.get(next)?.focus();
      choose(next);
    },
  })]));
  const sheet = h("div", { style: { width: `${width}px`, height: `${height}px` } }, edges, [...nodes.values()]);
  const element = h("div", { class: "graph", role: "group", "aria-label": "Graph. The arrow keys move between steps." }, sheet);

  /**
   * @param {API.RunStep[]} steps
   * @param {string} chosen
   */
  function update(steps, chosen) {
    const byID = new Map(steps.map((step) => [step.id, step]));
    for (const [id, node] of nodes) {
      const step = byID.get(id);
      if (!step) continue;
      node.className = `step ${step.state} ${toneOf(step.state)} ${step.finally ? "finally" : ""}`;
      node.tabIndex = id === chosen ? 0 : -1;
      node.ariaPressed = String(id === chosen);
      node.ariaLabel = `${id}: ${step.state}`;
      fill(node, faceOf(step));
    }
    for (const { from, to, path } of paths) {
      const near = from === chosen || to === chosen;
      path.classList.toggle("near", near);
      path.classList.toggle("finally", Boolean(byID.get(to)?.finally));
      if (near) edges.append(path); // above the others
    }
  }

  /**
   * Shrinks a graph that then fits, and scrolls any other to a step.
   * @param {string} id
   */
  function reveal(id) {
    const fitting = element.clientWidth / (sheet.offsetWidth + 1);
    if (fitting < 1 && fitting >= smallest) sheet.style.zoom = String(fitting);
    const { x, y } = layout.places.get(id) ?? { x: 0, y: 0 };
    element.scrollTo(x + stepSize.width - element.clientWidth / 2, y + stepSize.height - element.clientHeight / 2);
  }
  return { element, update, reveal };
}

/** @param {API.RunStep} step */
function faceOf(step) {
  const { count = 0, succeeded = 0, failed = 0 } = step;
  const share = (/** @type {string} */ tone, /** @type {number} */ part) => h("span", { class: tone, style: { width: `${(100 * part) / count}%` } });
  const kind = step.finally ? "finally" : step.kind === "workflow" ? "child run" : step.kind;
  const detail = count > 0 ? `${number(succeeded)} of ${number(count)}` : step.attempts > 1 ? `${kind} · try ${step.attempts}` : kind;
  return [
    svg("svg", { class: "step-mark", viewBox: "0 0 16 16" }, svg("circle", { cx: 8, cy: 8, r: 7.25 }), svg("path", { d: marks[step.state] })),
    h("span", { class: "step-name" }, step.id),
    h("span", { class: "step-detail" }, h("span", {}, detail), elapsed(step)),
    count > 0 && h("span", { class: "step-items" }, share("good", succeeded), share("bad", failed)),
  ];
}

/** @param {Point[]} points */
function pathOf(points) {
  return points.map(({ x, y }, i) => {
    if (i === 0) return `M${x} ${y}`;
    const from = points[i - 1];
    const middle = (from.x + x) / 2;
    return from.y === y ? `H${x}` : `C${middle} ${from.y} ${middle} ${y} ${x} ${y}`;
  }).join("");
}

/**
 * Finds the step that lies next in a direction: in the same column, or in the next one.
 * @param {Layout} layout
 * @param {Point} from
 * @param {Point} direction
 */
function nearest({ places, height }, from, direction) {
  const distance = (/** @type {Point} */ to) => Math.abs(to.x - from.x) * height + Math.abs(to.y - from.y);
  const ahead = [...places].filter(([, to]) => Math.sign(to.x - from.x) === direction.x && (to.y - from.y) * direction.y >= Math.abs(direction.y));
  return ahead.sort(([, a], [, b]) => distance(a) - distance(b))[0]?.[0];
}
