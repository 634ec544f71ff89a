// Shows the page that the address's fragment names.
import { Failure, me } from "./api.js";
import { empty, pageHeader, problem, toasts } from "./components.js";
import { fill, h } from "./dom.js";
import { sections } from "./routes.js";

/** @import { Section } from "./routes.js" */

const retryMs = 1000;

export const mySections = () => sections.filter((section) => section.roles.includes(me.role));

/** @param {Section} section */
export const homeOf = (section) => `#${Object.keys(section.pages)[0]}`;

/** @param {string} address */
function find(address) {
  const [path, query] = address.split(/\?(.*)/);
  const parts = path.split("/");
  for (const section of mySections()) {
    for (const [pattern, page] of Object.entries(section.pages)) {
      const names = pattern.split("/");
      if (names.length !== parts.length || !names.every((name, i) => (name.startsWith(":") ? parts[i] : name === parts[i]))) continue;
      // Unlike decodeURIComponent, this takes any text.
      const named = names.flatMap((name, i) => (name.startsWith(":") ? [`${name.slice(1)}=${parts[i]}`] : []));
      return { section, page, parameters: Object.fromEntries(new URLSearchParams([query, ...named].join("&"))) };
    }
  }
  return undefined;
}

/**
 * Keeps main on the page of the address until signal ends. The old page stays until the new one is ready.
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {(section?: Section) => void} entered
 */
export function route(main, signal, entered) {
  let leave = new AbortController();
  async function show() {
    if (location.hash.startsWith("#ticket=")) return;
    if (["", "#/"].includes(location.hash)) history.replaceState(null, "", homeOf(mySections()[0]));
    leave.abort();
    leave = new AbortController();
    const visit = AbortSignal.any([signal, leave.signal]);
    const address = location.hash.slice(1);
    const found = find(address);
    entered(found?.section);
    document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
    toasts.replaceChildren();
    main.ariaBusy = "true";
    let content;
    try {
      content = (await found?.page(found.parameters, visit)) ?? h("div", { class: "page" }, pageHeader("Not found"), empty("There is no such page for your role", "", "search"));
    } catch (error) {
      if (visit.aborted) return;
      leave.abort();
      const failed = leave;
      if (error instanceof Failure && error.passing) setTimeout(() => leave === failed && !signal.aborted && show(), retryMs);
      return present(address, h("div", { class: "page" }, pageHeader("This page cannot be shown"), problem(error)));
    }
    if (!visit.aborted) present(address, content);
  }

  /**
   * @param {string} address
   * @param {HTMLElement} content
   */
  function present(address, content) {
    const before = main.dataset.path;
    fill(main, content);
    main.ariaBusy = null;
    main.dataset.path = address;
    document.title = `${main.querySelector("h1")?.textContent} · berth`;
    if (before === undefined || before.split("?")[0] === address.split("?")[0]) return;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show, { signal });
  show();
}
