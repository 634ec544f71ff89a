// How the states of runs and steps are shown.
import { badge } from "./components.js";
import { h } from "./dom.js";
import { duration } from "./format.js";

/** @type {Record<string, import("./components.js").Tone>} */
const tones = { running: "busy", waiting: "warn", succeeded: "good", failed: "bad", cancelled: "rest" };

/** @param {string} state */
export const toneOf = (state) => tones[state] ?? "neutral";

/** @param {string} state */
export const stateBadge = (state) => badge(state, toneOf(state));

/** @param {{state: string}} runOrStep */
export const isUnderWay = ({ state }) => state === "running" || state === "waiting";

/** @param {API.RunStep} step */
export const signalOf = (step) => step.waitsFor?.match(/^signal (.+)/)?.[1];

/** @param {string} since */
const ageOf = (since) => duration(Math.max(1000, Math.floor((Date.now() - Date.parse(since)) / 1000) * 1000));

/**
 * How long it took, or has taken so far.
 * @param {{state: string, startedAt?: string, endedAt?: string}} runOrStep
 */
export function elapsed(runOrStep) {
  const { startedAt, endedAt } = runOrStep;
  if (startedAt && isUnderWay(runOrStep)) return h("span", { "data-since": startedAt }, ageOf(startedAt));
  return startedAt && endedAt && h("span", {}, duration(Date.parse(endedAt) - Date.parse(startedAt)));
}

/**
 * Keeps what elapsed has made current.
 * @param {AbortSignal} signal
 */
export function tickElapsed(signal) {
  const timer = setInterval(() => {
    if (signal.aborted) return clearInterval(timer);
    for (const element of document.querySelectorAll("[data-since]")) element.textContent = ageOf(element.getAttribute("data-since") ?? "");
  }, 1000);
}
