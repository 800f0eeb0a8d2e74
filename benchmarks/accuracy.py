"""Accuracy at default settings, beside peers that are run on the same splits.

python -m benchmarks.accuracy DATA [--only forecasts|ablation|alerts]
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from adesn.core import Series, Spec, fit
from benchmarks import alerts, data, paper, peers
from benchmarks.alerts import geometric, halves
from benchmarks.tables import table

ABLATIONS = {
    "without η (`eta: [0]`)": {"eta": [0]},
    "without the reservoir (one neuron)": {"layers": 1, "units": 1, "eta": [0]},
    "without the mixer (`mixer: false`)": {"mixer": False},
}
SEEDS = 3


def metric_mae(metric: data.Metric, **settings) -> float:
    stream = fit(Spec(targets=["y"], **settings), metric.train).stream()
    actual = metric.values[metric.split :]
    first = stream.latest().value[0]
    forecasts = np.append(first, stream.run(actual, metric.test_time).value[:-1])
    return np.abs(forecasts - actual).mean()


def last_value_mae(metric: data.Metric) -> float:
    return np.abs(np.diff(metric.values[metric.split - 1 :])).mean()


def plant_rmse(plant: data.Plant, forecasts: np.ndarray) -> float:
    """Over several targets, the geometric mean. A record of its own is scored after a warm-up."""
    actual = np.column_stack([plant.test[name] for name in plant.targets])[1:]
    errors = (forecasts - actual)[0 if plant.continues else peers.WASHOUT :]
    return geometric(np.sqrt(np.mean(errors**2, axis=0)))


def our_plant_rmse(plant: data.Plant, inputs: list[str], **settings) -> float:
    spec = Spec(targets=plant.targets, inputs=inputs, **settings)
    stream = fit(spec, Series(plant.train)).stream("trained" if plant.continues else "cold")
    rows = np.column_stack([plant.test[name] for name in spec.columns])
    return plant_rmse(plant, stream.run(rows).value[:-1])


def plant_runs(folder: Path) -> list[tuple[data.Plant, list[str]]]:
    plants = data.plants(folder)
    return [(plant, ["u", *outputs]) for plant in plants for outputs in ([], plant.targets)]


def metrics_table(folder: Path) -> str:
    results = []
    for metric in data.metrics(folder):
        boosted = np.abs(peers.lightgbm_forecasts(metric) - metric.values[metric.split :]).mean()
        results.append((metric.tuning, (metric_mae(metric), boosted, last_value_mae(metric))))
    figures = {
        "MAE over LightGBM's": lambda r: f"{geometric(r[:, 0] / r[:, 1]):.3f}",
        "series better than LightGBM": lambda r: f"{(r[:, 0] < r[:, 1]).sum()} of {len(r)}",
        "MAE over the last value's": lambda r: f"{geometric(r[:, 0] / r[:, 2]):.3f}",
        "the same, worst series": lambda r: f"{(r[:, 0] / r[:, 2]).max():.3f}",
        "LightGBM's MAE over the last value's": lambda r: f"{geometric(r[:, 1] / r[:, 2]):.3f}",
        "LightGBM's worst series": lambda r: f"{(r[:, 1] / r[:, 2]).max():.3f}",
    }
    return halves("one step ahead", results, figures)


def taxi_line(folder: Path) -> str:
    (file,) = (file for file in data.nab(folder) if file.name.endswith("nyc_taxi"))
    metric = data.Metric(file.name, file.values, file.time, tuning=False, split=4000)
    ratio = metric_mae(metric) / last_value_mae(metric)
    return f"nyc_taxi, trained on 4,000 rows: MAE {ratio:.3f} of the last value's."


def plants_tables(folder: Path) -> str:
    rows, results = [], []
    for plant, inputs in plant_runs(folder):
        ours = our_plant_rmse(plant, inputs)
        theirs = plant_rmse(plant, peers.reservoirpy_forecasts(plant, inputs))
        half, seen = "tuning" if plant.tuning else "other", ", ".join(inputs)
        rows.append(
            (plant.name, half, seen, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}")
        )
        results.append((plant.tuning, ours / theirs))
    figures = {
        "RMSE over ReservoirPy's": lambda r: f"{geometric(r):.3f}",
        "the same, median": lambda r: f"{np.median(r):.3f}",
        "the same, worst": lambda r: f"{r.max():.3f}",
    }
    head = ("plant", "half", "inputs", "ADESN", "ReservoirPy", "ratio")
    return f"{table(head, rows)}\n\n{halves('plants', results, figures)}"


def ablation_table(folder: Path) -> str:
    """Error over the whole model's, in geometric mean over the data and a few seeds."""
    metrics, runs = data.metrics(folder), plant_runs(folder)
    systems = [(system, d) for system in (paper.system_a, paper.system_b) for d in range(1, 20, 3)]
    groups = {
        "metrics, tuning half": lambda **s: [metric_mae(m, **s) for m in metrics if m.tuning],
        "metrics, other half": lambda **s: [metric_mae(m, **s) for m in metrics if not m.tuning],
        "plants": lambda **s: [our_plant_rmse(*run, **s) for run in runs],
        "systems A and B": lambda **s: [paper.rmse(*system, **s) for system in systems],
    }

    def errors(settings: dict) -> np.ndarray:
        by_group = [[run(seed=s, **settings) for s in range(SEEDS)] for run in groups.values()]
        return np.array([geometric(group) for group in by_group])

    whole = errors({})
    rows = [(name, *(f"{r:.3f}" for r in errors(s) / whole)) for name, s in ABLATIONS.items()]
    return table(("error over the whole model's", *groups), rows)


PARTS = {
    "forecasts": (metrics_table, taxi_line, plants_tables),
    "alerts": (alerts.report,),
    "ablation": (ablation_table,),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in [arguments.only] if arguments.only else PARTS:
            for part in PARTS[name]:
                print(part(arguments.data), end="\n\n", flush=True)
