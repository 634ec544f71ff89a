// Keeps the bearer. A ticket's session is shared by the tabs of this origin. A pasted token lasts longer, so it stays in its tab.

const key = "berth.bearer";

export function bearer() {
  return sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "";
}

/** @param {string} secret */
export function keepSession(secret) {
  sessionStorage.removeItem(key);
  localStorage.setItem(key, secret);
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(key, token);
}

/**
 * Forgets a bearer, and leaves any that has taken its place.
 * @param {string} secret
 */
export function forget(secret) {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(key) === secret) storage.removeItem(key);
  }
}
