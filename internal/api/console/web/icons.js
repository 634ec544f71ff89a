import { svg } from "./dom.js";

/** Strokes on a grid of 16. */
const paths = {
  box: "M8 1.8l5.5 3v6.4L8 14.2l-5.5-3V4.8zM2.7 4.9L8 7.8l5.3-2.9M8 7.8V14",
  runs: "M1.8 6.2h3.6v3.6H1.8zM10.6 2h3.6v3.6h-3.6zM10.6 10.4h3.6V14h-3.6zM5.4 8H8M10.6 3.8H8v8.4h2.6",
  pairings: "M2.5 5.2h11L11 2.7M13.5 10.8h-11L5 13.3",
  drafts: "M2.5 13.5l.7-3.1 7.7-7.7a1 1 0 0 1 1.4 0l1 1a1 1 0 0 1 0 1.4l-7.7 7.7zM9.5 4.2l2.3 2.3",
  search: "M7 2.3a4.7 4.7 0 1 0 0 9.4 4.7 4.7 0 0 0 0-9.4zM10.5 10.5l3.3 3.3",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.4",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 5h4.8M8 8h6M8 11h4.8",
  keyboard: "M1.8 4h12.4v8H1.8zM4.5 6.6h.1M8 6.6h.1M11.4 6.6h.1M5.5 9.5h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11.3 5.2L14 8l-2.7 2.8",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.8 3l8 5-8 5z",
  trash: "M2.5 4.3h11M6 4.3V2.5h4v1.8M4 4.3l.6 9.2h6.8l.6-9.2",
  copy: "M5.5 5.5h8v8h-8zM3 10.5h-.5v-8h8V3",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  shield: "M8 1.8l5 1.9v4c0 3-2 5.3-5 6.5-3-1.2-5-3.5-5-6.5v-4z",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: paths[name] }));
}
