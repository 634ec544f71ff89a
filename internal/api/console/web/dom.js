// Makes DOM nodes. A string always becomes a text node, and the page's policy refuses every way to parse markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/**
 * Attributes by name. A function under "onclick" and the like is a listener. False, null and undefined leave one out, but
 * for "aria-" a boolean is spelt out. "style" is an object of CSS properties, as the policy refuses the attribute.
 * @typedef {Record<string, string | number | boolean | null | undefined | Record<string, string | number> | ((event: any) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (typeof value === "object") Object.entries(value).forEach(([property, to]) => element.style.setProperty(property, String(to)));
    else if (typeof value !== "boolean" || name.startsWith("aria-")) element.setAttribute(name, String(value));
    else element.toggleAttribute(name, value);
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {Child[]} children */
function nodesOf(children) {
  return children.flat(2).flatMap((child) => (child instanceof Node ? [child] : child || child === 0 ? [new Text(String(child))] : []));
}

const focusable = "a[href], button, input, select, textarea, summary, [tabindex]";

/**
 * Replaces an element's children. If the focus was among them it goes to its successor: the one with the same data-key or
 * else the same link or text, in the row with the same data-key.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const identity = focused && focused !== parent && parent.contains(focused) ? identityOf(focused) : undefined;
  parent.replaceChildren(...nodesOf(children));
  if (identity === undefined) return;
  const successor = [...parent.querySelectorAll(focusable)].find((element) => identityOf(element) === identity) ?? parent.closest("[tabindex]");
  if (successor instanceof HTMLElement || successor instanceof SVGElement) successor.focus({ preventScroll: true });
}

/** @param {Element} element */
function identityOf(element) {
  const row = element.parentElement?.closest("[data-key]")?.getAttribute("data-key");
  return `${row} ${element.getAttribute("data-key") ?? element.getAttribute("href") ?? element.textContent}`;
}

/**
 * Returns the address of a page: href(["boxes", id], {tab: "commands"}).
 * @param {(string | number)[]} path
 * @param {Record<string, string | number | undefined>} [query]
 */
export function href(path, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))));
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/**
 * Like fill, but changes only what differs, so that a click, a selection or the focus outlasts it. Elements are paired by
 * data-key, or else by order. One that stays keeps its listeners, so those must hold nothing that its key does not fix.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  /** @param {Node} node */
  const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
  const present = Map.groupBy([...parent.childNodes], keyOf);
  const wanted = nodesOf(children).map((node) => patched(present.get(keyOf(node))?.shift(), node));
  for (const unused of [...present.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node | undefined} old
 * @param {Node} node
 */
function patched(old, node) {
  if (!old || old.isEqualNode(node)) return old ?? node;
  if (old instanceof Element && node instanceof Element) {
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) {
      if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    update(old, [...node.childNodes]);
  } else {
    old.nodeValue = node.nodeValue;
  }
  return old;
}
