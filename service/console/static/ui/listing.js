// One page of an API listing, as a table. The page's number is in the address.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { table, update } from "./parts.js";

const PAGE_SIZE = 50;

/** Returns the `element`, blank until the first `refresh`, which resolves to the items shown. */
export function listing({ query, signal }, { path, filter, order, columns, nothing }) {
  const element = h("div.listing");
  const offset = Math.max(0, parseInt(query.get("offset")) || 0);

  function turn(label, to) {
    const search = new URLSearchParams(query);
    search.set("offset", to);
    return h("a.button", { href: `${location.hash.split("?")[0] || "#/"}?${search}` }, label);
  }

  async function refresh() {
    const page = await get(path, { ...filter, offset, limit: PAGE_SIZE }, signal);
    if (order) page.items.sort(order);
    const shown = page.items.length
      ? `${count(offset + 1)}–${count(offset + page.items.length)}`
      : "None";
    const pager =
      (offset > 0 || page.next_offset != null) &&
      h(
        "footer.actions.end",
        {},
        h("span.hint", {}, `${shown} of ${count(page.total)}`),
        offset > 0 && turn("Previous", Math.max(0, offset - PAGE_SIZE)),
        page.next_offset != null && turn("Next", page.next_offset),
      );
    update(element, page.total ? [table(columns, page.items), pager] : nothing());
    return page.items;
  }

  return { element, refresh };
}
