// Reads the log newest first, a bounded stretch at a time.
import { call } from "./api.js";
import { button } from "./components.js";
import { h, update } from "./dom.js";
import { live } from "./feed.js";
import { number } from "./format.js";

/** One look makes at most so many requests, and no further one after so long. Then it is for the viewer to go on. */
const maxRequests = 12;
const patienceMs = 400;

/**
 * @typedef {object} Search
 * @property {API.EventsRequest} filter
 * @property {number} size How many events to find at a time.
 * @property {(event: API.Event) => boolean} [keep] What the filter cannot say.
 */

/**
 * @param {Search} search
 * @param {{before?: number, after?: number}} range
 * @param {AbortSignal} signal
 */
export async function lookBack({ filter, size, keep = () => true }, { before, after }, signal) {
  /** @type {API.Event[]} */
  const events = [];
  let more = true;
  const deadline = performance.now() + patienceMs;
  for (let asked = 0; more && events.length < size && asked < maxRequests; asked++) {
    const page = await call("event.list", { ...filter, newest: true, before, after, limit: size * 4 }, signal);
    events.push(...page.events.filter(keep));
    ({ through: before, more } = page);
    if (performance.now() > deadline) break;
  }
  return events.length > size ? { events: events.slice(0, size), before: events[size - 1].position, more: true } : { events, before, more };
}

/**
 * Shows the latest events of a search, with a button for older ones.
 * @param {Search & {follows?: (event: API.Event) => boolean}} search Follows says after which events to look for new ones.
 * @param {(events: API.Event[], more: boolean) => Promise<unknown> | void} show
 * @param {AbortSignal} signal
 * @returns {Promise<HTMLElement>} The button's place.
 */
export async function browse(search, show, signal) {
  const footer = h("footer", { class: "more" });
  /** @type {Awaited<ReturnType<typeof lookBack>>} */
  let found = { events: [], before: undefined, more: false };
  let room = search.size;

  async function present() {
    await show(found.events, found.more);
    const short = found.events.length < room;
    footer.hidden = !found.more;
    update(footer, h("span", { class: "muted" }, short && `Searched back to event ${number(found.before ?? 0)}.`), button(short ? "Search further" : "Show older", older));
  }

  async function newer() {
    const fresh = await lookBack(search, { after: found.events[0]?.position }, signal);
    // If there is more than that, the new events do not reach those that are shown.
    found = fresh.more || found.events.length === 0 ? fresh : { ...found, events: [...fresh.events, ...found.events] };
    if (found.events.length > room) found = { events: found.events.slice(0, room), before: found.events[room - 1].position, more: true };
    await present();
  }

  async function older() {
    const { before } = found;
    room = found.events.length + search.size;
    const earlier = await lookBack(search, { before }, signal);
    if (found.before !== before) return; // the list has been replaced meanwhile
    found = { ...earlier, events: [...found.events, ...earlier.events] };
    await present();
  }

  await (search.follows ? live(signal, search.follows, newer) : newer());
  return footer;
}
