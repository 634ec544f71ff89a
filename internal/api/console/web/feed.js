// The one connection over which a tab follows the log.
import { call, send } from "./api.js";
import { report } from "./components.js";

/** After a longer absence, pages load afresh instead of hearing of all that they have missed. */
const maxBacklog = 2000;
/** The server sends something at least every 15 seconds. */
const silenceMs = 45_000;
const minRestMs = 150;
const maxRestMs = 3000;

/** @type {Set<(event?: API.Event) => void>} Each is called without an event when it may have missed some. */
const listeners = new Set();

/**
 * Calls listener with each new event that the viewer may see.
 * @param {AbortSignal} signal
 * @param {(event: API.Event) => void} listener
 * @param {() => void} [resumed] Called after a break, in which events may have been left out.
 */
function onEvent(signal, listener, resumed) {
  if (signal.aborted) return;
  /** @param {API.Event} [event] */
  const hear = (event) => (event ? listener(event) : resumed?.());
  listeners.add(hear);
  signal.addEventListener("abort", () => listeners.delete(hear));
}

/**
 * Runs load now, and again after events that matter and after a break. Runs never overlap, and rest in between for longer
 * the longer they take. It fails if the first run does, and otherwise returns a function that asks for another.
 * @param {AbortSignal} signal
 * @param {(event: API.Event) => boolean} matters
 * @param {() => Promise<unknown>} load
 */
export async function live(signal, matters, load) {
  let busy = true;
  let stale = false;
  async function refresh() {
    stale = true;
    if (busy) return;
    for (busy = true; stale && !signal.aborted; ) {
      stale = false;
      const began = performance.now();
      await load().catch((error) => error.passing || report(error)); // the shell shows an outage
      await pause(Math.min(Math.max(minRestMs, 3 * (performance.now() - began)), maxRestMs));
    }
    busy = false;
  }
  onEvent(signal, (event) => matters(event) && refresh(), refresh);
  await load().finally(() => (busy = false));
  if (stale) refresh();
  return refresh;
}

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Follows the log from a position until signal ends. A hidden tab lets go, as a browser has only six connections to a server.
 * @param {number} position
 * @param {AbortSignal} signal
 * @param {(connected: boolean) => void} show
 */
export async function follow(position, signal, show) {
  for (let first = true, failures = 0; !signal.aborted; first = false) {
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const cut = new AbortController();
    const connection = AbortSignal.any([signal, cut.signal]);
    document.addEventListener("visibilitychange", () => cut.abort(), { signal: connection });
    try {
      if (!first) {
        const { position: end } = await call("server.status", {}, connection);
        if (end < position || end - position > maxBacklog) position = end;
      }
      const response = await send(`/v1/events?after=${position}`, { signal: connection });
      failures = 0;
      show(true);
      if (!first) listeners.forEach((hear) => hear());
      for await (const { id, data } of messagesOf(response, cut)) {
        position = Number(id);
        if (data) announce(JSON.parse(data));
      }
    } catch {
      failures++;
    }
    cut.abort();
    if (document.hidden) continue;
    show(false);
    await pause(Math.min(200 * 2 ** failures, 5000));
  }
}

/** @param {API.Event} event */
function announce(event) {
  for (const hear of listeners) {
    try {
      hear(event);
    } catch (error) {
      reportError(error); // and the feed goes on
    }
  }
}

/**
 * Reads Server-Sent Events. EventSource cannot send a bearer.
 * @param {Response} response
 * @param {AbortController} cut
 */
async function* messagesOf(response, cut) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const watchdog = setTimeout(() => cut.abort(), silenceMs);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const messages = (rest + value).split("\n\n");
    rest = messages.pop() ?? "";
    for (const message of messages) {
      const [id, data] = message.split("\n").map((line) => line.slice(line.indexOf(": ") + 2));
      yield { id, data };
    }
  }
}
