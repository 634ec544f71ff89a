// Searches the log. The address holds the search, so it can be shared.
import { me } from "./api.js";
import { card, empty, momentField, pageHeader, problem, table } from "./components.js";
import { fill, h, href, update } from "./dom.js";
import { boxOf, eventButton, learnNames, tell } from "./events.js";
import { timestamp } from "./format.js";
import { browse } from "./log.js";

const families = ["box", "exec", "egress", "port", "terminal", "transfer", "snapshot", "secret", "token", "run", "workflow", "pairing", "device", "node", "retention", "log"];

const everything = "All that has happened, and who brought it about.";
const scopes = { admin: everything, auditor: everything, member: "Your own events, and those of the boxes that you may see.", publisher: "The events that you have published." };

/** @type {import("./components.js").Column<API.Event>[]} */
const columns = [
  { title: "Event", cell: (event) => eventButton(event.position) },
  { title: "Time", cell: (event) => h("span", { class: "muted" }, timestamp(event.time)), class: "optional" },
  { title: "Type", cell: (event) => h("span", { class: `dotted ${tell(event).tone}` }, event.type) },
  { title: "Box", cell: boxOf },
  { title: "Actor", cell: (event) => event.actor, class: "optional" },
  { title: "Details", cell: (event) => h("p", { class: "gist" }, tell(event).gist), class: "clipped optional" },
];

/** @type {import("./routes.js").Page} */
export async function auditPage({ box, type, actor, subject, since, until }, signal) {
  const results = h("div");
  const footer = h("div");
  let searching = new AbortController();

  /** @param {Record<string, string | undefined>} filter */
  async function search(filter) {
    searching.abort();
    searching = new AbortController();
    const current = AbortSignal.any([signal, searching.signal]);
    /** @type {(events: API.Event[], more: boolean) => Promise<void>} */
    const show = async (events, more) => {
      await learnNames(events, current);
      current.throwIfAborted();
      const none = more ? empty("Nothing so far", "A box or a time narrows the search.", "search") : empty("No events match", "", "search");
      update(results, events.length ? table("Events", columns, events, (event) => event.position) : none);
    };
    results.ariaBusy = "true";
    try {
      fill(footer, await browse({ filter, size: 50 }, show, current));
    } catch (error) {
      if (current.aborted) return;
      fill(results, h("div", { class: "padded" }, problem(error)));
      fill(footer);
    }
    results.ariaBusy = null;
  }

  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    const filter = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim() || undefined]));
    filter.since &&= new Date(filter.since).toISOString();
    filter.until &&= new Date(Date.parse(filter.until) + 999).toISOString(); // to the end of that second
    history.pushState(null, "", href(["audit"], filter));
    search(filter);
  }

  /** @type {(label: string, attributes: import("./dom.js").Attributes) => HTMLElement} */
  const field = (label, attributes) =>
    h("label", { class: "field" }, h("span", {}, label), h("input", { type: "search", name: label.toLowerCase(), autocomplete: "off", spellcheck: "false", ...attributes }));
  /** @type {(label: string, placeholder: string, value?: string) => HTMLElement} */
  const timeField = (label, placeholder, value) => {
    const { element, set } = momentField(placeholder, { name: label.toLowerCase() });
    set(value);
    return h("label", { class: "field" }, h("span", {}, label), element);
  };
  const form = h("form", { class: "card padded search", role: "search", onsubmit: submit },
    me.role !== "publisher" && field("Box", { value: box, placeholder: "Name or id" }),
    field("Type", { value: type, placeholder: "Any", list: "families" }),
    field("Actor", { value: actor, placeholder: "Anyone" }),
    subject && field("Subject", { value: subject }),
    timeField("Since", "The beginning", since),
    timeField("Until", "Now", until),
    h("button", { class: "button primary" }, "Search"),
    h("datalist", { id: "families" }, families.map((value) => h("option", { value }))));

  await search({ box, type, actor, subject, since, until });
  return h("div", { class: "page" },
    pageHeader("Audit", { summary: scopes[me.role] }),
    form,
    card("Events", [results, footer], h("span", { class: "muted small" }, "Newest first")));
}
