"""The core's speed beside the same 10 x 50 stack in ReservoirPy, on one thread.

python -m benchmarks.core_speed            # steps, runs, fleets and the search
python -m benchmarks.core_speed scaling    # ten times the rows, columns and neurons
"""

import argparse
import gc
import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from adesn.core import Model, Series, Spec, advance, fit, fit_each, warm_up
from benchmarks.tables import table

STEP = 60.0
TEN_ETAS = [k / 1000 for k in range(10)]


def metric(rows: int, columns: int = 1, seed: int = 0) -> Series:
    """Daily cycles with a slow wander and noise, a row a minute."""
    random, t = np.random.default_rng(seed), np.arange(rows)
    values = {
        f"y{c}": 10 * np.sin(2 * np.pi * t / 1440 + c)
        + 0.05 * random.normal(size=rows).cumsum()
        + random.normal(size=rows)
        for c in range(columns)
    }
    return Series(values, 1.7e9 + STEP * t)


def seconds(*works, repeats: int = 5) -> list[float]:
    """The least processor time of each piece of work. They take turns, to share any noise."""
    best = [np.inf] * len(works)
    for _ in range(repeats):
        for i, work in enumerate(works):
            start = time.process_time()
            work()
            best[i] = min(best[i], time.process_time() - start)
    return best


def fleet(count: int, rows: int = 300) -> list[Model]:
    return fit_each(Spec(targets=["y0"]), [metric(rows, seed=seed) for seed in range(count)])


def against_peer() -> str:
    from benchmarks.peers import reservoirpy_stack

    series = metric(10_000)
    y = series.values["y0"]
    column, numbers = y[:, None], y[:2000].tolist()
    peer = reservoirpy_stack().fit(column[:-1] / 10, column[1:] / 10, warmup=50)
    model = fit(Spec(targets=["y0"]), series)
    stream, paper = (
        model.stream(),
        fit(Spec(targets=["y0"], profile="paper", eta=[0.005]), series).stream(),
    )
    shared, own = [model.stream() for _ in range(1000)], [one.stream() for one in fleet(1000)]

    def rounds(streams):
        return lambda: [advance(streams, column[at : at + 1000]) for at in range(0, 10_000, 1000)]

    peer_step, step, paper_step, one_model, many_models, peer_run, run = seconds(
        lambda: [peer.step(row) for row in column[:2000]],
        lambda: [stream.step(number).value for number in numbers],
        lambda: [paper.step(number).value for number in numbers],
        rounds(shared),
        rounds(own),
        lambda: peer.run(column),
        lambda: stream.run(column),
    )
    peer_fit, search, paper_search = seconds(
        lambda: reservoirpy_stack().fit(column[:-1] / 10, column[1:] / 10, warmup=50),
        lambda: fit(Spec(targets=["y0"], eta=TEN_ETAS), series),
        lambda: fit(Spec(targets=["y0"], profile="paper"), series),
        repeats=3,
    )
    micro = [
        ("a whole step from Python", step / 2000, peer_step / 2000),
        ("the same, `paper` profile", paper_step / 2000, peer_step / 2000),
        ("a row of a long run", run / 10_000, peer_run / 10_000),
        ("a step each for 1,000 streams of one model", one_model / 10_000, peer_step / 2000),
        ("the same, each with its own model", many_models / 10_000, peer_step / 2000),
    ]
    whole = [
        ("a ten-η search on 10,000 rows, beside ten fits", search, 10 * peer_fit),
        ("the same, `paper` profile", paper_search, 10 * peer_fit),
    ]
    rows = [(n, f"{1e6 * a:.2f} µs", f"{1e6 * b:.1f} µs", f"{b / a:.1f}") for n, a, b in micro]
    rows += [(name, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.1f}") for name, a, b in whole]
    return table(("work", "ADESN", "ReservoirPy", "times faster"), rows)


def fleet_costs() -> str:
    (training,) = seconds(lambda: fleet(100), repeats=2)
    models = fleet(100)
    exports = [model.export(matrices=False) for model in models]
    streams = [model.stream() for model in models]
    dumps = [stream.dump() for stream in streams]

    def load():
        return [Model.from_export(export, like=models[0]) for export in exports]

    loading, restoring, dumping = seconds(
        load,
        lambda: [model.restore(dump) for model, dump in zip(models, dumps, strict=True)],
        lambda: [stream.dump() for stream in streams],
    )
    tracemalloc.start()
    live = [model.stream() for model in load()]
    gc.collect()
    memory = tracemalloc.get_traced_memory()[0] / len(live)
    tracemalloc.stop()
    rows = [
        ("train, 300 rows", f"{10 * training:.1f} ms"),
        ("load a model", f"{1e4 * loading:.0f} µs"),
        ("restore a stream", f"{1e4 * restoring:.1f} µs"),
        ("dump a stream", f"{1e4 * dumping:.1f} µs"),
        ("memory of a model and its stream", f"{memory / 1000:.1f} KB"),
    ]
    return table(("for each series of a fleet", "cost"), rows)


def train_alone(rows: int, columns: int, units: int) -> tuple[float, float, float]:
    """In a fresh process: seconds to train, peak MB, and seconds for a streamed row."""
    warm_up(training=True)
    series = metric(rows, columns)
    spec, models = Spec(targets=list(series.values), units=units), []
    values = np.column_stack(list(series.values.values()))[:5000]
    with threadpool_limits(1):
        (training,) = seconds(lambda: models.append(fit(spec, series)), repeats=1)
    (running,) = seconds(lambda: models[0].stream().run(values), repeats=3)
    # Not ru_maxrss, which a child inherits from its parent.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return training, peak, running / len(values)


def scaling() -> str:
    cases = [
        ("100,000 rows", 10, (100_000, 1, 50), (1_000_000, 1, 50)),
        ("4 columns", 10, (10_000, 4, 50), (10_000, 40, 50)),
        ("10 x 20 neurons", 100, (10_000, 1, 20), (10_000, 1, 200)),
    ]
    rows, spawn = [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name, work, *sizes in cases:
            usual, large = (pool.submit(train_alone, *size).result() for size in sizes)
            rows.append(
                (
                    name,
                    f"{work}x",
                    f"{usual[0]:.2f} s, {large[0]:.2f} s ({large[0] / usual[0]:.1f}x)",
                    f"{usual[1]:.0f} MB, {large[1]:.0f} MB",
                    f"{1e6 * usual[2]:.1f} µs, {1e6 * large[2]:.1f} µs",
                )
            )
    head = ("size, and ten times it", "arithmetic", "training", "peak memory", "a streamed row")
    return table(head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["peer", "scaling"], default="peer")
    part = parser.parse_args().part
    warm_up(training=True)
    with threadpool_limits(1):
        print(scaling() if part == "scaling" else f"{against_peer()}\n\n{fleet_costs()}")


if __name__ == "__main__":
    main()
