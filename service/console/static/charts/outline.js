// A chart of a dataset of any length. The server reduces the rows to runs, about one for each pixel,
// and the visible part is fetched again in finer runs after each zoom.

import { get, v1 } from "../lib/api.js";
import { loadPlotly } from "./plot.js";
import { timeline } from "./timeline.js";

const POINTS = 1200;

/** `show(columns, dress)` plots columns; `dress(runs)` adds the lines and so on that make a frame. */
export function outline({ dataset, label, signal }) {
  const chart = timeline({ label, signal, onZoom: (to) => refine(to).catch(chart.fail) });
  let columns, dress, whole, runs;
  let range = null;
  let [showing, zooming] = [0, 0];

  async function fetchRuns(column, offset, end) {
    const query = { column, offset, limit: end - offset, points: POINTS };
    const reply = await get(v1`datasets/${dataset.id}/chart`, query, signal);
    const x = reply.time?.map(Date.parse) ?? reply.row.map((row) => row + 1);
    return { x, row: reply.row, min: reply.min, max: reply.max, timed: Boolean(reply.time) };
  }

  const draw = () => chart.show({ x: runs.x, row: runs.row, timed: runs.timed, ...dress(runs) });

  /** Each round finds the visible rows more exactly, among the runs of the round before. */
  async function refine(to) {
    range = to;
    const turn = ++zooming;
    if (!whole || whole.x.length === dataset.rows) return;
    let finer = whole;
    for (let covered = Infinity; range && covered > POINTS;) {
      const first = Math.max(
        0,
        finer.x.findLastIndex((x) => x < range[0]),
      );
      const beyond = finer.x.findIndex((x) => x > range[1]);
      const [offset, end] = [
        finer.row[first],
        (beyond >= 0 && finer.row[beyond + 1]) || dataset.rows,
      ];
      if (end - offset > covered / 2) break;
      finer = splice(finer, await fetchRuns(columns, offset, end), end);
      if (turn !== zooming) return;
      covered = end - offset;
    }
    runs = finer;
    await draw();
  }

  async function load(names, dresser) {
    const turn = ++showing;
    const last = dataset.rows - 1;
    // The last row is a run of its own, so that the axis reaches it.
    const asked = [fetchRuns(names, 0, dataset.rows), fetchRuns(names, last, dataset.rows)];
    const [all, end] = await Promise.all([...asked, loadPlotly()]);
    if (turn !== showing) return;
    zooming++;
    [columns, dress] = [names, dresser];
    runs = whole = splice(all, end, dataset.rows);
    await draw();
    if (range) await refine(range);
  }

  /** Zooms to some rows, with their surroundings. */
  async function focus(first, last) {
    const room = Math.max(60, last - first);
    const { x } = await fetchRuns(columns?.slice(0, 1), Math.max(0, first - room), last + room);
    chart.zoom([x[0], x.at(-1)]);
    chart.element.scrollIntoView({ block: "nearest" });
  }

  return { element: chart.element, show: (...what) => load(...what).catch(chart.fail), focus };
}

/** `coarse`, with its runs from the start of `fine` up to row `end` replaced by `fine`. */
function splice(coarse, fine, end) {
  const before = coarse.row.filter((row) => row < fine.row[0]).length;
  const after = coarse.row.filter((row) => row < end).length;
  const join = (outer, inner) => [...outer.slice(0, before), ...inner, ...outer.slice(after)];
  const joinEach = (part) =>
    Object.fromEntries(
      Object.entries(coarse[part]).map(([name, values]) => [name, join(values, fine[part][name])]),
    );
  return {
    ...coarse,
    x: join(coarse.x, fine.x),
    row: join(coarse.row, fine.row),
    min: joinEach("min"),
    max: joinEach("max"),
  };
}
