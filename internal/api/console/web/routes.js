// Which pages there are, and who gets each.
import { fleetPage } from "./fleet.js";

/**
 * A page gets the parts of its path that start with ":" and its query, by name. The signal ends when the viewer leaves.
 * @typedef {(parameters: Record<string, string | undefined>, signal: AbortSignal) => HTMLElement | Promise<HTMLElement>} Page
 */

/**
 * @typedef {object} Section An entry of the navigation. It leads to the first of its pages.
 * @property {string} title
 * @property {import("./icons.js").IconName} icon
 * @property {string} key Goes there, after g.
 * @property {API.ServerStatus["role"][]} roles
 * @property {Record<string, Page>} pages By path.
 */

/** @type {Section[]} */
export const sections = [
  { title: "Fleet", icon: "box", key: "f", roles: ["admin", "member", "auditor"], pages: { "/": fleetPage } },
];
