// A model: one version's training report, its other versions, and what can be done with it.

import { reportCharts } from "../charts/report.js";
import { download, get, post, v1 } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { ago, count, duration, number, versus } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { button, deleteButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { checkbox, field, select } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { badge, card, heading, link, settings, stat, table } from "../ui/parts.js";
import { empty, notice } from "../ui/states.js";
import { datasetName } from "./datasets.js";
import { startBacktest } from "./job.js";
import { openSession } from "./sessions.js";
import { startTraining } from "./train.js";

export async function modelPage(visit) {
  const { query, signal } = visit;
  const model = await get(v1`models/${visit.names[0]}`, {}, signal);
  const { name, version: current, created_at, ...spec } = model;
  const shown = query.get("version") ?? current;
  const versions = versionList(visit, model, +shown);
  const [report] = await Promise.all([
    shown && get(v1`models/${name}/versions/${shown}`, {}, signal),
    versions.refresh(),
  ]);
  const train = () =>
    withDataset(model, "Train a new version", "Train", (id) => startTraining(name, id));
  const backtest = () =>
    withDataset(model, `Backtest version ${shown}`, "Backtest", (id) =>
      startBacktest(name, report.version, id, signal),
    );
  return [
    heading(
      name,
      [
        `Predicts ${model.targets.join(", ")}`,
        link(route`sessions?model=${name}`, "Its sessions"),
        link(route`jobs?model=${name}`, "Its jobs and backtests"),
      ],
      report && button("Open a session", () => openSession(name), { kind: "primary" }),
      report && button("Backtest", backtest),
      button(report ? "Retrain" : "Train", train, { kind: report ? "plain" : "primary" }),
      deleteModelButton(name),
    ),
    report && [summary(report), reportCharts(report, signal), validation(report)],
    h(
      "div.columns.aside",
      {},
      card({ title: "Versions" }, versions.element),
      card({ title: "Settings" }, settings(spec)),
    ),
  ];
}

function summary(report) {
  const total = (counts) => count(counts.reduce((sum, each) => sum + each, 0));
  const step = report.step_seconds
    ? `one every ${duration(report.step_seconds)}`
    : "with no time axis";
  return h(
    "div.stats",
    {},
    stat("Version", report.version, `added ${ago(report.created_at)}`),
    stat("Chosen η", number(report.eta), `of ${report.search.length} tried`),
    stat(
      "Saturated neurons",
      total(report.saturated_after),
      `${total(report.saturated_before)} before adapting`,
    ),
    stat("Rows", count(report.rows), step),
  );
}

const validation = (report) =>
  card(
    {
      title: "Validation",
      hint: `One-step errors on ${count(report.validation_rows)} held-out rows.`,
    },
    table(
      [
        ["Target", ([name]) => name],
        ["MAE", ([, errors]) => number(errors.mae), "number"],
        ["Last value's MAE", ([, errors]) => number(errors.last_value_mae), "number"],
        ["Difference", ([, errors]) => versus(errors.mae, errors.last_value_mae), "number"],
        ["RMSE", ([, errors]) => number(errors.rmse), "number"],
        ["Last value's RMSE", ([, errors]) => number(errors.last_value_rmse), "number"],
      ],
      Object.entries(report.validation),
    ),
    report.notes.length > 0 &&
      notice(
        "info",
        report.notes.map((note) => h("p", {}, note)),
      ),
  );

/** A version with another step is refused at first, and the dialog then offers to insist. */
function promote(name, version) {
  const force = h("input", { type: "checkbox" });
  const insist = h("div");
  const offer = (error) => {
    if (error.status === 409 && error.message.includes("force=true")) {
      fill(insist, checkbox("Their rows will come at the new step", force));
      error.message = error.message.replace("Pass force=true", "Tick the box");
    }
    throw error;
  };
  return ask({
    title: `Make version ${version} current?`,
    body: [
      h(
        "p",
        {},
        "New sessions get it, and so does each running session that is not pinned to a version.",
      ),
      insist,
    ],
    label: "Make current",
    submit: () =>
      post(v1`models/${name}/versions/${version}/promote`, undefined, { force: force.checked }).then(
        () => navigate(route`models/${name}`, { replace: true }),
        offer,
      ),
  });
}

function versionList(visit, { name, version: current }, shown) {
  const page = route`models/${name}`;
  const actions = ({ version }) => {
    const path = v1`models/${name}/versions/${version}`;
    return h(
      "div.actions.end",
      {},
      version !== current &&
        button(version < current ? "Roll back" : "Promote", () => promote(name, version)),
      button("Download", () => download(`${path}/file`, `${name}-${version}.adesn`), {
        symbol: "download",
      }),
      deleteButton({
        what: `version ${version}`,
        consequence: h("p", {}, "It is removed for good."),
        path,
        then: page,
      }),
    );
  };
  const title = ({ version }) => [
    version === shown
      ? h("strong", {}, `Version ${version}`)
      : link(`${page}?version=${version}`, `Version ${version}`),
    version === current && [" ", badge("current")],
  ];
  return listing(visit, {
    path: v1`models/${name}/versions`,
    columns: [
      ["Version", title, "short"],
      ["MAE", (each) => number(Object.values(each.validation)[0]?.mae), "number"],
      ["Added", (each) => ago(each.created_at), "short"],
      [h("span.unseen", {}, "Actions"), actions, "short"],
    ],
    nothing: () => empty("Not trained yet", h("p", {}, "Each training adds a version.")),
  });
}

/** Asks for one of the datasets that have the model's columns. */
async function withDataset(model, title, label, action) {
  const needed = [...new Set([...(model.inputs ?? []), ...model.targets])];
  const { items } = await get("v1/datasets", { limit: 1000 });
  const usable = items.filter(({ columns }) =>
    needed.every((name) => columns.some((column) => column.name === name)),
  );
  if (!usable.length) {
    const advice = [
      `No dataset has the columns ${needed.join(", ")}. `,
      link("#/datasets", "Upload a file."),
    ];
    return void ask({ title, body: h("p", {}, advice) });
  }
  const choice = select(
    usable.map((each) => [
      each.id,
      `${datasetName(each)} (${count(each.rows)} rows, ${ago(each.created_at)})`,
    ]),
  );
  ask({ title, body: field("Dataset", choice), label, submit: () => action(choice.value) });
}

function deleteModelButton(name) {
  const force = h("input", { type: "checkbox" });
  return deleteButton({
    what: `the model ${name}`,
    consequence: [
      h("p", {}, "Every version is removed for good."),
      checkbox("Also delete its sessions and end its jobs", force),
    ],
    path: v1`models/${name}`,
    query: () => ({ force: force.checked }),
    then: "#/models",
  });
}
