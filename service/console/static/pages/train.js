// The form that makes a model from a dataset. As it first appears, it is ready to send.

import { SPARK_POINTS, sparkline } from "../charts/sparkline.js";
import { get, post, remove, v1 } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { checkbox, field, nameInput, optionFields, optionsOf } from "../ui/fields.js";
import { problem, whileBusy } from "../ui/states.js";

const SETTINGS = [
  "timezone",
  "coverage",
  "sensitivity",
  "direction",
  "min_deviation",
  "valid_min",
  "valid_max",
  "profile",
  "layers",
  "units",
  "eta",
  "seed",
];
const LIKELY = /^(_?value|y|target|output)$/i;
const UNLIKELY = /^(id|index|row|unnamed.*)$/i;
const MOST_SPARKLINE_CELLS = 2_000_000;

export function trainForm({ dataset, taken, signal, onTargets }) {
  const name = nameInput();
  let named = false;
  name.oninput = () => (named = true);
  const targets = columnPicker("Predict", dataset.columns, likelyTarget(dataset), changed);
  const inputs = columnPicker("Other columns that the model may see", dataset.columns);
  const ownPast = h("input", { type: "checkbox", checked: true });
  const [more, trouble, go] = [
    h("div.stack"),
    h("div"),
    h("button.button.primary.large", {}, "Train"),
  ];
  let settings;

  function changed() {
    const [first] = targets.chosen();
    if (!named && first != null) name.value = freeName(first, dataset, taken);
    onTargets(targets.chosen());
  }

  async function showSettings() {
    if (settings) return;
    settings = optionFields(await optionsOf("v1/models"), SETTINGS);
    const choice = dataset.columns.length > 1 && [
      inputs.element,
      checkbox("The model sees the targets' own past", ownPast),
    ];
    fill(more, choice, settings.element);
  }

  async function submit() {
    const spec = { name: name.value, targets: targets.chosen(), ...settings?.values() };
    if (!spec.targets.length) throw new Error("Choose at least one column to predict.");
    if (inputs.chosen().length || !ownPast.checked) {
      spec.inputs = [...new Set([...(ownPast.checked ? spec.targets : []), ...inputs.chosen()])];
    }
    await post("v1/models", spec);
    await startTraining(spec.name, dataset.id, { fresh: true }).catch(async (error) => {
      // Left behind, the empty model would make a second try fail on its name.
      await remove(v1`models/${spec.name}`).catch(() => {});
      throw error;
    });
  }

  const report = (error) => fill(trouble, problem(error));
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(go, submit, report);
  };
  changed();
  addSparklines(dataset, targets.rows, signal);
  const details = h(
    "details",
    { ontoggle: () => showSettings().catch(report) },
    h("summary", {}, "More settings"),
    more,
  );
  return h(
    "form.stack",
    { onsubmit },
    targets.element,
    field("Model name", name),
    details,
    trouble,
    go,
  );
}

/** The job's page goes on to a backtest on the same dataset. */
export async function startTraining(model, dataset, { fresh = false } = {}) {
  const job = await post(v1`models/${model}/train`, { dataset });
  navigate(route`jobs/${job.id}`, { state: { dataset, fresh } });
}

/** The first column that varies and is mostly there, unless its name or another's says otherwise. */
function likelyTarget({ columns, rows }) {
  const merit = ({ name, min, max, missing }) =>
    8 * (min !== max) + 4 * (missing < rows / 2) + 2 * !UNLIKELY.test(name) + LIKELY.test(name);
  return columns.reduce((best, column) => (merit(column) > merit(best) ? column : best)).name;
}

function freeName(target, dataset, taken) {
  const vague = LIKELY.test(target) || /^column_\d+$/.test(target);
  const base = slug(vague && dataset.name ? dataset.name.replace(/(\.\w{1,7})+$/, "") : target);
  let name = base;
  for (let copy = 2; taken.has(name); copy++) name = `${base}-${copy}`;
  return name;
}

function columnPicker(title, columns, first, onchange) {
  const boxes = columns.map(({ name }) =>
    h("input", { type: "checkbox", checked: name === first, onchange }),
  );
  const rows = columns.map(({ name }, at) => checkbox(h("span", { title: name }, name), boxes[at]));
  const oninput = ({ target }) =>
    rows.forEach(
      (row) => (row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase())),
    );
  // Enter in the search box must not start the training.
  const onkeydown = (event) => event.key !== "Enter";
  const search =
    columns.length > 7 &&
    h("input", {
      type: "search",
      placeholder: "Find a column",
      "aria-label": "Find a column",
      oninput,
      onkeydown,
    });
  return {
    element: h("fieldset.field", {}, h("legend", {}, title), search, h("div.picker", {}, rows)),
    chosen: () => columns.filter((_, at) => boxes[at].checked).map(({ name }) => name),
    rows,
  };
}

async function addSparklines({ id, rows, columns }, holders, signal) {
  if (columns.length < 2 || rows * columns.length > MOST_SPARKLINE_CELLS) return;
  // They only decorate the list, and the main chart reports the same failure.
  const runs = await get(v1`datasets/${id}/chart`, { points: SPARK_POINTS }, signal).catch(
    () => null,
  );
  if (runs)
    columns.forEach((column, at) =>
      holders[at].append(sparkline(column, runs.min[column.name], runs.max[column.name])),
    );
}
