// Shows the page that the address names, and ends the one before.

import { backLink, failure, loading } from "../ui/states.js";
import { fill } from "./dom.js";

let pages;
let visit;

/** `state` survives a reload but is in no link; `file` is for this showing alone. */
export function navigate(hash, { replace = false, state = null, file } = {}) {
  history[replace ? "replaceState" : "pushState"](state, "", hash || "#/");
  show(file);
}

/** A template tag: route`models/${name}` is that page's address. */
export const route = (texts, ...names) =>
  `#/${String.raw(texts, ...names.map(encodeURIComponent))}`;

/**
 * `table` maps a path, with * for each name in it, to a page: an async function from
 * `{names, query, state, file, signal}` to elements. The signal aborts when the page is left.
 */
export function startRouter(table) {
  pages = table;
  addEventListener("hashchange", () => show());
  show();
}

async function show(file) {
  const first = !visit;
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const main = fill(document.querySelector("main"), loading());
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  const parts = path.split("/");
  const section = `#/${parts[0] || "datasets"}`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  let content;
  try {
    const pattern = parts.map((part, at) => (at % 2 ? "*" : part)).join("/");
    if (!Object.hasOwn(pages, pattern)) throw new Error("The console has no page at this address.");
    const names = parts.filter((_, at) => at % 2).map(decodeURIComponent);
    const query = new URLSearchParams(search);
    content = await pages[pattern]({ names, query, state: history.state, file, signal });
  } catch (error) {
    content = failure(error, () => show(), backLink());
  }
  if (signal.aborted) return;
  fill(main, content);
  document.title = [main.querySelector("h1")?.textContent, "ADESN"].filter(Boolean).join(" · ");
  if (!first) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}
