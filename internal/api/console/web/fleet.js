// The fleet, now or at a past time.
import { call, me } from "./api.js";
import { badge, boxLink, button, card, empty, pageHeader, table } from "./components.js";
import { h, href, update } from "./dom.js";
import { isChore, learnNames, rememberNames, timeline } from "./events.js";
import { live } from "./feed.js";
import { count, moment, number, time, timestamp } from "./format.js";
import { lookBack } from "./log.js";
import { timeSlider } from "./slider.js";
import { boxTones, labelsOf, stateBadge } from "./boxes.js";

const rowsAtATime = 50;
const maxTags = 3;
const maxNodes = 8;

/** These have a count even when it is 0. */
const usualStates = /** @type {const} */ (["running", "booting", "paused", "asleep"]);
const rareStates = /** @type {const} */ (["removing", "unknown"]);

/** @param {API.Event} event */
const isNews = (event) => !isChore(event) && !/^(box\.(.*_requested|wanted|observed)|draft\.|run\.(step|woken|box)|log\.epoch|node\.described)/.test(event.type);

/** @type {import("./routes.js").Page} */
export async function fleetPage(parameters, signal) {
  const rows = Number(parameters.rows) >= 1 ? Math.floor(Number(parameters.rows)) : rowsAtATime;
  const view = { text: parameters.filter ?? "", state: parameters.state, at: Date.parse(parameters.at ?? "") || undefined, rows };
  const asked = () => (view.at === undefined ? undefined : new Date(view.at).toISOString());
  /** @type {{boxes: API.Box[], nodes: API.Node[], at?: string}} */
  let shown = { boxes: [], nodes: [] };
  const [summary, counts, list, nodes, activity] = [h("span"), h("div"), h("div"), h("div"), h("div")];

  function draw() {
    const { boxes, at } = shown;
    const words = view.text.toLowerCase().split(/\s+/);
    const matching = boxes.filter((box) => (!view.state || box.state === view.state) && words.every((word) => textOf(box).includes(word)));
    const commands = boxes.reduce((sum, box) => sum + box.execs.length, 0);
    update(summary, `${count(boxes.length, "box", "boxes")} and ${count(commands, "running command")}`, at && h("span", { class: "past" }, `, as of ${moment(at)}`));
    update(counts, stateCounts(boxes, view.state, (state) => narrow({ state: state === view.state ? undefined : state })));
    update(nodes, nodeList(shown.nodes, boxes, !at));
    update(list,
      matching.length ? table("Boxes", columnsOf(shown.nodes.length > 1, !at), matching.slice(0, view.rows), (box) => box.id) : nothing(boxes.length > 0, !at),
      matching.length > view.rows && h("footer", { class: "more" },
        h("span", { class: "muted" }, `The newest ${number(view.rows)} of ${number(matching.length)}`),
        button("Show more", () => narrow({ rows: view.rows + rowsAtATime }))));
  }

  /** @param {Partial<typeof view>} change */
  function narrow(change) {
    Object.assign(view, { rows: rowsAtATime }, change);
    keepInAddress();
    draw();
  }

  // Browsers refuse to change the address as often as a slider moves.
  let keeping = 0;
  function keepInAddress() {
    clearTimeout(keeping);
    const from = location.hash; // a link changes it before signal ends
    const to = href([], { filter: view.text, state: view.state, at: asked(), rows: view.rows === rowsAtATime ? undefined : view.rows });
    keeping = setTimeout(() => !signal.aborted && location.hash === from && history.replaceState(null, "", to), 150);
  }

  const refreshBoxes = await live(signal, (event) => view.at === undefined && /^(box|exec|node)\./.test(event.type), async () => {
    const at = asked();
    const [boxes, { nodes }] = await Promise.all([listBoxes(at, signal), call("node.list", {}, signal)]);
    rememberNames(boxes);
    shown = { boxes, nodes, at };
    draw();
  });
  // The page does not wait for this, as a member's events may lie far back in a busy log.
  const refreshActivity = live(signal, (event) => view.at === undefined && isNews(event), async () => {
    const { events } = await lookBack({ filter: { until: asked() }, size: 7, keep: isNews }, {}, signal);
    await learnNames(events, signal);
    update(activity, events.length ? timeline(events, { withBox: true }) : empty("Nothing recent", "", "clock"));
  }).catch((error) => void update(activity, empty("The log cannot be read", error.message, "clock")));

  const origin = Math.min(...shown.nodes.map((node) => Date.parse(node.joinedAt)), ...shown.boxes.slice(-1).map((box) => Date.parse(box.createdAt)));
  const slider = timeSlider(await beginning(signal) ?? origin, view.at, async (at) => {
    view.at = at;
    keepInAddress();
    refreshBoxes();
    (await refreshActivity)?.();
  });
  const filter = h("input", { type: "search", value: view.text, placeholder: "Filter by name, owner or label", "aria-label": "Filter boxes", class: "filter" });
  filter.addEventListener("input", () => narrow({ text: filter.value }));

  return h("div", { class: "page" },
    pageHeader("Fleet", { summary }),
    h("section", { class: "card", "aria-label": "Overview" }, counts, slider),
    h("div", { class: "columns" },
      card("Boxes", list, filter),
      h("div", { class: "stack" }, card("Nodes", nodes), card("Recent activity", activity, h("a", { href: href(["audit"]), class: "small" }, "All events")))));
}

