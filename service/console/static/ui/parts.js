// The pieces that pages are laid out from.

import { h } from "../lib/dom.js";
import { number, words } from "../lib/format.js";

const TONES = {
  succeeded: "good",
  live: "good",
  normal: "good",
  current: "good",
  running: "info",
  training: "info",
  collecting: "info",
  silent: "warning",
  problem: "warning",
  failed: "bad",
  alert: "bad",
  ongoing: "bad",
};

export const link = (href, text) => h("a", { href }, text);

export const heading = (title, facts, ...actions) =>
  h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h("h1", {}, title),
      h(
        "p.meta",
        {},
        facts.filter(Boolean).map((fact) => h("span", {}, fact)),
      ),
    ),
    h("div.actions", {}, actions),
  );

export const card = ({ title, hint, tools }, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    title &&
      h(
        "header",
        {},
        h("div", {}, h("h2", {}, title), hint && h("p.hint", {}, hint)),
        h("div.actions", {}, tools),
      ),
    content,
  );

export const stat = (label, value, hint) =>
  h("div.stat", {}, h("span", {}, label), h("strong", {}, value), h("span.hint", {}, hint));

export const badge = (state) => h(`span.badge.${TONES[state] ?? "plain"}`, {}, words(state));

export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export const settings = (spec) =>
  facts(
    Object.entries(spec).map(
      ([name, value]) => value != null && [words(name), [value].flat().join(", ")],
    ),
  );

export const labels = (pairs) =>
  h(
    "span.labels",
    {},
    Object.entries(pairs).map(([name, value]) => h("code", {}, `${name}="${value}"`)),
  );

/** An anomaly score: 1 is the band's edge, and the bar is full at 3. */
export const score = (value) =>
  h(
    "span.score",
    {},
    h("meter", { max: 3, low: 1, high: 2, optimum: 0, value: value ?? 0, "aria-hidden": "true" }),
    number(value, 2),
  );

/** `columns` is a list of [heading, item => content, optional class]. */
export function table(columns, items) {
  const cell = (tag, kind, content) => h(kind ? `${tag}.${kind}` : tag, {}, content);
  const head = h(
    "tr",
    {},
    columns.map(([name, , kind]) => cell("th", kind, name)),
  );
  const rows = items.map((item) =>
    h(
      "tr",
      {},
      columns.map(([, show, kind]) => cell("td", kind, show(item))),
    ),
  );
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}

/** Swaps live content only when it differs, and keeps the keyboard's place and the scroll. */
export function update(holder, ...children) {
  const next = h("div", {}, children);
  if (next.innerHTML === holder.innerHTML) return;
  const controls = () => [...holder.querySelectorAll("a, button")];
  const identity = (control) => control.hash ?? control.textContent;
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  const { scrollLeft = 0, scrollTop = 0 } = holder.querySelector(".scroll") ?? {};
  holder.replaceChildren(...next.childNodes);
  holder.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
  controls()
    .find((control) => identity(control) === focused)
    ?.focus({ preventScroll: true });
}
