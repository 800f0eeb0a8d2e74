"""Using the console as a person does, and reading what its charts hold."""

import csv
import io
from datetime import UTC, datetime

from tests.harness import eventually


def as_csv(header, *columns):
    text = io.StringIO()
    csv.writer(text).writerows([header, *zip(*columns, strict=True)])
    return text.getvalue()


def drop(page, name, text):
    files = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [name, text],
    )
    page.locator("h1").dispatch_event("drop", {"dataTransfer": files})


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def chart(scope):
    return scope.locator(".js-plotly-plot").first


def drawn(scope):
    """A chart's traces, from the bottom up, each as a list of (x, y)."""
    traces = chart(scope).evaluate("plot => plot.data.map(({x, y}) => [x, y])")
    return [[point for point in zip(*trace, strict=True) if None not in point] for trace in traces]


def until_drawn(scope, check):
    return eventually(lambda: check(traces := drawn(scope)) and traces)


def on_axis(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000")
