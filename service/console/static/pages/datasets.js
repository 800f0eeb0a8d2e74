// The first page: somewhere to drop a file, and the files that are there already.

import { h } from "../lib/dom.js";
import { ago, count, duration } from "../lib/format.js";
import { route } from "../lib/router.js";
import { listing } from "../ui/listing.js";
import { card, heading, link } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { uploader } from "./upload.js";

export const datasetName = (dataset) => dataset.name || dataset.id;

export async function datasetsPage(visit) {
  const list = listing(visit, {
    path: "v1/datasets",
    columns: [
      ["Name", (each) => link(route`datasets/${each.id}`, datasetName(each))],
      ["Rows", (each) => count(each.rows), "number"],
      ["Columns", (each) => count(each.columns.length), "number"],
      ["Step", (each) => (each.step_seconds ? duration(each.step_seconds) : "–"), "short"],
      ["Uploaded", (each) => ago(each.created_at), "short"],
    ],
    nothing: () => empty("No datasets yet", h("p", {}, "Files that you upload are listed here.")),
  });
  await list.refresh();
  return [
    heading("Forecast a time series", [
      "Upload an export, train a model, and see how it would have done.",
    ]),
    uploader(visit.file, visit.signal),
    card({ title: "Datasets" }, list.element),
  ];
}
