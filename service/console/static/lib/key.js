// The API key, which is kept for this tab alone.

import { ask } from "../ui/dialog.js";
import { field } from "../ui/fields.js";
import { h } from "./dom.js";

const STORED = "adesn-key";
let asking = null;

export const currentKey = () => sessionStorage.getItem(STORED);

/** Resolves to whether the user answered. Requests that are refused together share one prompt. */
export function askForKey(refusal) {
  asking ??= prompt(refusal).finally(() => (asking = null));
  return asking;
}

function prompt(refusal) {
  const input = h("input", {
    type: "password",
    autocomplete: "off",
    autofocus: true,
    required: Boolean(refusal),
    pattern: "[ -~]*",
    title: "A key holds ASCII characters only.",
  });
  const hint = "It is kept until this tab closes.";
  return ask({
    title: "API key",
    body: [
      h(
        "p",
        { role: refusal && "alert" },
        refusal ?? "Enter a key, or nothing to forget the present one.",
      ),
      field("Key", input, hint),
    ],
    label: "Use key",
    submit: () => sessionStorage.setItem(STORED, input.value.trim()),
  });
}
