"""What the commands print. Results go to standard output, progress and notes to standard error."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from adesn.service.cli.client import Client, Document, Failure


def console(stderr: bool = False) -> Console:
    # Users' names are never markup.
    terminal = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not terminal.is_terminal:
        terminal.width = 500
    return terminal


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(cell(text), soft_wrap=True)


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    # Control characters in a name would otherwise drive the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(table)


def show_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def show_notes(dataset: Document) -> None:
    step = f", a row every {dataset['step_seconds']:g} s" if dataset["step_seconds"] else ""
    say(f"Read {dataset['rows']:,} rows of {len(dataset['columns'])} column(s){step}.", stderr=True)
    for note in dataset["notes"]:
        say(f"  {note}", stderr=True)


def follow(client: Client, job: Document, label: str) -> Document:
    """Show a job's progress until it succeeds. Ctrl-C cancels the job."""
    columns = (TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task(label, total=1)
        try:
            for job in client.job_events(job["id"]):  # noqa: B020
                progress.update(bar, completed=job["progress"])
        except KeyboardInterrupt:
            client.call("POST", f"/v1/jobs/{job['id']}/cancel")
            raise
    if job["state"] != "succeeded":
        raise Failure(job["error"] or f"Job {job['id']} was {job['state']}.")
    return job
