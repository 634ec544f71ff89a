// The viewer's own drafts: the list, beside the editor of one.
import { call } from "./api.js";
import { badge, card, empty, pageHeader } from "./components.js";
import { fill, h, href } from "./dom.js";
import { editOf, unsavedIDs } from "./draft-edit.js";
import { draftEditor } from "./draft-editor.js";
import { time, visible } from "./format.js";

const previewLength = 160;
const retryMs = 2000;

/** @type {import("./routes.js").Page} */
export async function draftsPage({ id }, signal) {
  if (id) await call("draft.get", { id }, signal); // refuses an id that no draft can have
  const { drafts, revision } = await allDrafts(signal);
  const edit = id ? editOf(id) : undefined;
  const list = h("nav", { class: "draft-list", "aria-label": "Drafts" });

  function showList() {
    const unsaved = unsavedIDs().filter((other) => other !== id);
    const ids = new Set([...unsaved, ...[...drafts.values()].sort((a, b) => b.revision - a.revision).map((draft) => draft.id)]);
    fill(list, ids.size === 0 ? empty("No drafts", "", "drafts") : [...ids].map((other) => entry(other, drafts.get(other), other === id, unsaved.includes(other))));
  }
  /** @param {number} counter */
  function show(counter) {
    showList();
    edit?.hear(drafts.get(edit.id), counter);
  }
  show(revision);
  watch(drafts, revision, signal, show);
  signal.addEventListener("abort", () => edit?.save());
  return h("div", { class: "page" },
    pageHeader("Drafts", { summary: "Messages that you have not sent yet. Nobody else sees them.", actions: newDraftForm() }),
    h("div", { class: "drafts" },
      card("Your drafts", list),
      edit ? draftEditor(edit) : h("div", { class: "card" }, empty("Choose a draft, or begin one", "It is saved as you type, and all your clients see it.", "drafts"))));
}

/**
 * @param {string} id
 * @param {API.Draft | undefined} draft
 * @param {boolean} current
 * @param {boolean} unsaved
 */
function entry(id, draft, current, unsaved) {
  return h("div", { "data-row": true },
    h("a", { href: href(["drafts", id]), "aria-current": current ? "page" : undefined },
      h("span", { class: "strong" }, id),
      unsaved ? badge("not saved", "warn") : draft && h("span", { class: "muted small" }, time(new Date(draft.updatedAt).toISOString())),
      h("span", { class: "muted" }, visible(draft?.text.slice(0, previewLength) ?? ""))));
}

function newDraftForm() {
  const field = h("input", {
    "aria-label": "Conversation", placeholder: "Conversation", required: true, maxlength: 64, autocomplete: "off",
    pattern: "[A-Za-z0-9][\\w\\-]*", title: "Letters, digits, _ and -, beginning with a letter or a digit",
  });
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    location.assign(href(["drafts", field.value]));
  }
  return h("form", { class: "row", onsubmit: submit }, field, h("button", { class: "button" }, "New draft"));
}

/** @param {AbortSignal} signal */
async function allDrafts(signal) {
  let page = await call("draft.list", {}, signal);
  const { revision, drafts } = page;
  while (page.next) {
    page = await call("draft.list", { before: page.next }, signal);
    drafts.push(...page.drafts);
  }
  return { revision, drafts: new Map(drafts.map((draft) => [draft.id, draft])) };
}

/**
 * Keeps drafts current until signal ends. A hidden tab stops asking, as a browser has only six connections to a server.
 * @param {Map<string, API.Draft>} drafts
 * @param {number} after
 * @param {AbortSignal} signal
 * @param {(counter: number) => void} changed
 */
async function watch(drafts, after, signal, changed) {
  while (!signal.aborted) {
    const changes = document.hidden ? undefined : await call("draft.watch", { after }, signal).catch(() => undefined);
    if (!changes) { // the shell shows an outage
      await new Promise((resolve) => setTimeout(resolve, retryMs));
      continue;
    }
    for (const draft of changes.drafts) drafts.set(draft.id, draft);
    const left = new Set(changes.ids);
    for (const id of drafts.keys()) if (!left.has(id)) drafts.delete(id);
    changed((after = changes.revision));
  }
}
