// Modal questions.

import { fill, h } from "../lib/dom.js";
import { problem, whileBusy } from "./states.js";

/** Resolves to whether `submit` succeeded. If it fails, the dialog stays open and says why. */
export function ask({ title, body, label, submit, kind = "primary" }) {
  const trouble = h("div");
  const go = submit && h(`button.button.${kind}`, {}, label);
  const leave = h(
    "button.button",
    { type: "button", onclick: () => dialog.close() },
    submit ? "Cancel" : "Close",
  );
  const form = h(
    "form.stack",
    {},
    h("h2", {}, title),
    body,
    trouble,
    h("div.actions.end", {}, leave, go),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  form.onsubmit = (event) => {
    event.preventDefault();
    const finish = async () => {
      await submit();
      dialog.close("done");
    };
    whileBusy(go, finish, (error) => fill(trouble, problem(error)));
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}
