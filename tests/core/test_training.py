import tracemalloc

import numpy as np
import pytest
from pydantic import ValidationError

from adesn.core import MIN_ROWS, DataError, Model, Series, Spec, fit, fit_each
from tests.core.cases import KINDS, START, STEP, TRAINED, columns, forecasts, mae, model_of, trained


def test_a_seed_repeats():
    y = columns(300)["a"]
    first, again, other = (trained(y, seed=seed, layers=2).export() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("kind", KINDS)
def test_the_report_describes_the_model(kind):
    model = model_of(kind)
    report, (layers, _) = model.report, model.spec.reservoir_shape
    assert report.eta == min(report.search, key=lambda candidate: candidate.rmse).eta
    assert [candidate.eta for candidate in report.search] == [0, 0.003]
    assert len(report.gains) == len(report.saturated_after) == len(report.readout_weight) == layers
    assert (report.rows, report.validation_rows, report.step_seconds) == (TRAINED, 150, STEP)
    for name, errors in report.validation.items():
        naive = np.diff(columns(TRAINED)[name])[-150:]
        assert errors.last_value_mae == pytest.approx(mae(naive))
        assert 0 < errors.mae < errors.rmse < columns(TRAINED)[name].std()


def test_the_search_is_in_the_targets_units():
    report = trained(1000 * columns(600)["a"], mixer=False).report
    assert min(c.rmse for c in report.search) == pytest.approx(
        report.validation["y"].rmse, rel=1e-3
    )
    assert report.search[0].eta == 0
    assert report.search[-1].saturated <= report.search[0].saturated


def test_the_reservoir_learns_what_no_line_can():
    y = [0.3]
    for _ in range(1499):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    y = np.array(y)
    full, bare = (
        mae(forecasts(trained(y[:1000], **shape), y[1000:]) - y[1000:])
        for shape in ({}, {"layers": 1, "units": 1})
    )
    assert full < 0.01
    assert full < bare / 3


def test_a_resonant_plant_is_simulated_from_its_input_alone():
    u, y = np.random.default_rng(0).normal(size=3000), np.zeros(3000)
    for t in range(1, 2999):
        y[t + 1] = 1.5 * y[t] - 0.98 * y[t - 1] - 0.05 * y[t] ** 3 + 0.05 * u[t]
    model = fit(Spec(targets=["y"], inputs=["u"], eta=[0]), Series({"u": u[:2000], "y": y[:2000]}))
    rows = np.column_stack([u[2000:], np.full(1000, np.nan)])
    assert mae(forecasts(model, rows) - y[2000:]) < 0.01 * y.std()


def test_series_of_unequal_length_train_one_model():
    pieces = [columns(rows, seed) for seed, rows in enumerate((400, 3, 90, 0, 250)) if rows]
    spec = Spec(targets=["b"], inputs=["a"], eta=[0])
    model = fit(spec, [Series(piece) for piece in pieces])
    assert model.report.rows == 743
    new = columns(200, seed=9)
    errors = forecasts(model, np.column_stack([new["a"], new["b"]]), start="cold") - new["b"]
    assert mae(errors[50:]) < 0.85 * mae(np.diff(new["b"]))


@pytest.mark.parametrize("profile", ["auto", "paper"])
def test_memory_does_not_grow_with_rows_times_neurons(profile):
    def peak(rows):
        y = columns(rows)["a"]
        tracemalloc.start()
        trained(y, eta=[0], profile=profile, layers=3)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    trained(columns(100)["a"], profile=profile)  # compiling is not training
    assert (peak(100_000) - peak(30_000)) / 70_000 < 150  # bytes a row; its states take 600 or more


@pytest.mark.parametrize("rows", [MIN_ROWS, 60, 150, 300])
def test_short_series_give_sensible_models(rows):
    random, ratios = np.random.default_rng(rows), []
    for kind in range(12):
        noise = random.normal(size=rows + 200)
        y = [noise, noise.cumsum(), noise + 5 * np.sin(np.arange(rows + 200) / 4)][kind % 3]
        (model,) = fit_each(Spec(targets=["y"]), [Series({"y": y[:rows]})])
        ratios.append(mae(forecasts(model, y[rows:]) - y[rows:]) / mae(np.diff(y[rows - 1 :])))
    assert max(ratios) < 1.15
    assert np.mean(ratios) < 0.93


@pytest.mark.parametrize("profile", ["auto", "paper"])
@pytest.mark.parametrize("level", [0.0, -7.5, 1e12])
def test_a_constant_series_is_predicted(profile, level):
    model = trained(np.full(100, level), profile=profile, eta=[0.001])
    assert forecasts(model, np.full(50, level)) == pytest.approx(level, rel=1e-6)
    assert Model.from_export(model.export()).report == model.report


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e9), (-1, 0)])
def test_units_do_not_matter(factor, offset):
    y = columns(800)["b"]
    plain, scaled = (
        mae(forecasts(trained(v[:600], eta=[0]), v[600:]) - v[600:])
        for v in (y, factor * y + offset)
    )
    assert scaled / abs(factor) == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize("bad", [np.nan, 1e308, -1e30])
