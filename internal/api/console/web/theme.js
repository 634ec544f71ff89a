// Light or dark: the system's, unless the viewer has switched to the other.

const key = "berth.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(key) ?? "system";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(key) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(key);
  else localStorage.setItem(key, next);
  applyTheme();
}
