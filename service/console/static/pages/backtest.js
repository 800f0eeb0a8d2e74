// A finished backtest: the verdict, the replayed rows with their band and alerts, and what comes next.

import { judged } from "../charts/frames.js";
import { outline } from "../charts/outline.js";
import { find, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { besideLastValue, count, moment, number, percent, plural, versus } from "../lib/format.js";
import { route } from "../lib/router.js";
import { card, heading, link, stat, table } from "../ui/parts.js";
import { empty, notice } from "../ui/states.js";
import { aheadCard } from "./ahead.js";
import { axisHint, csvButton } from "./dataset.js";
import { datasetName } from "./datasets.js";
import { jobTitle } from "./jobs.js";
import { chosenTarget, targetPicker } from "./targets.js";

const MOST_INCIDENTS = 200;

export async function backtestView(job, query, signal, deleteButton) {
  const report = job.result;
  const [dataset, source, model, version] = await Promise.all([
    find(v1`datasets/${report.dataset}`, signal),
    find(v1`datasets/${report.source}`, signal),
    ownModel(job, v1`models/${job.model}`, signal),
    ownModel(job, v1`models/${job.model}/versions/${job.version}`, signal),
  ]);
  const targets = Object.keys(report.targets);
  const target = chosenTarget(targets, query);
  const result = report.targets[target];
  const coverage = (report.options ?? model)?.coverage;
  const sameRows = Boolean(version?.datasets.includes(report.source));
  const trained = report.trained_spans?.[0];

  const chart = dataset && replayChart(dataset, target, coverage, trained, signal);
  // A version forecasts from the end of its training rows.
  const continues = dataset && sameRows && version.datasets.length === 1;
  return [
    heading(
      jobTitle(job),
      [
        version
          ? link(
              route`models/${job.model}?version=${job.version}`,
              `Version ${job.version} and its report`,
            )
          : `Version ${job.version}, which has been deleted`,
        source && link(route`datasets/${source.id}`, datasetName(source)),
        plural(report.rows, "row"),
      ],
      targetPicker(targets, target),
      dataset && csvButton(dataset),
      deleteButton,
    ),
    notice(report.helps ? "good" : "warning", h("p", {}, report.verdict)),
    h(
      "div.stats",
      {},
      stat(
        "Mean absolute error",
        number(result.mae),
        besideLastValue(result.mae, result.last_value_mae),
      ),
      secondOpinion(result, (report.unseen ?? report.validation)?.[target]),
      stat(
        "Inside the band",
        percent(result.coverage),
        coverage && `the aim is ${percent(coverage, 2)}`,
      ),
      stat("Incidents", count(report.incident_count), "runs of rows that alerted"),
    ),
    card(
      {
        title: "Replay",
        hint: chart && `Each row against the forecast made one step before. ${axisHint(dataset)}`,
      },
      chart?.element ??
        empty("The replayed rows have been deleted", h("p", {}, "Backtest again to see them.")),
    ),
    h(
      continues ? "div.columns.wide" : "div.columns",
      {},
      continues && aheadCard({ model, version, dataset, target, signal }),
      incidentsCard(report.incidents, chart),
    ),
  ];
}

function replayChart(dataset, target, coverage, trained, signal) {
  const chart = outline({ dataset, label: `Backtest of ${target}`, signal });
  // The column gets a suffix if a target is itself called "alert".
  const alert = dataset.columns.findLast(({ name }) => /^alert(:row)*$/.test(name)).name;
  const columns = [
    target,
    ...["forecast", "lower", "upper"].map((part) => `${target}:${part}`),
    alert,
  ];
  chart.show(columns, (runs) => dress(runs, columns, coverage, trained));
  return chart;
}

/** Once a job's model is deleted, its name may stand for another. */
const ownModel = (job, path, signal) => (job.model_deleted ? null : find(path, signal));

/** Error on rows that the model has seen flatters it, so the held-out error stands beside it. */
function secondOpinion(result, heldOut) {
  if (heldOut)
    return stat(
      "On held-out rows",
      number(heldOut.mae),
      besideLastValue(heldOut.mae, heldOut.last_value_mae),
    );
  const hint =
    result.seasonal_mae == null
      ? "the series has no season"
      : `the model's is ${versus(result.mae, result.seasonal_mae)}`;
  return stat("Seasonal forecast's error", number(result.seasonal_mae), hint);
}

function dress({ x, row, min, max }, [target, forecast, lower, upper, alert], coverage, trained) {
  const both = (name) => ({ min: min[name], max: max[name] });
  return {
    ...judged({
      target,
      coverage,
      actual: both(target),
      forecast: both(forecast),
      lower: min[lower],
      upper: max[upper],
    }),
    alert: max[alert],
    shade: trained && {
      name: "Trained on",
      from: x[row.findLastIndex((each) => each <= trained[0])],
      to: x[row.findLastIndex((each) => each <= trained[1])],
    },
  };
}

function incidentsCard(incidents, chart) {
  const start = ({ start, first_row }) =>
    start == null ? `Row ${count(first_row + 1)}` : moment(1000 * start);
  const zoom = (each) =>
    h("button.link", { onclick: () => chart.focus(each.first_row, each.last_row) }, start(each));
  const columns = [
    ["Start", chart ? zoom : start, "short"],
    ["Rows", (each) => count(each.last_row - each.first_row + 1), "number"],
    ["Reason", (each) => each.reason],
  ];
  if (!incidents.length)
    return card(
      { title: "Incidents" },
      empty("No alerts", h("p", {}, "This replay would have woken nobody.")),
    );
  const hint =
    incidents.length > MOST_INCIDENTS
      ? `The first ${MOST_INCIDENTS}.${chart ? " The CSV has every alert." : ""}`
      : chart && "Choose one to see it on the chart.";
  return card(
    { title: "Incidents", hint },
    h("div.bounded", {}, table(columns, incidents.slice(0, MOST_INCIDENTS))),
  );
}
