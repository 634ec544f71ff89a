// What the fleet's page and a box's share.
import { badge } from "./components.js";
import { visible } from "./format.js";

/** @type {Record<API.Box["state"], import("./components.js").Tone>} */
export const boxTones = {
  running: "good",
  booting: "busy",
  paused: "warn",
  asleep: "rest",
  removing: "neutral",
  unknown: "bad",
  removed: "neutral",
  failed: "bad",
  gone: "bad",
};

/** @param {API.Box} box */
export const stateBadge = (box) => badge(box.state, boxTones[box.state]);

/** @param {API.Box} box */
export const hasEnded = (box) => ["removed", "failed", "gone"].includes(box.state);

/** @param {API.Box} box */
export const labelsOf = (box) => Object.entries(box.labels ?? {}).map(([key, value]) => visible(`${key}=${value}`));
