// A frame of rows as Plotly traces.
//
// A frame is {x, timed, lines, band, alert, ...}. `x` holds epoch milliseconds if `timed`, and row
// numbers if not. A line is {name, tint, min, max}: a point may stand for a run of rows, and is then
// drawn as a stroke between its extremes. `band` is {name, lower, upper}.

import { colour } from "../lib/theme.js";

// A line is broken where two points are this many times further apart than is usual.
const GAP = 10;

/** Plotly would read a number on a date axis in the browser's zone. */
export const toAxis = (frame, x) => (frame.timed ? new Date(x).toISOString().slice(0, -1) : x);

export function fromAxis(frame, value) {
  if (!frame.timed) return value;
  const [day, time = "00"] = value.split(/[ T]/);
  return Date.parse(`${day}T${time}${"00:00:00".slice(time.length)}Z`);
}

export function traces(frame) {
  const axis = frame.x.map((x) => toAxis(frame, x));
  const breaks = gaps(frame);
  const stretches = (values) => unbroken(values, breaks);
  return [
    frame.band && band(axis, frame.band, stretches(frame.band.lower)),
    // The first line is drawn last, on top.
    ...frame.lines.toReversed().flatMap((each) => line(axis, each, stretches(each.min))),
    frame.alert && alerts(axis, frame),
  ].filter(Boolean);
}

function gaps({ x, row }) {
  const spacing = x.slice(1).map((next, at) => (next - x[at]) / (row ? row[at + 1] - row[at] : 1));
  const usual = spacing.toSorted((a, b) => a - b)[spacing.length >> 1];
  return [false, ...spacing.map((each) => usual > 0 && each > GAP * usual)];
}

/** Lists of indexes, one for each stretch with no missing value and no gap. */
function unbroken(values, breaks) {
  const stretches = [];
  values.forEach((value, at) => {
    if (value == null) return;
    if (breaks[at] || values[at - 1] == null) stretches.push([]);
    stretches.at(-1).push(at);
  });
  return stretches;
}

function trace(axis, points, style) {
  return {
    type: "scatter",
    x: points.map(([at]) => axis[at] ?? null),
    y: points.map(([, y]) => y ?? null),
    ...style,
  };
}

function line(axis, { min, max, tint, width = 1.4 }, stretches) {
  const points = [];
  for (const at of stretches.flatMap((stretch) => [...stretch, null])) {
    if (at === null) points.push([]);
    else if (min[at] === max[at]) points.push([at, min[at]]);
    else {
      const rising = !(points.at(-1)?.[1] > (min[at] + max[at]) / 2);
      points.push([at, rising ? min[at] : max[at]], [at, rising ? max[at] : min[at]]);
    }
  }
  // A value with no neighbour makes no line, and would be invisible.
  const lone = stretches.filter((stretch) => stretch.length === 1).map(([at]) => [at, max[at]]);
  const color = colour(tint);
  return [
    trace(axis, points, {
      mode: "lines",
      line: { color, width, simplify: false },
      customdata: points.map(([at]) => at),
    }),
    lone.length > 0 && trace(axis, lone, { mode: "markers", marker: { color, size: 4 } }),
  ];
}

function band(axis, { lower, upper }, stretches) {
  const outline = (stretch) => [
    ...stretch.map((at) => [at, upper[at]]),
    ...stretch.toReversed().map((at) => [at, lower[at]]),
    [],
  ];
  return trace(axis, stretches.flatMap(outline), {
    mode: "lines",
    line: { width: 0 },
    fill: "toself",
    fillcolor: colour("band"),
  });
}

function alerts(axis, { alert, lines: [actual, other], band }) {
  // Of a run's two extremes, the one that is further out of the band gets the mark.
  const height = (at) => {
    const [low, high] = [actual.min[at], actual.max[at]];
    if (!band) return high ?? other?.max[at];
    if (low == null) return band.upper[at];
    return band.lower[at] - low > high - band.upper[at] ? low : high;
  };
  const points = alert.flatMap((on, at) => (on ? [[at, height(at)]] : []));
  const marker = {
    color: colour("bad"),
    size: 8,
    line: { color: colour("surface"), width: points.length > 200 ? 0 : 1 },
  };
  return trace(axis, points, { mode: "markers", marker, cliponaxis: false });
}
