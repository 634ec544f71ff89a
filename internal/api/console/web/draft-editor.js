// The editor of one draft, with its conflicts and its history.
import { Failure, call } from "./api.js";
import { badge, boxLink, button, confirm, dialog, empty, facts, problem, toast } from "./components.js";
import { fill, h } from "./dom.js";
import { timestamp, visible } from "./format.js";

/** @import { Edit } from "./draft-edit.js" */

/** @param {Edit} edit */
export function draftEditor(edit) {
  const field = h("textarea", { "aria-label": "Text", placeholder: "Write the next message…", onblur: () => edit.save() });
  field.addEventListener("input", () => edit.type(field.value));
  const [status, notice, rest] = [h("span", { role: "status" }), h("div"), h("div")];
  const sendButton = button("Send", () => send(edit).then(() => field.focus()), { kind: "primary" });
  const clearButton = button("Clear", () => clear(edit).then(() => field.focus()), { kind: "danger", icon: "trash" });
  /** @type {unknown} */
  let noticed;

  edit.changed = () => {
    if (field.value !== edit.text) field.value = edit.text;
    const state = stateOf(edit);
    if (state.textContent !== status.textContent) fill(status, state);
    const cause = edit.conflict ? (edit.latest?.revision ?? 0) : edit.unsaved ? edit.failure : undefined;
    if (cause !== noticed) fill(notice, edit.conflict ? conflictOf(edit, field) : cause ? problem(cause) : "");
    noticed = cause;
    fill(rest, restOf(edit.base));
    sendButton.disabled = clearButton.disabled = edit.conflict || (!edit.base && !edit.text.trim());
  };
  edit.changed();
  if (!edit.base) requestAnimationFrame(() => field.focus());
  return h("section", { class: "card draft-editor", "aria-label": `Draft ${edit.id}` },
    h("header", {},
      h("div", { class: "row" }, h("h2", {}, edit.id), status),
      h("div", { class: "row" }, button("History", () => showHistory(edit), { icon: "clock" }), clearButton, sendButton)),
    h("div", { class: "padded stack" }, notice, field, rest));
}

/** @param {Edit} edit */
function stateOf(edit) {
  if (edit.conflict) return badge("Conflict", "warn");
  if (edit.unsaved) return edit.failure ? badge("Not saved", "bad") : badge("Saving", "busy");
  return edit.base ? badge(`Saved as revision ${edit.base.revision}`, "good") : badge("Empty");
}

/** @param {API.Draft} [draft] */
function restOf(draft) {
  const { attachments = [], serves, forkOf, freshOf } = draft ?? {};
  return Boolean(attachments.length > 0 || serves || forkOf || freshOf) && facts([
    ["For", serves && visible(Object.values(serves).join(" · "))],
    ["Attachments", attachments.length > 0 && h("span", { class: "row" }, attachments.map((path) => h("code", { class: "tag" }, visible(path))))],
    ["Forks", forkOf?.conversationId],
    ["Starts afresh from", freshOf?.conversationId],
  ]);
}

/**
 * @param {Edit} edit
 * @param {HTMLElement} field
 */
function conflictOf(edit, field) {
  const theirs = edit.latest;
  /** @param {string} [text] */
  function settle(text) {
    edit.settle(text);
    edit.save();
    field.focus();
  }
  const discard = async () => (await confirm("Discard what you typed here?", h("p", {}, "It was never saved, so it is not in the history."), "Discard")) && settle();
  return h("div", { class: "notice warn stack", role: "alert" },
    h("p", {},
      h("span", { class: "strong" }, theirs ? "This draft was changed elsewhere. " : "This draft was sent or cleared elsewhere. "),
      theirs ? "Your text is below, and is not saved yet. The other stays in the history whichever you keep:" : "Your text is below, and is not saved yet."),
    theirs && h("pre", { class: "output draft-text", tabindex: 0, role: "group", "aria-label": "The other text" }, theirs.text),
    h("div", { class: "row" },
      theirs && button("Keep both", () => settle(`${theirs.text.trimEnd()}\n\n${edit.text}`), { kind: "primary" }),
      button("Keep mine", () => settle(edit.text)),
      button("Discard mine", discard, { kind: "danger" })));
}

/**
 * Returns the draft as the server has it, once that is all that was typed. If not, the editor says why.
 * @param {Edit} edit
 */
async function saved(edit) {
  await edit.save();
  return edit.unsaved || edit.conflict ? undefined : edit.base;
}

/**
 * @param {Edit} edit
 * @param {API.DraftAnswer | API.SentDraft} answer
 * @param {string} done
 */
function conclude(edit, answer, done) {
  edit.hear(answer.draft, answer.revision);
  if (answer.conflict) throw new Failure({ code: "conflict", message: "the draft was changed elsewhere meanwhile, so nothing was done", remedy: "read it, and try again" });
  toast(done);
}

/** @param {Edit} edit */
async function clear(edit) {
  const draft = await saved(edit);
  if (!draft || !(await confirm(`Clear the draft for ${edit.id}?`, h("p", {}, "Its text stays in the history."), "Clear"))) return;
  conclude(edit, await call("draft.clear", { id: edit.id, revision: draft.revision }), "Cleared");
}

/** @param {Edit} edit */
async function send(edit) {
  const draft = await saved(edit);
  if (!draft) return;
  const conversation = await call("conversation.get", { id: edit.id }).catch((error) => {
    if (error.code !== "conversation_not_found") throw error;
  });
  const choice = conversation || draft.forkOf || draft.freshOf ? undefined : await boxChoice();
  const content = [
    h("p", {}, conversation ? ["It becomes the next message of its conversation in ", boxLink(conversation.box, conversation.boxName), "."] : "It begins a new conversation."),
    choice && h("label", { class: "field" }, h("span", {}, "In the box"), choice),
  ];
  if (!(await confirm(`Send the draft for ${edit.id}?`, content, "Send", "primary"))) return;
  conclude(edit, await call("draft.send", { id: edit.id, revision: draft.revision, box: choice?.value }), "Sent");
}

async function boxChoice() {
  const { boxes } = await call("box.list", {});
  if (boxes.length === 0) throw new Failure({ code: "box_not_found", message: "a new conversation needs a box, and there is none", remedy: "boot one with `berth up`" });
  return h("select", {}, boxes.map((box) => h("option", { value: box.id }, box.name || box.id)));
}

/** @param {Edit} edit */
async function showHistory(edit) {
  const list = h("div", { class: "stack" });
  /** @param {API.Draft} draft */
  async function restore(draft) {
    await edit.save();
    element.close();
    // What could not be saved is in no revision, so it stays.
    edit.type(edit.unsaved ? `${edit.text}\n\n${draft.text}` : draft.text);
    await edit.save();
  }
  /** @param {number} [before] */
  async function more(before) {
    const { drafts, next } = await call("draft.history", { id: edit.id, before });
    list.lastElementChild?.remove();
    list.append(...drafts.map((draft) => h("article", { class: "field draft-revision", "aria-label": `Revision ${draft.revision}` },
      h("div", { class: "row" }, h("span", {}, `Revision ${draft.revision} · `, timestamp(new Date(draft.updatedAt).toISOString())), button("Restore", () => restore(draft))),
      h("pre", { class: "output draft-text", tabindex: 0 }, draft.text))));
    if (next) list.append(button("Older revisions", () => more(next)));
    if (!list.hasChildNodes()) list.append(empty("No revisions", "Nothing was saved yet, or it has been erased.", "clock"));
  }
  await edit.save();
  await more();
  const element = dialog(`History of ${edit.id}`, list);
}
