// Buttons, which show that they are busy and report their own failures.

import { remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { navigate } from "../lib/router.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";
import { whileBusy } from "./states.js";

export function button(label, action, { kind = "plain", symbol } = {}) {
  const element = h(`button.button.${kind}`, { type: "button" }, symbol && icon(symbol), label);
  element.onclick = () => whileBusy(element, action, explain);
  return element;
}

export const iconButton = (symbol, label, onclick) =>
  h(
    "button.button.quiet.square",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(symbol),
  );

/** Asks first. `query` gives the request's parameters once the user has answered. */
export function deleteButton({ what, consequence, path, query, then }) {
  const submit = async () => {
    await remove(path, query?.());
    navigate(then, { replace: true });
  };
  const confirm = () =>
    ask({ title: `Delete ${what}?`, body: consequence, label: "Delete", kind: "danger", submit });
  return button("Delete", confirm, { symbol: "trash" });
}

function explain(error) {
  if (error.name !== "AbortError")
    ask({ title: "That did not work", body: h("p", { role: "alert" }, error.message) });
}
