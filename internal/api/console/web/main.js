// Signs in, and shows either the shell or the way to it.
import { Failure, me, send, sessionEvents } from "./api.js";
import { copyable, problem } from "./components.js";
import { fill, h } from "./dom.js";
import { refreshTimes } from "./format.js";
import { bearer, forget, keepSession, keepToken } from "./session.js";
import { brand, showShell } from "./shell.js";
import { applyTheme } from "./theme.js";

const ticketMark = "#ticket=";
const sessionEnded = new Failure({
  code: "unauthenticated",
  message: "your session has ended",
  remedy: "that happens after 12 hours, when the server restarts, and when its token ends. Run `berth console` to come back",
});

let session = new AbortController();

async function start() {
  try {
    if (location.hash.startsWith(ticketMark)) {
      const ticket = location.hash.slice(ticketMark.length);
      history.replaceState(null, "", "#/");
      const response = await send("session", { method: "POST", body: ticket }, "none");
      keepSession((await response.json()).token);
    }
  } catch (error) {
    if (!bearer()) return showSignIn(error);
  }
  const token = bearer();
  if (!token) return showSignIn();
  await enter(token).catch((error) => (error.code === "unauthenticated" ? leave(token, sessionEnded) : showSignIn(error)));
}

/** @param {string} token */
async function enter(token) {
  /** @type {API.ServerStatus} */
  const status = await (await send("/v1/server.status", { method: "POST" }, token)).json();
  session.abort();
  session = new AbortController();
  Object.assign(me, { actor: status.actor, role: status.role, token });
  showShell(status, session.signal, signOut);
}

async function signOut() {
  const { token } = me;
  endSession();
  // A server that cannot be told has most likely stopped, which ends the session too.
  await send("session", { method: "DELETE" }, token).catch(() => {});
  leave(token);
}

function endSession() {
  session.abort();
  me.token = "";
}

/**
 * @param {string} token
 * @param {unknown} [reason]
 */
function leave(token, reason) {
  forget(token);
  showSignIn(reason);
}

/** @param {unknown} [reason] */
function showSignIn(reason) {
  endSession();
  const notice = h("div", {}, reason ? problem(reason) : "");
  const field = h("input", { id: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off", placeholder: "berth_…" });
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    const token = field.value.trim();
    enter(token).then(() => keepToken(token), (error) => {
      if (error.code === "unauthenticated") error.remedy = "get one from `berth token create`";
      fill(notice, problem(error));
    });
  }
  document.title = "Sign in · berth";
  fill(document.body,
    h("main", { class: "sign-in" },
      brand(),
      h("div", { class: "card padded stack" },
        h("h1", {}, "Sign in"),
        notice,
        h("p", { class: "muted" }, "Run this in a terminal. It opens the console, signed in as you."),
        copyable("berth console"),
        h("form", { class: "field", onsubmit: submit },
          h("label", { for: "token" }, "Or paste a token"),
          h("div", { class: "row" }, field, h("button", { class: "button primary" }, "Sign in")),
          h("p", { class: "muted small" }, "It is kept in this tab only.")))));
}

sessionEvents.addEventListener("ended", () => leave(me.token, sessionEnded));
addEventListener("hashchange", () => location.hash.startsWith(ticketMark) && start());
addEventListener("storage", (event) => {
  applyTheme();
  if (!me.token && event.newValue && event.newValue === bearer()) start(); // another tab has signed in
});
setInterval(refreshTimes, 5000);
applyTheme();
start();
