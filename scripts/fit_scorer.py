"""Fit the alert's scorer: `python -m scripts.fit_scorer DATA`. It writes core/detect/weights.json.

An alert need only catch one row of an event, and a run of false rows is one false alert. So rows
are gathered into *bags*, each scored by its highest row (multiple-instance learning). Features
depend on which incidents were open, so replay and fit take turns. The result repeats.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

from adesn.core.detect.scorer import BIAS, FIRST_UNITS, OUT, ROW_NAMES, WEIGHTS_FILE, Kind
from adesn.core.engine.replies import true_runs
from adesn.core.state.detection import UNITS
from scripts.cases import Case, fitted_cases
from scripts.replay import Replay, replay


class Cost(NamedTuple):
    missed: float
    false: float
    doubt: float  # q of the generalised cross-entropy (1 - p^q) / q, which forgives wrong labels


COSTS = {
    "wsd": Cost(1.5, 0.9, 0.5),
    "aiops": Cost(2.5, 0.7, 0.5),
    "nab": Cost(5.0, 0.4, 0.5),
    "skab": Cost(15.0, 5.0, 0.3),
    "generated": Cost(2.0, 1.0, 0.1),
}
ROUNDS, ITERATIONS = 3, 250
JOINED = 20  # rows within which false rows are one bag
LONGEST_BAG = 240  # rows
OPENING = 30  # rows
LONG_ALERT = 240  # rows, for each of which a false alert costs once more
KEPT_ROWS = 6  # of a bag: those that score highest
HOPELESS = -9.0  # a false bag that scores less is left out of a round
DECAY = 3.0  # on the squares of the weights
DECAYS = {"constant": 0.1, "out": 0.3, "bias": 0.0}
SEED = 0

# The signals that each kind's units may read.
READS = {
    Kind.SUDDEN: (
        "change",
        "error",
        "surprise",
        "local",
        "held",
        "step",
        "height",
        "distance",
        "erratic",
    ),
    Kind.SUSTAINED: ("height", "distance", "short", "medium", "long", "erratic"),
    Kind.STUCK: ("stuck",),
    Kind.UNRELATED: ("relation",),
}
EITHER_SIGN = ("falling", "youth", "sparse", "coarse", "smooth", "acyclic", "constant", "bias")
KIND_OF_UNIT = np.repeat(list(Kind), np.diff(FIRST_UNITS))
MEMBERS = (KIND_OF_UNIT[:, None] == np.array(list(Kind))).astype("f4")  # [units, kinds]


class Bags(NamedTuple):
    features: np.ndarray  # [rows, features], a bag after another
    allowed: np.ndarray  # [rows, kinds]
    starts: np.ndarray  # [bags], like all that follow
    signs: np.ndarray  # 1 for an event, -1 for a false alert
    costs: np.ndarray
    doubts: np.ndarray


def free_weights() -> np.ndarray:
    """[rows, units]: which weights may differ from zero."""

    def is_free(name: str, unit: int) -> bool:
        kind = Kind(KIND_OF_UNIT[unit])
        if "/" in name:
            return name.split("/")[0] in READS[kind]
        if name == "bias":
            return unit in FIRST_UNITS
        if kind in (Kind.SUDDEN, Kind.SUSTAINED):
            return kind == Kind.SUDDEN or not name.startswith("zone")
        return name in ("youth", "constant", "out") or (
            kind == Kind.UNRELATED and name in ("share", "acyclic")
        )

    return np.array([[is_free(name, unit) for unit in range(UNITS)] for name in ROW_NAMES])


def first_weights() -> np.ndarray:
    """Each unit takes a random mean of log ratios, and a kind trips when most are high."""
    free = free_weights()
    weights = np.random.default_rng(SEED).exponential(size=free.shape) ** 2 * free
    weights[["/" not in name for name in ROW_NAMES]] = 0
    weights *= 2 / weights.sum(axis=0)
    weights[ROW_NAMES.index("constant")] = -2.5
    weights[OUT] = 10 / np.diff(FIRST_UNITS)[KIND_OF_UNIT]
    return weights


def forward(weights: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
    """The logits [rows, kinds], the units' outputs, and their derivatives."""
    weights = weights.astype("f4")
    total = features @ weights[:OUT]
    shrink = 1 / np.sqrt(1 + total * total)
    logits = total * shrink @ (MEMBERS * weights[OUT, :, None]) + weights[BIAS] @ MEMBERS
    return logits, total * shrink, shrink * shrink * shrink


