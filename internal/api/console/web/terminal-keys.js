// What an xterm sends for keys and pastes.

const ESC = "\x1b";

/** @type {Record<string, string>} */
const cursorKeys = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
/** @type {Record<string, string>} */
const firstFunctionKeys = { F1: "P", F2: "Q", F3: "R", F4: "S" };
/** @type {Record<string, number>} */
const numberedKeys = { Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21, F11: 23, F12: 24 };
/** @type {Record<string, string>} */
const controlKeys = { Enter: "\r", Tab: "\t", Backspace: "\x7f", Escape: ESC };
/** @type {Record<string, string>} */
const withControl = { " ": "\0", 2: "\0", 3: ESC, 4: "\x1c", 5: "\x1d", 6: "\x1e", 7: "\x1f", 8: "\x7f", "/": "\x1f", "-": "\x1f", "?": "\x7f" };

/**
 * Returns undefined for a key that is the browser's, or whose text comes as input.
 * @param {KeyboardEvent} event
 * @param {boolean} applicationArrows
 * @returns {string | undefined}
 */
export function encodeKey(event, applicationArrows) {
  const { key, shiftKey, altKey, ctrlKey } = event;
  if (event.metaKey || event.getModifierState("AltGraph")) return undefined;
  const modifiers = 1 + Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  const letter = cursorKeys[key] ?? firstFunctionKeys[key];
  if (letter && modifiers > 1) return `${ESC}[1;${modifiers}${letter}`;
  if (letter) return ESC + (applicationArrows || key in firstFunctionKeys ? "O" : "[") + letter;
  if (key in numberedKeys) return `${ESC}[${numberedKeys[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (key === "Tab" && shiftKey) return `${ESC}[Z`;
  const meta = altKey ? ESC : "";
  if (key === "Backspace" && ctrlKey) return `${meta}\b`;
  if (key in controlKeys) return meta + controlKeys[key];
  if (key.length > 1) return undefined;
  if (ctrlKey) {
    const control = controlOf(event);
    return control && meta + control;
  }
  // A Mac's Option key types characters of its own, such as the @ of a German keyboard.
  return altKey && !navigator.userAgent.includes("Mac") ? ESC + key : undefined;
}

/** @param {KeyboardEvent} event */
function controlOf({ key, code }) {
  // On a layout without Latin letters, the key's place counts.
  const latin = key > "~" && code.startsWith("Key") ? code.slice(3) : key;
  return /^[@-_a-z]$/.test(latin) ? String.fromCharCode(latin.charCodeAt(0) & 0x1f) : withControl[key];
}

/**
 * Leaves out control characters, with which a paste could end its own brackets and run as keys.
 * @param {string} text
 * @param {boolean} bracketed
 */
export function encodePaste(text, bracketed) {
  const plain = text.replace(/\r?\n/g, "\r").replace(/[^\P{Cc}\t\r]/gu, "");
  return bracketed ? `${ESC}[200~${plain}${ESC}[201~` : plain;
}
