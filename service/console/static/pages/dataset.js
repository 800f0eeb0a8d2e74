// A dataset: its chart, what was understood of the file, and the form that trains a model on it.

import { outline } from "../charts/outline.js";
import { download, get, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, number, plural } from "../lib/format.js";
import { button, deleteButton } from "../ui/buttons.js";
import { card, facts, heading, table } from "../ui/parts.js";
import { datasetName } from "./datasets.js";
import { trainForm } from "./train.js";
import { readAgainButton } from "./upload.js";

const TINTS = ["accent", "second", "third", "fourth", "fifth", "actual"];

export async function datasetPage({ names: [id], signal }) {
  const [dataset, models] = await Promise.all([
    get(v1`datasets/${id}`, {}, signal),
    get("v1/models", { limit: 1000 }, signal),
  ]);
  const chart = outline({ dataset, label: `Chart of ${datasetName(dataset)}`, signal });

  function plotColumns(chosen) {
    const names = chosen.slice(0, TINTS.length);
    if (!names.length) return;
    const lines = (runs) =>
      names.map((name, at) => ({
        name,
        tint: TINTS[at],
        min: runs.min[name],
        max: runs.max[name],
      }));
    chart.show(names, (runs) => ({ lines: lines(runs) }));
  }

  const taken = new Set(models.items.map((model) => model.name));
  const form = trainForm({ dataset, taken, signal, onTargets: plotColumns });
  const step = dataset.step_seconds && `one every ${duration(dataset.step_seconds)}`;
  return [
    heading(
      datasetName(dataset),
      [
        plural(dataset.rows, "row"),
        step,
        plural(dataset.columns.length, "column"),
        h("code", {}, id),
      ],
      csvButton(dataset),
      deleteButton({
        what: "this dataset",
        consequence: h(
          "p",
          {},
          `${datasetName(dataset)} is removed for good. Models that were trained on it stay.`,
        ),
        path: v1`datasets/${id}`,
        then: "#/datasets",
      }),
    ),
    h(
      "div.columns.aside",
      {},
      card(
        { title: "Values", hint: `${axisHint(dataset)} Drag across the chart to zoom.` },
        chart.element,
      ),
      card({ title: "Train a model" }, form),
      understood(dataset, signal),
    ),
  ];
}

export const csvButton = ({ id }) =>
  button("CSV", () => download(v1`datasets/${id}/csv`, `${id}.csv`), { symbol: "download" });

export function axisHint({ time_column, wall_clock }) {
  if (time_column == null) return "Rows are in the file's order.";
  return wall_clock ? "Times are as the file has them." : "Times are in UTC.";
}

function understood(dataset, signal) {
  const dropped = Object.entries(dataset.dropped);
  const list = (items) =>
    h(
      "ul",
      {},
      items.map((item) => h("li", {}, item)),
    );
  return card(
    { title: "What was understood", tools: readAgainButton(dataset, signal) },
    facts([
      dataset.notes.length > 0 && ["Notes", list(dataset.notes)],
      dropped.length > 0 && [
        "Left out",
        list(dropped.map(([name, why]) => [h("strong", {}, name), ": ", why])),
      ],
    ]),
    table(
      [
        ["Column", (column) => column.name],
        ["Unit", (column) => column.unit ?? "–"],
        ["Lowest", (column) => number(column.min), "number"],
        ["Highest", (column) => number(column.max), "number"],
        ["Missing", (column) => count(column.missing), "number"],
      ],
      dataset.columns,
    ),
  );
}
