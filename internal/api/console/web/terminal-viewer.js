// A connection to one terminal, which comes back by itself after it was lost.

/**
 * @typedef {import("./terminal-screen.js").Size} Size
 * @typedef {{exit?: number, error?: API.Error}} Ending
 * @typedef {object} Options
 * @property {string} token
 * @property {string} box
 * @property {string} terminal
 * @property {Size} size
 * @property {(picture: import("./terminal-screen.js").Picture) => void} draw
 * @property {() => void} lost
 * @property {(ending: Ending) => void} ended
 */

const maxMessage = 16 << 10;
/** The server sends a picture every five seconds at the least. */
const silenceMs = 20_000;
const firstRetryMs = 250;
const longestRetryMs = 5000;
const passing = ["unavailable", "overloaded", "no_quorum"];

export class Viewer {
  #options;
  /** @type {WebSocket | undefined} */
  #socket;
  #retryMs = firstRetryMs;
  #timer = 0;
  #shown = false;

  /** @param {Options} options */
  constructor(options) {
    this.#options = { ...options };
    this.#connect();
  }

  /**
   * Keys that are typed without a connection are dropped, since they would act on a screen that nobody saw.
   * @param {string} keys
   */
  type(keys) {
    const bytes = new TextEncoder().encode(keys);
    for (let at = 0; at < bytes.length; at += maxMessage) this.#send(bytes.subarray(at, at + maxMessage));
  }

  /** @param {Size} size */
  resize(size) {
    if (size.cols === this.#options.size.cols && size.rows === this.#options.size.rows) return;
    this.#options.size = size;
    this.#send(JSON.stringify({ size }));
  }

  close() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }

  /** @param {string | Uint8Array<ArrayBuffer>} message */
  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/console/terminal`));
    socket.onopen = () => {
      const { token, box, terminal, size } = this.#options;
      socket.send(JSON.stringify({ token, box, terminal, size }));
    };
    socket.onmessage = (event) => this.#receive(JSON.parse(event.data));
    socket.onclose = () => this.#retry();
    this.#expect();
  }

  #expect() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry(), silenceMs);
  }

  /** @param {import("./terminal-screen.js").Picture | Ending} message */
  #receive(message) {
    if ("state" in message) {
      if ((this.#shown ||= message.viewers > 0)) this.#retryMs = firstRetryMs;
      this.#options.draw(message);
      this.#send(JSON.stringify({ drawn: true }));
      return this.#expect();
    }
    const code = message.error?.code ?? "";
    // A terminal drops a viewer that has fallen behind, and would take it again.
    if (passing.includes(code) || (code === "terminal_refused" && this.#shown)) return this.#retry();
    this.close();
    this.#options.ended(message);
  }

  #retry() {
    this.close();
    this.#shown = false;
    this.#options.lost();
    this.#timer = setTimeout(() => this.#connect(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, longestRetryMs);
  }
}
