// Which pages there are, and who gets each.
import { auditPage } from "./audit.js";
import { boxPage } from "./box.js";
import { draftsPage } from "./drafts.js";
import { fleetPage } from "./fleet.js";
import { pairingsPage } from "./pairings.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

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
  { title: "Fleet", icon: "box", key: "f", roles: ["admin", "member", "auditor"], pages: { "/": fleetPage, "/boxes/:box": boxPage } },
  { title: "Runs", icon: "runs", key: "r", roles: ["admin", "member", "auditor"], pages: { "/runs": runsPage, "/runs/:id": runPage } },
  { title: "Pairings", icon: "pairings", key: "p", roles: ["admin", "member", "auditor"], pages: { "/pairings": pairingsPage } },
  { title: "Drafts", icon: "drafts", key: "d", roles: ["admin", "member"], pages: { "/drafts": draftsPage, "/drafts/:id": draftsPage } },
  { title: "Audit", icon: "search", key: "a", roles: ["admin", "member", "auditor", "publisher"], pages: { "/audit": auditPage } },
];
