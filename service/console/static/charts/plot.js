// The one place that calls Plotly.
//
// Plotly reads tags and %{...} templates in any text that it is given, so it gets numbers and
// dates alone. Names appear in the legend and the tooltip, which are ordinary elements.

import { fill, h } from "../lib/dom.js";
import { colour } from "../lib/theme.js";
import { loading, problem } from "../ui/states.js";

const CONFIG = {
  displayModeBar: false,
  showTips: false,
  doubleClick: false,
  showAxisDragHandles: false,
};
let library;

export function loadPlotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The chart library could not be loaded. Reload the page to try again."));
    };
    document.head.append(
      h("script", { src: "console/plotly.min.js", onload: () => resolve(window.Plotly), onerror }),
    );
  });
  return library;
}

/** A legend's entry. `shape` is line, area or dot. */
export function swatch(name, tint, shape = "line") {
  const mark = h(`i.swatch.${shape}`);
  mark.style.background = `var(--${tint})`;
  return h("span.key", {}, mark, h("span", { title: name }, name));
}

/**
 * `draw(build)` shows `build()`, a `{traces, xaxis, yaxis, ...layout}`, and builds it again when the
 * size or the theme changes. `describe(customdata)` gives a tooltip's title and [key, value] rows.
 */
export function plot({ label, signal, describe, listeners = {} }) {
  const canvas = h("div.canvas", { role: "img", "aria-label": label });
  const cover = h("div.cover", {}, loading());
  const tooltip = h("div.tooltip", { hidden: true });
  const element = h("div.plot", {}, canvas, cover, tooltip);
  const hide = () => (tooltip.hidden = true);
  const fail = (error) => signal.aborted || fill(cover, problem(error));
  let build, listening, drawnWidth;

  function hover({ points, event }) {
    const at = points.find((point) => point.customdata != null)?.customdata;
    if (at == null || !event) return hide();
    const [title, ...rows] = describe(at);
    fill(
      tooltip,
      h("strong", {}, title),
      rows.map(([key, value]) => h("div", {}, key, h("span", {}, value))),
    );
    tooltip.hidden = false;
    const x = event.clientX - element.getBoundingClientRect().left;
    const left = x > element.clientWidth / 2 ? x - tooltip.offsetWidth - 16 : x + 16;
    tooltip.style.left = `${Math.max(0, left)}px`;
  }

  async function render() {
    if (!build) return;
    const Plotly = await loadPlotly();
    if (signal.aborted || !element.clientWidth) return;
    const { traces, ...layout } = build();
    drawnWidth = element.clientWidth;
    const size = { width: drawnWidth, height: element.clientHeight };
    const silent = traces.map((trace) => ({
      ...trace,
      hoverinfo: trace.customdata ? "none" : "skip",
    }));
    await Plotly.react(canvas, silent, { ...themed(layout), ...size }, CONFIG);
    fill(cover);
    if (listening) return;
    listening = true;
    for (const pair of Object.entries({ plotly_hover: hover, plotly_unhover: hide, ...listeners }))
      canvas.on(...pair);
  }

  const redraw = () => render().catch(fail);
  const resizing = new ResizeObserver(() => element.clientWidth !== drawnWidth && redraw());
  resizing.observe(element);
  addEventListener("themechange", redraw, { signal });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    window.Plotly?.purge(canvas);
  });

  function draw(builder) {
    build = builder;
    return redraw();
  }

  return { element, draw, fail };
}

function themed({ xaxis, yaxis, ...layout }) {
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: colour("grid") };
  return {
    margin: { l: 44, r: 8, t: 8, b: 28 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    showlegend: false,
    hovermode: "x",
    dragmode: false,
    xaxis: {
      ...axis,
      showgrid: false,
      showline: true,
      linecolor: colour("border"),
      tickangle: 0,
      ...xaxis,
    },
    yaxis: { ...axis, nticks: 7, exponentformat: "SI", ticklabelstandoff: 6, ...yaxis },
    ...layout,
  };
}
