"""`adesn stream`: rows on standard input, a JSON line out for each."""

import itertools
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from adesn.service.base.errors import ServiceError
from adesn.service.cli.arrivals import arriving_lines, opening
from adesn.service.cli.client import Client, Document, Exit, Failure, resource
from adesn.service.cli.display import say
from adesn.service.cli.options import (
    DEFAULT_URL,
    ReadPairs,
    SetPairs,
    Url,
    connect,
    json_pairs,
    text_pairs,
)

BATCH_ROWS = 2_000
RETRY_SECONDS = 60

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
    read: ReadPairs = None,
    url: Url = DEFAULT_URL,
    _: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = False,
) -> None:
    """Read a file or live rows from standard input, and print each answer as JSON."""
    client = connect(url)
    spec = client.call("GET", resource("models", model))
    opened = client.find(resource("sessions", session)) if session else None
    if opened is None:
        body = {"model": model, "id": session, "start": "cold" if cold else "trained"}
        opened = client.call("POST", "/v1/sessions", body | json_pairs(settings))
    elif opened["model"] != model:
        raise Failure(f"The session {session!r} belongs to the model {opened['model']!r}.")

    sender = _Sender(client, opened)
    # By default the signal would end the process with its temporary session left on the server.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _send_input(sender, spec["inputs"] or spec["targets"], spec["targets"], text_pairs(read))
    finally:
        if session is None:
            with suppress(Failure):
                client.call("DELETE", resource("sessions", opened["id"]))
    if sender.refused or (fail_on_alert and sender.alerted):
        raise typer.Exit(Exit.REFUSED if sender.refused else Exit.ALERTED)


def _send_input(
    sender: "_Sender", inputs: list[str], targets: list[str], pairs: dict[str, str]
) -> None:
    """As `adesn train` would read it if it is a whole file, and otherwise line by line."""
    # Imported late, since NumPy and Arrow would slow the start of every other command.
    from adesn.service.base.limits import Limits
    from adesn.service.cli.exports import bodies, read_export, read_options
    from adesn.service.cli.lines import LineReader

    options = read_options(pairs)
    start, ended = opening(Limits().upload_bytes)
    why_not = "The input did not end at once. Save it, and redirect the file with <."
    if ended:
        try:
            table = read_export(start, options, inputs, targets)
        except ServiceError as error:
            why_not = error.detail
        else:
            for note in table.notes:
                say(note, stderr=True)
            rows = enumerate(bodies(table), 1)
            while batch := list(itertools.islice(rows, BATCH_ROWS)):
                sender.send(batch, "row")
            return
    if pairs:
        raise Failure(why_not)

    reader, numbers = LineReader(inputs, targets), itertools.count(1)
    for lines in arriving_lines(start, ended):
        batch = []
        for line, number in zip(lines, numbers, strict=False):
            try:
                if body := reader.read(line):
                    batch.append((number, body))
            except ValueError as error:
                sender.refuse(f"line {number}", f"{error}.")
        for _, alike in itertools.groupby(batch, lambda row: row[1]["values"].keys()):
            sender.send(list(alike), "line")
    if sender.refused:
        say(f"adesn: it was read line by line, and not as a file: {why_not}", stderr=True)


class _Sender:
    def __init__(self, client: Client, session: Document) -> None:
        self.refused = self.alerted = self._warned = False
        self._client = client
        self._path = resource("sessions", session["id"]) + "/steps"
        self._seq = session["seq"]

    def send(self, rows: list[Row], noun: str) -> None:
        values = {name: [body["values"][name] for _, body in rows] for name in rows[0][1]["values"]}
        try:
            reply = self._post({"values": values, "time": [body["time"] for _, body in rows]})
        except Failure as failure:
            if failure.status not in (413, 422):
                raise
            # A refused batch changed nothing, so halving it finds the bad rows and keeps the rest.
            if len(rows) == 1:
                self.refuse(f"{noun} {rows[0][0]}", str(failure))
            else:
                self.send(rows[: len(rows) // 2], noun)
                self.send(rows[len(rows) // 2 :], noun)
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

    def refuse(self, place: str, why: str) -> None:
        self.refused = True
        print(f"adesn: {place} was skipped: {why}", file=sys.stderr)


def _by_row(columns: Any) -> Any:
    """A reply whose leaves are lists, as a list of replies."""
    if not isinstance(columns, dict):
        return columns
    rows = zip(*map(_by_row, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
