"""`adesn stream`: rows on standard input, a JSON line out for each."""

import itertools
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from adesn.service.cli.client import Client, Document, Exit, Failure, resource
from adesn.service.cli.lines import LineReader
from adesn.service.cli.options import DEFAULT_URL, SetPairs, Url, connect, json_pairs

BATCH_LINES = 2_000
RETRY_SECONDS = 60

Line = tuple[int, str]
Row = tuple[int, Document]


def stream(
    model: str,
    session: Annotated[
        str | None, typer.Option(help="Keep the state in this session, opening it if need be.")
    ] = None,
    cold: Annotated[bool, typer.Option("--cold", help="Do not carry on from training.")] = False,
    fail_on_alert: Annotated[
        bool, typer.Option("--fail-on-alert", help="Exit with 5 if any row alerted.")
    ] = False,
    settings: SetPairs = None,
    url: Url = DEFAULT_URL,
    _: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = False,
) -> None:
    """Read rows from standard input, as CSV or JSON lines, and print each answer as JSON."""
    client = connect(url)
    spec = client.call("GET", resource("models", model))
    reader = LineReader(list(dict.fromkeys([*(spec["inputs"] or ()), *spec["targets"]])))
    opened = client.find(resource("sessions", session)) if session else None
    if opened is None:
        body = {"model": model, "id": session, "start": "cold" if cold else "trained"}
        opened = client.call("POST", "/v1/sessions", body | json_pairs(settings))
    elif opened["model"] != model:
        raise Failure(f"The session {session!r} belongs to the model {opened['model']!r}.")

    sender = _Sender(client, opened)
    try:
        for lines in _arrivals():
            sender.send_lines(lines, reader)
    finally:
        if session is None:
            with suppress(Failure):
                client.call("DELETE", resource("sessions", opened["id"]))
    if sender.refused or (fail_on_alert and sender.alerted):
        raise typer.Exit(Exit.REFUSED if sender.refused else Exit.ALERTED)


class _Sender:
    def __init__(self, client: Client, session: Document) -> None:
        self.refused = self.alerted = self._warned = False
        self._client = client
        self._path = resource("sessions", session["id"]) + "/steps"
        self._seq = session["seq"]

    def send_lines(self, lines: list[Line], reader: LineReader) -> None:
        rows = []
        for number, line in lines:
            try:
                if body := reader.read(line):
                    rows.append((number, body))
            except ValueError as error:
                self._refuse(number, f"{error}.")
        for _, alike in itertools.groupby(rows, lambda row: row[1]["values"].keys()):
            self._send(list(alike))

    def _send(self, rows: list[Row]) -> None:
        values = {name: [body["values"][name] for _, body in rows] for name in rows[0][1]["values"]}
        try:
            reply = self._post({"values": values, "time": [body["time"] for _, body in rows]})
        except Failure as failure:
            if failure.status not in (413, 422):
                raise
            # A refused batch changed nothing, so halving it finds the bad rows and keeps the rest.
            if len(rows) == 1:
                self._refuse(rows[0][0], str(failure))
            else:
                self._send(rows[: len(rows) // 2])
                self._send(rows[len(rows) // 2 :])
            return
        self._seq = reply["seq"][-1]
        self.alerted |= any(reply["alert"])
        sys.stdout.buffer.write(b"".join(orjson.dumps(row) + b"\n" for row in _by_row(reply)))
        sys.stdout.buffer.flush()
        if not (all(reply["accepted"]) or self._warned):
            self._warned = True
            advice = "To replay rows that the model was trained on, pass --cold."
            print(f"adesn: rows not later than the last are ignored. {advice}", file=sys.stderr)

    def _post(self, body: Document) -> Document:
        """Ride out a restart of the server: with its `seq`, a batch cannot be applied twice."""
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                return self._client.call("POST", self._path, {**body, "seq": self._seq + 1})
            except Failure as failure:
                if failure.code is not Exit.UNAVAILABLE or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def _refuse(self, number: int, why: str) -> None:
        self.refused = True
        print(f"adesn: line {number} was skipped: {why}", file=sys.stderr)


def _arrivals() -> Iterator[list[Line]]:
    """Whatever lines have arrived, so that a file goes in batches and a live pipe without delay."""
    waiting: queue.Queue[Line | None] = queue.Queue(4 * BATCH_LINES)

    def read() -> None:
        # A file object of its own: Python aborts if it exits while a thread holds sys.stdin.
        try:
            with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as lines:
                for line in enumerate(lines, 1):
                    waiting.put(line)
        finally:
            waiting.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch = [waiting.get() for _ in range(min(max(waiting.qsize(), 1), BATCH_LINES))]
        yield [line for line in batch if line]
        if batch[-1] is None:
            return


def _by_row(columns: Any) -> Any:
    """A reply whose leaves are lists, as a list of replies."""
    if not isinstance(columns, dict):
        return columns
    rows = zip(*map(_by_row, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
