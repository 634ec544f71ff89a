// What is being typed for one draft, and how that stands to what the server has. No text is replaced unasked.
import { call, me } from "./api.js";

const pauseMs = 800;
const retryMs = 3000;

/** @type {Map<string, Edit>} Those on show, and those that have unsaved text, which so outlives a page and a sign-in. */
const edits = new Map();

addEventListener("beforeunload", (event) => [...edits.values()].some((edit) => edit.unsaved) && event.preventDefault());

/** A text field knows only one kind of line end. @param {API.Draft} [draft] */
const textOf = (draft) => draft?.text.replace(/\r\n?/g, "\n") ?? "";

/** @param {string} id */
export function editOf(id) {
  for (const [key, edit] of edits) if (!edit.unsaved) edits.delete(key);
  const edit = edits.get(`${me.actor}/${id}`) ?? new Edit(id);
  edits.set(`${me.actor}/${id}`, edit);
  return edit;
}

export const unsavedIDs = () => [...edits.values()].filter((edit) => edit.unsaved && edit.actor === me.actor).map((edit) => edit.id);

export class Edit {
  actor = me.actor;
  text = "";
  /** @type {API.Draft | undefined} What the text was made from. */
  base;
  /** @type {API.Draft | undefined} What the server has. */
  latest;
  /** @type {unknown} Why the last save failed. */
  failure;
  changed = () => {};
  #savedText = "";
  #counter = 0;
  /** @type {Partial<API.Draft>} The rest of the draft, which a moment without any text must not cost. */
  #rest = {};
  /** @type {Promise<void> | undefined} */
  #saving;
  #timer = 0;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  get unsaved() {
    return this.text !== this.#savedText;
  }

  get conflict() {
    return !this.#saving && this.base?.revision !== this.latest?.revision;
  }

  /** @param {string} text */
  type(text) {
    this.text = text;
    this.#saveIn(pauseMs);
    this.changed();
  }

  /**
   * Takes the server's word, unless a later one has overtaken it.
   * @param {API.Draft | undefined} draft
   * @param {number} counter
   */
  hear(draft, counter) {
    if (counter >= this.#counter && (draft?.revision ?? Infinity) >= (this.latest?.revision ?? 0)) [this.latest, this.#counter] = [draft, counter];
    if (this.conflict && (!this.unsaved || this.text === textOf(this.latest))) this.settle(textOf(this.latest));
    else this.changed();
  }

  /**
   * Ends a conflict: this text now follows from what the server has.
   * @param {string} text
   */
  settle(text = textOf(this.latest)) {
    const { attachments, serves, forkOf, freshOf } = this.latest ?? {};
    [this.base, this.#savedText, this.#rest] = [this.latest, textOf(this.latest), { attachments, serves, forkOf, freshOf }];
    this.type(text);
  }

  /** Resolves once the text is saved, or cannot be. */
  async save() {
    while (this.#saving) await this.#saving;
    if (!this.unsaved || this.conflict || this.actor !== me.actor || !me.token) return;
    await (this.#saving = this.#write(this.text));
  }

  /** @param {string} text */
  async #write(text) {
    let answer;
    try {
      answer = (await this.#begunElsewhere()) ?? (await call("draft.write", { ...this.#rest, id: this.id, text, base: this.base?.revision }));
      this.failure = undefined;
      if (!answer.conflict) [this.base, this.#savedText] = [answer.draft, text];
    } catch (error) {
      this.failure = error;
      if (/** @type {API.Error} */ (error).code !== "invalid_request") this.#saveIn(retryMs);
    }
    this.#saving = undefined;
    if (answer) this.hear(answer.draft, answer.revision);
    else this.changed();
  }

  /** A base cannot say that there is no draft, so a first write looks before. What it still replaces is in the history. */
  async #begunElsewhere() {
    if (this.base) return undefined;
    const answer = await call("draft.get", { id: this.id });
    return answer.draft && { ...answer, conflict: true };
  }

  /** @param {number} ms */
  #saveIn(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), ms);
  }
}
