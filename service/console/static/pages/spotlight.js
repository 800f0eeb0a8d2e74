// Small live charts of the first few items of a list.

import { timeline } from "../charts/timeline.js";
import { h } from "../lib/dom.js";
import { update } from "../ui/parts.js";

const SLOTS = 3;
export const SPOTLIGHT_ROWS = 120;

/** `title(item)` gives elements, and `frame(item)` resolves to what its chart shows. */
export function spotlight(signal, { title, frame }) {
  const slots = Array.from({ length: SLOTS }, () => {
    const [caption, chart] = [h("header"), timeline({ label: "Latest rows", signal, still: true })];
    return {
      caption,
      chart,
      element: h("section.card.spot", { hidden: true }, caption, chart.element),
    };
  });

  async function showOne({ caption, chart, element }, item) {
    element.hidden = !item;
    if (!item) return;
    // One item that is damaged or has just gone must not stop the list.
    const rows = await frame(item).catch((error) => void chart.fail(error));
    update(caption, title(item));
    if (rows) chart.show(rows);
  }

  return {
    element: h(
      "div.columns.spots",
      {},
      slots.map((slot) => slot.element),
    ),
    show: (items) => Promise.all(slots.map((slot, at) => showOne(slot, items[at]))),
  };
}