def false_bags(case: Case, run: Replay, best: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each with its cost. Only the opening of a false incident could have gone otherwise."""
    age, length = np.zeros((2, len(run.severity)))
    for first, end in true_runs(run.severity > 0):
        age[first:end], length[first:end] = np.arange(end - first), case.healthy[first:end].sum()
    opening = (age[run.rows] < OPENING) | (case.source == "skab")  # where every row counts
    false = np.flatnonzero(case.healthy[run.rows] & (best > HOPELESS) & opening)
    rows = run.rows[false]
    breaks = (np.diff(rows) > JOINED) | (np.diff(rows // LONGEST_BAG) > 0)
    bags = [bag for bag in np.split(false, np.flatnonzero(breaks) + 1) if len(bag)]
    return [(-1 - min(length[run.rows[bag]].max() / LONG_ALERT, 2), bag) for bag in bags]


def gather(cases: list[Case], weights: np.ndarray) -> Bags:
    features, allowed, signs, costs, doubts = [], [], [], [], []
    for case in cases:
        run = replay(case.series, weights.astype("f4"))
        shown = run.shown
        logits = np.where(shown, forward(weights, run.features)[0], -np.inf)
        best = logits.max(axis=1)
        bags = false_bags(case, run, best)
        for event in case.events:
            inside = (event.start <= run.rows) & (run.rows < event.stop) & shown.any(axis=1)
            if not run.severity[max(event.start - OPENING, 0) : event.start + 1].all():
                bags.append((1.0, np.flatnonzero(inside)))
        for sign, bag in bags:
            if len(bag) > KEPT_ROWS:
                top = bag[np.argsort(-best[bag], kind="stable")[:KEPT_ROWS]]
                bag = np.union1d(top, bag[logits[bag].argmax(axis=0)])
                bag = bag[shown[bag].any(axis=1)]
            if len(bag):
                features.append(run.features[bag])
                allowed.append(shown[bag])
                signs.append(np.sign(sign))
                costs.append(abs(sign) * COSTS[case.source][int(sign < 0)])
                doubts.append(COSTS[case.source].doubt)
    starts = np.cumsum([0, *map(len, features[:-1])])
    return Bags(
        np.vstack(features), np.vstack(allowed), starts, *map(np.array, (signs, costs, doubts))
    )


def loss(weights: np.ndarray, bags: Bags) -> tuple[float, np.ndarray]:
    """And its gradient. A bag's score is a soft maximum over its rows and the kinds."""
    sharpness = 2.0
    logits, outputs, derivatives = forward(weights, bags.features)
    logits = np.where(bags.allowed, logits, -1e4)
    owner = np.repeat(np.arange(len(bags.starts)), np.diff(bags.starts, append=len(logits)))
    top = np.maximum.reduceat(logits.max(axis=1), bags.starts)
    shares = np.exp(np.maximum(sharpness * (logits - top[owner, None]), -30))
    total = np.add.reduceat(shares.sum(axis=1), bags.starts).astype(float)
    right = expit(bags.signs * (top + np.log(total) / sharpness))
    value = bags.costs @ ((1 - right**bags.doubts) / bags.doubts)
    slope = -bags.costs * bags.signs * right**bags.doubts * (1 - right) / total
    pull = shares * slope[owner, None].astype("f4") @ MEMBERS.T  # [rows, units]
    inner = bags.features.T @ (pull * derivatives) * weights[OUT]
    gradient = np.vstack([inner, (pull * outputs).sum(axis=0), pull.sum(axis=0)])
    decayed = weights * np.array([[DECAYS.get(name, DECAY)] for name in ROW_NAMES])
    return value + np.sum(decayed * weights) / 2, gradient + decayed


def improve(weights: np.ndarray, bags: Bags) -> np.ndarray:
    free = free_weights()
    signed = np.broadcast_to(np.isin(ROW_NAMES, EITHER_SIGN)[:, None], free.shape)[free]

    def unpack(vector: np.ndarray) -> np.ndarray:
        full = np.zeros(free.shape)
        full[free] = vector
        return full

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(unpack(vector), bags)
        return value, gradient[free]

    bounds = [(None if either else 0, None) for either in signed]
    options = {"maxiter": ITERATIONS}
    found = minimize(objective, weights[free], jac=True, bounds=bounds, options=options)
    return unpack(found.x).round(3)


def fit_weights(cases: list[Case]) -> np.ndarray:
    weights = first_weights()
    for _ in range(ROUNDS):
        weights = improve(weights, gather(cases, weights))
    return weights


def write(weights: np.ndarray, file: Path) -> None:
    units = [{n: w for n, w in zip(ROW_NAMES, unit, strict=True) if w} for unit in weights.T]
    file.write_text(json.dumps(units).replace("}, ", "},\n") + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        write(fit_weights(list(fitted_cases(arguments.data))), arguments.out)