/**
 * Returns the time of the log's first event, if the viewer may see that.
 * @param {AbortSignal} signal
 */
async function beginning(signal) {
  const { events } = await call("event.list", { limit: 1 }, signal);
  return events.length ? Date.parse(events[0].time) : undefined;
}

/**
 * Returns the boxes that were live at a time, newest first.
 * @param {string | undefined} at
 * @param {AbortSignal} signal
 */
async function listBoxes(at, signal) {
  let page = await call("box.list", { at }, signal);
  const boxes = page.boxes;
  while (page.next) {
    page = await call("box.list", { at, after: page.next }, signal);
    boxes.push(...page.boxes);
  }
  return boxes.reverse();
}

/** @param {API.Box} box */
const textOf = (box) => [box.name, box.id, box.state, box.owner, box.node, box.provider, ...labelsOf(box)].join(" ").toLowerCase();

/**
 * @param {API.Box[]} boxes
 * @param {string | undefined} chosen
 * @param {(state: string) => void} choose
 */
function stateCounts(boxes, chosen, choose) {
  const byState = Object.groupBy(boxes, (box) => box.state);
  return h("div", { class: "counts" }, [...usualStates, ...rareStates.filter((state) => byState[state] || state === chosen)].map((state) => {
    const amount = byState[state]?.length ?? 0;
    return h("button", { class: boxTones[state], "data-key": state, "aria-pressed": state === chosen, onclick: () => choose(state) },
      h("span", { class: "dotted" }, state), " ",
      h("span", { class: amount ? "amount" : "amount muted" }, number(amount)),
      meter(amount / (boxes.length || 1)));
  }));
}

/** @param {number} share */
const meter = (share) => h("span", { class: "meter" }, h("span", { style: { width: `${Math.ceil(share * 100)}%` } }));

/**
 * @param {boolean} withNode
 * @param {boolean} present
 * @returns {import("./components.js").Column<API.Box>[]}
 */
function columnsOf(withNode, present) {
  /** @param {API.Box} box */
  const tags = (box) => {
    const labels = labelsOf(box);
    return h("div", { class: "tags" }, labels.slice(0, maxTags).map((label) => h("span", { class: "tag", title: label }, label)), labels.length > maxTags && `+${labels.length - maxTags}`);
  };
  /** @param {API.Box} box */
  const use = (box) => [box.execs.length && count(box.execs.length, "command"), box.attachments.length && count(box.attachments.length, "holder")].filter(Boolean).join(", ");
  return [
    { title: "Box", cell: (box) => boxLink(box.id, box.name) },
    { title: "State", cell: stateBadge },
    { title: "Owner", cell: (box) => box.owner, class: "optional" },
    ...(withNode ? [{ title: "Node", cell: (/** @type {API.Box} */ box) => box.node, class: "optional" }] : []),
    { title: "Labels", cell: tags, class: "clipped optional" },
    { title: "In use by", cell: (box) => h("span", { class: "muted" }, use(box)), class: "optional" },
    { title: "Booted", cell: (box) => h("span", { class: "muted" }, (present ? time : timestamp)(box.createdAt)), class: "number" },
  ];
}

/**
 * @param {boolean} filtered
 * @param {boolean} present
 */
function nothing(filtered, present) {
  if (filtered) return empty("No box matches", "", "search");
  return present ? empty("No boxes", me.role === "auditor" ? "" : "Boot one with `berth up`, and it appears here.") : empty("There were no boxes then", "", "clock");
}

/**
 * The nodes that are in trouble come first, then the busiest. Of the past, only their boxes are known.
 * @param {API.Node[]} nodes
 * @param {API.Box[]} boxes
 * @param {boolean} present
 */
function nodeList(nodes, boxes, present) {
  const byNode = Map.groupBy(boxes, (box) => box.node);
  /** @param {API.Node} node */
  const load = (node) => byNode.get(node.name)?.length ?? 0;
  const sorted = nodes.toSorted((a, b) => Number(a.state === "ready") - Number(b.state === "ready") || load(b) - load(a));
  const tones = /** @type {const} */ ({ ready: "good", draining: "warn", silent: "bad", removed: "neutral" });
  return h("ul", { class: "nodes" },
    sorted.slice(0, maxNodes).map((node) => h("li", { "data-key": node.name },
      h("p", {}, h("span", { class: "name" }, node.name), present && h("span", { class: "muted small" }, node.leader ? "leader" : node.role)),
      h("span", { class: "muted" }, count(load(node), "box", "boxes")),
      present && badge(node.state, tones[node.state]))),
    nodes.length > maxNodes && h("li", { class: "muted" }, `and ${number(nodes.length - maxNodes)} more`));
}
