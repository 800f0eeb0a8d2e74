"""Repeat the paper's experiments for ESN, DESN, ADESN and the default model.

    python -m benchmarks.paper [--seeds 5] [--plots FOLDER]

The systems are stand-ins for the paper's. Each model sees the inputs alone, and gets 1,000 rows
each to train, validate and test. Figures are test RMSE, the median over the seeds.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from adesn.core import Series, Spec, fit
from benchmarks.tables import table

ROWS, SETTLING = 3000, 50
DELAYS = list(range(20))
NOISES = np.linspace(0, 0.02, 20).round(4).tolist()
MODELS = {
    "ESN": {"profile": "paper", "layers": 1, "units": 500, "eta": [0]},
    "DESN": {"profile": "paper", "eta": [0]},
    "ADESN": {"profile": "paper"},
    "auto": {},
}


def system_a(delay: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    u, y = random.uniform(size=ROWS + SETTLING), np.zeros(ROWS + SETTLING)
    for t in range(len(u) - 1):
        y[t + 1] = 0.72 * y[t] + 0.025 * y[t - 1] * u[t - 1] + 0.01 * u[t - 2] ** 2
        y[t + 1] += 0.2 * u[t - delay]
    return {"u": u[SETTLING:], "y": y[SETTLING:]}


def system_b(delay: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    u, y = random.uniform(size=ROWS + SETTLING), np.zeros(ROWS + SETTLING)
    for t in range(len(u) - 1):
        y[t + 1] = y[t] / (1 + y[t] ** 2) + u[t - delay] ** 3
    return {"u": u[SETTLING:], "y": y[SETTLING:]}


def mimo(variance: float, random: np.random.Generator) -> dict[str, np.ndarray]:
    u, y = random.uniform(size=(ROWS + SETTLING, 2)), np.zeros((ROWS + SETTLING, 2))
    for t in range(len(u) - 1):
        y1, y2 = y[t]
        y[t + 1] = y1 / (1 + y2**2) + u[t, 0], y1 * y2 / (1 + y2**2) + u[t, 1]
    y += random.normal(0, variance**0.5, y.shape)
    return dict(zip(("u1", "u2", "y1", "y2"), np.hstack([u, y])[SETTLING:].T, strict=True))


EXPERIMENTS = {
    "A": (system_a, "delay", DELAYS),
    "B": (system_b, "delay", DELAYS),
    "MIMO": (mimo, "noise variance", NOISES),
}


def train(columns: dict[str, np.ndarray], **settings):
    inputs, targets = ([name for name in columns if name[0] == letter] for letter in "uy")
    spec = Spec(targets=targets, inputs=inputs, validation_fraction=0.5, **settings)
    return fit(spec, Series({name: column[:2000] for name, column in columns.items()}))


def rmse(system, setting, seed: int, **settings) -> float:
    columns = system(setting, np.random.default_rng(1000 + seed))
    model = train(columns, seed=seed, **settings)
    rows = np.column_stack([columns[name][2000:] for name in model.spec.columns])
    errors = model.stream().run(rows).value[:-1] - rows[1:, len(model.spec.inputs) :]
    return float(np.sqrt(np.mean(errors**2)))


def experiment(name: str, seeds: int) -> np.ndarray:
    """[settings, models]."""
    system, _, settings = EXPERIMENTS[name]
    errors = [
        [
            [rmse(system, setting, seed, **model) for seed in range(seeds)]
            for model in MODELS.values()
        ]
        for setting in settings
    ]
    return np.median(errors, axis=2)


def plot(results: dict[str, np.ndarray], folder: Path) -> None:
    from matplotlib.figure import Figure

    folder.mkdir(parents=True, exist_ok=True)
    figure = Figure((12, 3.6), layout="constrained")
    for axes, (name, errors) in zip(figure.subplots(1, 3), results.items(), strict=True):
        _, label, settings = EXPERIMENTS[name]
        axes.semilogy(settings, errors, marker=".", label=list(MODELS))
        axes.set(title=f"System {name}", xlabel=label, ylabel="test RMSE")
        axes.set_xticks(np.linspace(0, 20 if label == "delay" else 0.02, 5))
    figure.axes[0].legend()
    figure.savefig(folder / "paper-errors.png", dpi=90)

    columns = system_a(5, np.random.default_rng(1000))
    plain, adapted = (train(columns, **MODELS[name]).report for name in ("DESN", "ADESN"))
    figure = Figure((12, 3.6), layout="constrained")
    search, saturation, weights = figure.subplots(1, 3)
    layers = np.arange(1, 11)
    search.plot(*zip(*[(c.eta, c.rmse) for c in adapted.search], strict=True), marker=".")
    search.set(title="The search (A, delay 5)", xlabel="η", ylabel="validation RMSE")
    for shift, name, report in ((-0.2, "DESN", plain), (0.2, "ADESN", adapted)):
        saturation.bar(layers + shift, report.saturated_after, 0.4, label=name)
        weights.bar(layers + shift, report.readout_weight, 0.4, log=True)
    saturation.set(title="Saturated neurons", xlabel="layer", xticks=layers)
    weights.set(title="Mean absolute readout weight", xlabel="layer", xticks=layers)
    saturation.legend()
    figure.savefig(folder / "paper-adaptation.png", dpi=90)
    before, after = sum(adapted.saturated_before), sum(adapted.saturated_after)
    print(f"Saturated neurons on A at delay 5, seed 0: {before} before and {after} after.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plots", type=Path, default=Path("docs/images"))
    arguments, results = parser.parse_args(), {}
    with threadpool_limits(1):
        for name, (_, label, settings) in EXPERIMENTS.items():
            results[name] = experiment(name, arguments.seeds)
            rows = [
                (setting, *(f"{error:.2g}" for error in errors), f"{errors[2] / errors[0]:.2f}")
                for setting, errors in zip(settings, results[name], strict=True)
            ]
            print(table((f"{name}: {label}", *MODELS, "ADESN / ESN"), rows), end="\n\n", flush=True)
        plot(results, arguments.plots)


if __name__ == "__main__":
    main()
