// Calls the HTTP API. The types in API are derived from its OpenAPI document by `npm run check` in fixtures/clients.
import { betweenClicks } from "./press.js";

/** A refusal or a failure, with what to do about it. */
export class Failure extends Error {
  /** @param {API.Error} error */
  constructor({ code, message, remedy }) {
    super(message);
    this.code = code;
    this.remedy = remedy;
    /** The same request may succeed once the server is back. */
    this.passing = ["server_unreachable", "unavailable", "no_quorum"].includes(code);
  }
}

/** Who is signed in. It is filled in before any page is made. */
export const me = { actor: "", role: /** @type {API.ServerStatus["role"]} */ ("publisher"), token: "" };

/** Whether the role may change anything. On which boxes is for the server to say. */
export const mayAct = () => me.role === "admin" || me.role === "member";

/** Gets "ended" when the server no longer takes the bearer. */
export const sessionEvents = new EventTarget();

/**
 * Fetches a path as the one who is signed in, and throws a Failure unless that succeeds.
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {string} [token]
 */
export async function send(path, options = {}, token = me.token) {
  const response = await fetch(path, { ...options, headers: { ...options.headers, Authorization: `Bearer ${token}` } }).catch((error) => {
    throw options.signal?.aborted ? error : unreachable("the server gives no answer");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => undefined);
  if (response.status === 401 && token && token === me.token) sessionEvents.dispatchEvent(new Event("ended"));
  throw body?.error ? new Failure(body.error) : unreachable(`the answer has the status ${response.status}`);
}

/** @param {string} message */
function unreachable(message) {
  return new Failure({ code: "server_unreachable", message, remedy: "see whether it runs, with `berth server status`" });
}

/**
 * Settles only while nothing is being pressed, so that it is safe to draw, and gives no answer once signal has ended.
 * @template {keyof API.Operations} Name
 * @param {Name} name
 * @param {API.Operations[Name]["request"]} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<API.Operations[Name]["answer"]>}
 */
export async function call(name, request, signal) {
  return send(`/v1/${name}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request), signal })
    .then((response) => response.json().catch(() => Promise.reject(unreachable("the answer was cut off"))))
    .finally(() => betweenClicks().then(() => signal?.throwIfAborted()));
}

/**
 * Returns the text of bytes that the API gives in base64.
 * @param {string} [encoded]
 */
export function decodeText(encoded = "") {
  const binary = atob(encoded);
  return new TextDecoder().decode(new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i)));
}
