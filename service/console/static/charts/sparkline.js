// A column's shape at a glance.

import { drawing } from "../lib/dom.js";

export const SPARK_POINTS = 36;
const HEIGHT = 20;

export function sparkline(column, min, max) {
  const y = (value) =>
    HEIGHT - 2 - (HEIGHT - 4) * ((value - column.min) / (column.max - column.min) || 0);
  const x = (at) => (2 * SPARK_POINTS * at) / min.length;
  const edge = (values) =>
    values.flatMap((value, at) => (value == null ? [] : `${x(at)} ${y(value)}`));
  const corners = [...edge(max), ...edge(min).reverse()];
  return drawing(
    "sparkline",
    2 * SPARK_POINTS,
    HEIGHT,
    corners.length ? `M${corners.join("L")}z` : "",
  );
}
