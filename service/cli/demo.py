"""`adesn demo`: the whole job over HTTP, on generated data and a server of its own."""

import math
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from adesn.service.base.errors import StartupError
from adesn.service.cli.client import Client, Failure
from adesn.service.cli.display import console, say, show_notes, show_table
from adesn.service.cli.local_server import LocalServer
from adesn.service.cli.reports import show_training
from adesn.service.cli.training import train_model

STEP = 900
DAY = 86_400 // STEP
TRAINING_ROWS = 28 * DAY
STREAMED_ROWS = 3 * DAY
FAULT = range(STREAMED_ROWS - 40, STREAMED_ROWS - 37)


def demo() -> None:
    """Train on a generated metric, stream it, and catch a fault. Leaves nothing behind."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="adesn-demo-")))
        try:
            with console(stderr=True).status(
                "Starting a server; the first start compiles its kernel"
            ):
                server = stack.enter_context(LocalServer(folder))
        except StartupError as error:
            raise Failure(str(error)) from None
        _run(Client(server.url))


def _run(client: Client) -> None:
    times, load = _cpu_load(TRAINING_ROWS + STREAMED_ROWS)
    history = {"time": times[:TRAINING_ROWS], "values": {"cpu": load[:TRAINING_ROWS]}}
    dataset = client.call("POST", "/v1/datasets", history)
    show_notes(dataset)
    show_training(train_model(client, "cpu", {"targets": ["cpu"]}, [dataset["id"]]))

    times, load = times[TRAINING_ROWS:], load[TRAINING_ROWS:]
    for row in FAULT:
        load[row] += 30
    session = client.call("POST", "/v1/sessions", {"model": "cpu"})
    path = f"/v1/sessions/{session['id']}/step"
    answers = [
        client.call("POST", path, {"time": when, "values": {"cpu": value}})
        for when, value in zip(times, load, strict=True)
    ]
    forecasts = [answer["judged_against"]["cpu"] for answer in answers]

    calm = range(1, FAULT.start)
    error = statistics.fmean(abs(load[row] - forecasts[row]["value"]) for row in calm)
    naive = statistics.fmean(abs(load[row] - load[row - 1]) for row in calm)
    alerts = sum(answers[row]["alert"] for row in calm)
    print()
    say(f"Streamed {len(load)} new rows, one request each, with a fault added near the end.")
    say(f"Before it: MAE {error:.2f}, against {naive:.2f} for the last value; {alerts} alerts.")
    caught = any(answers[row]["alert"] for row in FAULT)
    say(f"The fault raised {'an' if caught else 'no'} alert:")
    print()
    show_table(
        ("time", "cpu", "forecast", "lower", "upper", "score", "alert"),
        (
            (
                answers[row]["time"],
                load[row],
                *forecasts[row].values(),
                round(answers[row]["anomaly_score"], 2),
                answers[row]["reason"] or "",
            )
            for row in range(FAULT.start - 3, FAULT.stop + 5)
        ),
    )


def _cpu_load(rows: int) -> tuple[list[int], list[float]]:
    """A daily cycle with an hourly batch job and noise, ending about now."""
    draw = random.Random(0)
    first = (int(time.time()) // 86_400) * DAY - rows
    steps = range(first, first + rows)
    load = [
        45 + 20 * math.sin(2 * math.pi * step / DAY) + 6 * (step % 4 == 0) + draw.gauss(0, 1)
        for step in steps
    ]
    return [step * STEP for step in steps], [round(value, 2) for value in load]
