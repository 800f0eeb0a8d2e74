// Light or dark: the system's choice, until the user makes one.

const STORED = "adesn-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
const chosen = () => localStorage.getItem(STORED) ?? (system.matches ? "dark" : "light");

function apply() {
  root.dataset.theme = chosen();
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  localStorage.setItem(STORED, chosen() === "dark" ? "light" : "dark");
  apply();
}

/** One of the style sheet's colours, for what is drawn by script. */
export const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

system.addEventListener("change", apply);
apply();