@pytest.mark.parametrize("inputs", [["b"], ["a"], ["a", "b"]])
def test_a_few_bad_training_values_do_little_harm(bad, inputs):
    made, spec = columns(1000), Spec(targets=["b"], inputs=inputs, eta=[0])
    rows = np.column_stack([made[name][800:] for name in spec.columns])
    clean = fit(spec, Series({name: column[:800] for name, column in made.items()}))
    made["b"][[100, 400, 700]] = made["a"][250] = bad
    dirty = fit(spec, Series({name: column[:800] for name, column in made.items()}))
    before, after = (mae(forecasts(model, rows) - made["b"][800:]) for model in (clean, dirty))
    assert after < 1.25 * before + 0.03


def test_any_finite_data_trains_a_model_that_can_be_stored():
    random = np.random.default_rng(0)
    pool = [0.0, 1.0, -1.0, 5e-324, 1e-200, 1e200, 1.7e308, -1.7e308, np.nan]
    for trial in range(40):
        choices = [*random.choice(pool[:-1], 3), *random.choice(pool, 1)]
        made = {name: random.choice(choices, 80) for name in "abc"}
        settings = {**list(KINDS.values())[trial % 5], "layers": 2, "units": 9, "eta": [0.01]}
        model = Model.from_export(fit(Spec(**settings), Series(made)).export())
        steps = model.stream().run(random.choice(pool, (60, len(model.spec.columns))))
        assert np.isfinite([steps.value, steps.lower, steps.upper]).all()


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        (Series({"y": np.ones(29)}), "at least 30 rows .* has 29"),
        (Series({"y": np.full(99, np.nan)}), "at least 30 rows .* has 0"),
        (Series({"y": np.ones(99)}, np.full(99, START)), "each at its own time"),
        (Series({"x": np.ones(99)}), "no column 'y'. It has 'x'"),
        (Series({"y": np.append(np.ones(99), np.inf)}), "infinite in row 100"),
        (Series({"y": np.ones(99)}, np.ones(5)), "99 rows but 5 times"),
        (Series({"y": np.ones(99)}, 1e3 * START + np.arange(99)), "not milliseconds"),
        ([], "at least 30 rows"),
    ],
)
def test_bad_data_is_refused_with_its_cause(series, cause):
    with pytest.raises(DataError, match=cause):
        fit(Spec(targets=["y"]), series)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layers": 30, "units": 500}, "limit is 4096"),
        ({"layers": 2, "leak_rates": [0.5]}, "each of the 2 layers"),
        ({"inputs": ["u", "u"]}, "named twice"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"timezone": "../etc"}, "not a time zone"),
        ({"eta": [float("nan")]}, "finite"),
        ({"valid_min": 2, "valid_max": 1}, "less than"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Spec(targets=["y"], **settings)


def test_progress_rises_to_one_and_can_cancel():
    spec, series, seen = Spec(targets=["a"]), Series(columns(300)), []
    fit(spec, series, seen.append)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)

    def cancel(share):
        if share > 0.3:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        fit(spec, series, cancel)


def test_a_fleet_shares_matrices_and_survives_a_bad_series():
    first, bad, second = fit_each(
        Spec(targets=["a"]), [Series(columns(n, n)) for n in (200, 12, 500)]
    )
    assert isinstance(bad, DataError)
    assert first.network.matrices is second.network.matrices
    assert first.report.readout_weight != second.report.readout_weight
