// What surrounds every page.
import { me } from "./api.js";
import { badge, button, toasts } from "./components.js";
import { fill, h } from "./dom.js";
import { follow } from "./feed.js";
import { icon } from "./icons.js";
import { listenForShortcuts, showShortcuts } from "./keys.js";
import { homeOf, mySections, route } from "./router.js";
import { switchTheme } from "./theme.js";

export const brand = () => h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "", width: 26, height: 26 }), "berth");

/**
 * @param {API.ServerStatus} status
 * @param {AbortSignal} signal Ends with the session.
 * @param {() => Promise<void>} signOut
 */
export function showShell(status, signal, signOut) {
  const main = h("main", { tabindex: -1 });
  const connection = h("div", { role: "status" });
  const links = new Map(mySections().map((section) => [section, h("a", { href: homeOf(section) }, icon(section.icon), section.title)]));
  const quiet = /** @type {const} */ ({ kind: "quiet", iconOnly: true });
  fill(document.body,
    h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to content"),
    h("div", { class: "shell" },
      h("header", { class: "sidebar" },
        h("div", { class: "masthead" }, brand(), connection),
        h("nav", { "aria-label": "Main" }, [...links.values()]),
        h("div", { class: "account" },
          h("p", { title: `${status.node}, berth ${status.version}` }, h("span", { class: "strong" }, me.actor), me.role !== me.actor && h("span", { class: "muted" }, me.role)),
          button("Switch theme", switchTheme, { ...quiet, icon: "theme" }),
          button("Keyboard shortcuts", showShortcuts, { ...quiet, icon: "keyboard" }),
          button("Sign out", signOut, { ...quiet, icon: "leave" }))),
      main),
    toasts);
  follow(status.position, signal, (connected) => fill(connection, connected ? badge("Live", "good") : badge("Offline", "warn")));
  listenForShortcuts(signal);
  route(main, signal, (current) => links.forEach((link, section) => (link.ariaCurrent = section === current ? "page" : null)));
}
