"""How long the console takes to open a long dataset's chart, in Chromium.

    uv run python -m benchmarks.chart

The clock runs from the click, or from the request for the page, to the frame after the chart is
drawn. Each run also checks that two spikes of one row each are on the chart.
"""

import argparse
import io
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import Browser, Page, sync_playwright

from adesn.service.cli.local_server import LocalServer

SPIKES = (250.0, -120.0)

STOPWATCH = """
let began = 0, drawn = null;
addEventListener("click", () => (began = performance.now()), true);
window.opened = new Promise((resolve) => {
  new MutationObserver(() => {
    if (drawn || !(drawn = document.querySelector(".js-line"))) return;
    const stop = () => resolve((performance.now() - began) / 1000);
    requestAnimationFrame(() => requestAnimationFrame(stop));
  }).observe(document, { childList: true, subtree: true });
});
"""


def upload(url: str, rows: int) -> str:
    index = np.arange(rows)
    values = (
        50 + 20 * np.sin(index * 2 * np.pi / 86_400) + np.random.default_rng(0).normal(0, 2, rows)
    )
    values[[rows // 3, rows - 7]] = SPIKES
    file = io.BytesIO()
    pq.write_table(pa.table({"time": 1_600_000_000 + index, "load": values}), file)
    reply = httpx.post(f"{url}/v1/datasets", content=file.getvalue(), timeout=600, trust_env=False)
    return str(reply.raise_for_status().json()["id"])


def seconds_to_open(page: Page) -> float:
    seconds = page.evaluate("window.opened")
    heights = page.locator(".js-plotly-plot").evaluate("plot => plot.data[0].y")
    if not set(SPIKES) <= set(heights):
        sys.exit("A spike is missing from the chart.")
    return float(seconds)


def measure(browser: Browser, url: str, dataset: str) -> tuple[float, float]:
    """With an empty cache from the chart's address, then with a full one from the list."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(STOPWATCH)
        page = context.new_page()
        page.goto(f"{url}/#/datasets/{dataset}", wait_until="commit")
        cold = seconds_to_open(page)
        page.goto("about:blank")
        page.goto(url)
        page.get_by_role("link", name=dataset).click()
        return cold, seconds_to_open(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("Chromium is not installed.")

    print(f"| rows | first visit, empty cache | click in the list | slowest of {2 * args.runs} |")
    print("| ---: | ---: | ---: | ---: |")
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium)
        for rows in args.rows:
            dataset = upload(server.url, rows)
            runs = [measure(browser, server.url, dataset) for _ in range(args.runs)]
            cold, click = map(statistics.median, zip(*runs, strict=True))
            print(f"| {rows:,} | {cold:.2f} s | {click:.2f} s | {np.max(runs):.2f} s |")


if __name__ == "__main__":
    main()
