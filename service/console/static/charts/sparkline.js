// A column's shape at a glance.

import { drawing } from "../lib/dom.js";

export const SPARK_POINTS = 36;
const HEIGHT = 20;

export function sparkline(column, min, max) {
  const y = (value) => HEIGHT - 2 - (HEIGHT - 4) * ((value - column.min) / (column.max - column.min) || 0);
  const x = (at) => (2 * SPARK_POINTS * at) / min.length;
  const strokes = min.flatMap((low, at) => (low == null ? [] : [`${x(at)} ${y(low)}`, `${x(at + 0.5)} ${y(max[at])}`]));
  return drawing("sparkline", 2 * SPARK_POINTS, HEIGHT, strokes.length ? `M${strokes.join("L")}` : "");
}
