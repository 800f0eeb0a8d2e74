// What is shown in place of content: loading, empty and failed.

import { fill, h } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { icon } from "./icons.js";

export const loading = (text = "Loading…") =>
  h("div.loading", { role: "status" }, h("span.spinner"), text);

export const empty = (title, ...advice) =>
  h("div.empty", {}, icon("pulse"), h("h2", {}, title), advice);

/** `tone` is good, info or warning. */
export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, {}, icon(tone), h("div", {}, content));

export const problem = (error) =>
  h("div.notice.bad", { role: "alert" }, icon("warning"), h("div", {}, error.message));

export const backLink = () => h("a.button", { href: "#/" }, "Go to the start");

export function failure(error, retry, ...actions) {
  const titles = {
    0: "No connection",
    401: "A key is needed",
    403: "Not allowed",
    404: "Not found",
  };
  const again = h(
    "button.button.primary",
    { onclick: retry },
    error.status === 401 ? "Enter a key" : "Try again",
  );
  return h(
    "div.empty.failed",
    { role: "alert" },
    icon("warning"),
    h("h1", {}, titles[error.status] ?? "This page cannot be shown"),
    h("p", {}, error.message),
    h("div.actions", {}, again, actions),
  );
}

/** Not `disabled`, which would drop the keyboard's focus. */
export async function whileBusy(control, action, onError) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaBusy = null;
  }
}

/** Refreshes now and then repeatedly. Returns a mark that says whether the page is up to date. */
export async function keepLive(signal, refresh) {
  await refresh();
  const mark = h("span.live", { role: "status" }, "Live");
  poll(signal, refresh, (error) => {
    const text = !error
      ? "Live"
      : `${error.passing ? "Reconnecting" : "Stopped"}: ${error.message}`;
    mark.classList.toggle("lost", Boolean(error));
    if (mark.textContent !== text) fill(mark, text);
  });
  return mark;
}
