// Values over time, with a legend, a tooltip and zooming. traces.js describes a frame.

import { h } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { colour } from "../lib/theme.js";
import { iconButton } from "../ui/buttons.js";
import { update } from "../ui/parts.js";
import { plot, swatch } from "./plot.js";
import { fromAxis, toAxis, traces } from "./traces.js";

/**
 * Besides its rows, a frame may have `shade`, {name, from, to}, and `level`, a height to mark.
 * `onZoom` gets the visible range, or null for everything. A `still` chart cannot be zoomed.
 */
export function timeline({ label, signal, still = false, onZoom = () => {} }) {
  let frame,
    range = null,
    dragging = false,
    behind = false;
  const legend = h("div.legend");
  const listeners = {
    plotly_doubleclick: () => zoom(null),
    plotly_relayout: (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (ends[0] != null) zoom(ends.map((end) => fromAxis(frame, end)));
    },
  };
  const chart = plot({ label, signal, listeners, describe: (at) => describe(frame, at) });
  const draw = () => chart.draw(() => figure(frame, range ?? extent(frame), still));

  // A live chart that was drawn anew during a drag would lose the selection.
  chart.element.addEventListener("mousedown", () => (dragging = true), true);
  const release = () => {
    if (behind) setTimeout(draw);
    dragging = behind = false;
  };
  addEventListener("mouseup", release, { signal, capture: true });

  function zoom(wanted) {
    if (!frame?.x.length) return;
    const [first, last] = extent(frame);
    const width = wanted ? Math.max(wanted[1] - wanted[0], 2) : Infinity;
    const from = wanted && Math.min(Math.max(wanted[0], first), last - width);
    range = width >= last - first ? null : [from, from + width];
    draw();
    onZoom(range);
  }

  const move = (left, right) => () => {
    if (!frame?.x.length) return;
    const [from, to] = range ?? extent(frame);
    zoom([from + left * (to - from), to + right * (to - from)]);
  };
  const controls = h(
    "div.zoom",
    { role: "group", "aria-label": "Zoom" },
    iconButton("left", "Earlier", move(-0.5, -0.5)),
    iconButton("right", "Later", move(0.5, 0.5)),
    iconButton("plus", "Zoom in", move(0.3, -0.3)),
    iconButton("minus", "Zoom out", move(-0.75, 0.75)),
    iconButton("fit", "Show everything", () => zoom(null)),
  );

  function show(next) {
    frame = next;
    update(legend, keys(frame));
    behind = dragging;
    return behind || draw();
  }

  const element = h(
    "figure.timeline",
    {},
    h("figcaption", {}, legend, !still && controls),
    chart.element,
  );
  return { element, show, zoom, fail: chart.fail };
}

function extent({ x }) {
  return x[0] < x.at(-1) ? [x[0], x.at(-1)] : [(x[0] ?? 0) - 1, (x[0] ?? 0) + 1];
}

const keys = ({ lines, band, alert, shade }) => [
  lines.map((line) => swatch(line.name, line.tint)),
  band && swatch(band.name, "band", "area"),
  alert && swatch("Alert", "bad", "dot"),
  shade && swatch(shade.name, "shade", "area"),
];

function describe({ x, row, timed, lines, band, alert, reason }, at) {
  const span = (low, high) => (low === high ? number(low, 6) : `${number(low)} to ${number(high)}`);
  const rows = row ? row[at + 1] - row[at] : 1;
  return [
    (timed ? moment(x[at]) : `Row ${count(x[at])}`) + (rows > 1 ? ` · ${count(rows)} rows` : ""),
    ...lines.map(
      (line) =>
        line.min[at] != null && [swatch(line.name, line.tint), span(line.min[at], line.max[at])],
    ),
    band?.lower[at] != null && [
      swatch(band.name, "band", "area"),
      span(band.lower[at], band.upper[at]),
    ],
    alert?.[at] && [swatch("Alert", "bad", "dot"), reason?.[at]],
  ].filter(Boolean);
}

function figure(frame, range, still) {
  const { shade, level } = frame;
  const shapes = [
    shade && {
      type: "rect",
      layer: "below",
      yref: "paper",
      y0: 0,
      y1: 1,
      x0: toAxis(frame, shade.from),
      x1: toAxis(frame, shade.to),
      fillcolor: colour("shade"),
      line: { width: 0 },
    },
    level != null && {
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: level,
      y1: level,
      line: { color: colour("bad"), width: 1, dash: "dash" },
    },
  ];
  // A little room at each end keeps a spike in the first or last row off the frame.
  const margin = (range[1] - range[0]) / 250;
  return {
    traces: traces(frame),
    shapes: shapes.filter(Boolean),
    // On a touch screen a drag scrolls the page, and the buttons zoom.
    dragmode: still || matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: {
      type: frame.timed ? "date" : "linear",
      range: [toAxis(frame, range[0] - margin), toAxis(frame, range[1] + margin)],
      fixedrange: still,
      showspikes: true,
      spikemode: "across",
      spikethickness: -1,
      spikedash: "solid",
      spikecolor: colour("muted"),
    },
    yaxis: { type: "linear", range: heights(frame, range) },
  };
}

/** The vertical range that fits what is visible. */
function heights({ x, lines, band, level }, [from, to]) {
  const visible = (value, at) => value != null && !(x[at + 1] < from || x[at - 1] > to);
  const span = (...columns) => {
    const values = columns.flatMap((column) => column?.filter(visible) ?? []);
    return [Math.min(...values), Math.max(...values)];
  };
  const [least, most] = span(...lines.flatMap((line) => [line.min, line.max]));
  if (least > most) return [0, 1];
  // A very wide band runs off the chart rather than flatten the values, unless they are too few to
  // have a shape.
  const shaped = most > least && x.filter(visible).length > 20;
  const reach = shaped ? 1.5 * (most - least) : Infinity;
  const [lower, upper] = span(band?.lower, band?.upper);
  const low = Math.min(least, Math.max(lower, least - reach), level ?? least);
  const high = Math.max(most, Math.min(upper, most + reach), level ?? most);
  const room = high / 16 - low / 16 || Math.abs(high) / 16 || 1;
  return [low - room, high + room];
}
