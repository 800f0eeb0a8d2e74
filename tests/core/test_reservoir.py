"""The kernel against plain NumPy statements of the method's equations."""

import numpy as np
import pytest

from adesn.core import Series, Spec, fit
from adesn.core.state.series import Rows
from adesn.core.training.design import designs, encode_blocks
from tests.core.cases import columns, model_of


def layers_of(network):
    """Each layer's bias, Win and W."""
    shape, rows = network.layout.shape, network.matrices.rows.astype(float)
    sizes = [
        n for k in range(shape.layers) for n in (1, shape.units if k else shape.drive, shape.units)
    ]
    parts = np.split(rows, np.cumsum(sizes)[:-1])
    return [(parts[i][0], parts[i + 1].T, parts[i + 2].T) for i in range(0, len(parts), 3)]


def states_of(network, drive, gains, eta=0.0):
    """The states [n, neurons], and the gains that algorithm 2 leaves."""
    layers, leaks = layers_of(network), network.parameters["layer"]["leak"]
    x, mean, variance = np.zeros((3, len(layers), network.layout.shape.units))
    gains, states = np.array(gains), []
    for t, signal in enumerate(drive, 1):
        for k, (bias, w_in, w) in enumerate(layers):
            excited = np.tanh(gains[k] * w_in @ signal + w @ x[k] + bias)
            signal = x[k] = (1 - leaks[k]) * x[k] + leaks[k] * excited
        weight, d = max(1 / t, 0.01), x - mean
        mean += weight * d
        variance = (1 - weight) * (variance + weight * d**2)
        if t % 5 == 0:
            gains *= 1 - eta * ((np.abs(mean) > 0.1) & (variance < 1e-4)).sum(axis=1)
        states.append(x.flatten())
    return np.array(states), gains


def system(rows=900):
    u, y = np.random.default_rng(3).uniform(size=(rows, 2)), np.zeros((rows, 2))
    for t in range(3, rows - 1):
        y[t + 1] = y[t] / (1 + y[t, 1] ** 2) + u[t - 3] ** 3
    return u, y


def paper_model(rows=600, **spec):
    u, y = system()
    spec = Spec(targets=["y1", "y2"], inputs=["u1", "u2"], profile="paper", **spec)
    return fit(spec, Series(dict(zip(spec.columns, np.hstack([u, y])[:rows].T, strict=True))))


@pytest.mark.parametrize(("layers", "units"), [(1, 70), (4, 12)])
def test_the_papers_model_is_algorithms_1_to_3(layers, units):
    u, y = system()
    etas = [0.0, 0.002, 0.01]
    model = paper_model(layers=layers, units=units, eta=etas)
    trials = []
    for eta in etas:
        _, gains = states_of(model.network, u[:449], np.ones(layers), eta)
        design = np.hstack([states_of(model.network, u, gains)[0], u])
        predicted = design @ np.linalg.pinv(design[50:449]) @ y[51:450]
        trials.append(
            (np.sqrt(np.mean((predicted[449:599] - y[450:600]) ** 2)), eta, gains, predicted)
        )
    _, eta, gains, predicted = min(trials, key=lambda trial: trial[0])
    report = model.report
    assert [c.rmse for c in report.search] == pytest.approx([t[0] for t in trials], rel=1e-6)
    assert report.eta == eta
    assert report.gains == pytest.approx(gains, rel=1e-12)
    streamed = model.stream().run(np.hstack([u, y])[600:]).value
    assert streamed == pytest.approx(predicted[600:], abs=1e-6)


def test_the_papers_matrices_and_leaks():
    model = paper_model(eta=[0.005])
    assert model.report.leak_rates == pytest.approx(1 - np.arange(10) / 10)
    for bias, w_in, w in layers_of(model.network):
        assert not bias.any()
        assert 0.9 < np.abs(w_in).max() <= 1
        assert np.linalg.norm(w, 2) == pytest.approx(1)


def test_adaptation_frees_saturated_neurons():
    spec = Spec(targets=["y"], profile="paper", eta=[0.01])
    report = fit(spec, Series({"y": system()[0][:, 0]})).report
    assert sum(report.saturated_after) < 0.6 * sum(report.saturated_before)


@pytest.mark.parametrize(
    ("kind", "error"), [("metric", 2e-5), ("two metrics", 2e-5), ("paper", 1e-13)]
)
def test_states_equal_the_equations(kind, error):
    network, made = model_of(kind).network, columns(200)
    values = np.column_stack([made[name] for name in network.spec.columns])
    values[100:110] *= 30  # far out on the tails of tanh
    (block,) = encode_blocks(network, [Rows(values, np.full(200, np.nan))], [200])
    ((_, design, _),) = designs(network, [block], 0, np.float64)
    expected, _ = states_of(network, block.frames["drives"], network.parameters["layer"]["gain"])
    assert np.abs(design[:, : expected.shape[1]] - expected[-len(design) :]).max() < error


def test_gains_stay_positive_for_a_flat_input_and_a_wide_layer():
    spec = Spec(targets=["y"], profile="paper", layers=2, units=200, eta=[0.9])
    report = fit(spec, Series({"y": np.ones(300)})).report
    assert 0 < min(report.gains) < 1
