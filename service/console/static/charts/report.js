// The plots of a training report.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { colour } from "../lib/theme.js";
import { card } from "../ui/parts.js";
import { plot, swatch } from "./plot.js";

export function reportCharts(report, signal) {
  const saturation = [
    { name: "Before", tint: "faint", values: report.saturated_before },
    { name: "After", tint: "accent", values: report.saturated_after },
  ];
  const weight = [{ name: "Mean absolute weight", tint: "accent", values: report.readout_weight }];
  const none = saturation.every(({ values }) => !values.some(Boolean));
  return h(
    "div.columns.three",
    {},
    searchChart(report, signal),
    layerChart(
      "Saturated neurons",
      none ? "None in any layer, even at η = 0." : "At η = 0, and with the chosen gains.",
      saturation,
      signal,
    ),
    layerChart("Readout weight", "How much the prediction draws on each layer.", weight, signal),
  );
}

function figure({ title, hint, keys, describe, signal }, build) {
  const chart = plot({ label: title, signal, describe });
  chart.draw(build);
  return card(
    { title, hint },
    h("figure.small", {}, h("figcaption", {}, h("div.legend", {}, keys)), chart.element),
  );
}

function searchChart({ search, eta }, signal) {
  const tried = search.toSorted((a, b) => a.eta - b.eta);
  const chosen = tried.filter((each) => each.eta === eta);
  const points = (list) => ({
    x: list.map((each) => tried.indexOf(each)),
    y: list.map((each) => each.rmse),
  });
  const key = () => swatch("Validation RMSE", "accent");
  const describe = (at) => [`η = ${tried[at].eta}`, [key(), number(tried[at].rmse, 6)]];
  const keys = [key(), swatch("Chosen", "good", "dot")];
  const tickvals = [...tried.keys()].filter((at) => at % Math.ceil(tried.length / 6) === 0);
  const hint = "Each attenuation that was tried.";
  return figure({ title: "Error against η", hint, keys, describe, signal }, () => ({
    traces: [
      {
        ...points(tried),
        mode: "lines+markers",
        line: { color: colour("accent") },
        customdata: [...tried.keys()],
      },
      { ...points(chosen), mode: "markers", marker: { color: colour("good"), size: 12 } },
    ],
    // Candidates span orders of magnitude and include 0, so they are spaced evenly.
    xaxis: {
      title: { text: "η", standoff: 4 },
      tickvals,
      ticktext: tickvals.map((at) => number(tried[at].eta, 2)),
    },
  }));
}

function layerChart(title, hint, groups, signal) {
  const key = ({ name, tint }) => swatch(name, tint, "area");
  const describe = (at) => [
    `Layer ${at + 1}`,
    ...groups.map((group) => [key(group), number(group.values[at])]),
  ];
  const layers = [...groups[0].values.keys()];
  const highest = Math.max(...groups.flatMap((group) => group.values));
  const whole = groups.every((group) => group.values.every(Number.isInteger));
  return figure({ title, hint, keys: groups.map(key), describe, signal }, () => ({
    traces: groups.map(({ values, tint }) => ({
      type: "bar",
      x: layers.map((at) => at + 1),
      y: values,
      marker: { color: colour(tint), line: { width: 0 } },
      customdata: layers,
    })),
    barcornerradius: 2,
    xaxis: {
      title: { text: "Layer", standoff: 4 },
      tick0: 1,
      dtick: Math.ceil(layers.length / 12),
    },
    yaxis: { range: [0, 1.08 * (highest || 1)], ...(whole && highest < 6 && { dtick: 1 }) },
  }));
}
