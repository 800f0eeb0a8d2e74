"""Invariants of streams, for every kind of model."""

import copy
import pickle

import numpy as np
import pytest

from adesn.core import AdesnError, DataError, Series, Spec, StreamOptions, advance, fit
from adesn.core.engine.replies import Steps
from tests.core.cases import (
    KINDS,
    START,
    STEP,
    TRAINED,
    columns,
    later_rows,
    model_of,
    predictions,
    same,
)

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@pytest.mark.parametrize("start", ["trained", "cold"])
def test_a_batch_equals_single_steps(kind, start):
    model = model_of(kind)
    values, times = later_rows(model)
    whole, single = model.stream(start), model.stream(start)
    table = whole.run(values, times).table
    assert same(table, [single.step(*row).row for row in zip(values, times, strict=True)])
    assert whole.dump() == single.dump()
    assert np.isfinite(predictions(Steps(table))).all()


@every_kind
def test_no_prediction_depends_on_a_later_row(kind):
    model = model_of(kind)
    values, times = later_rows(model)
    changed = values.copy()
    changed[41:] += 3
    first, second = (model.stream().run(rows, times).table for rows in (values, changed))
    assert same(first[:41], second[:41])
    assert not same(first[41:], second[41:])


@pytest.mark.parametrize("kinds", [["metric"], ["two metrics"], ["paper"], ["driven", "paper"]])
def test_streams_that_advance_together_do_not_affect_each_other(kinds):
    models = [model_of(kind) for kind in kinds] * 3
    together, apart = ([model.stream() for model in models] for _ in range(2))
    values, times = later_rows(models[0], 300)
    order = np.random.default_rng(0).integers(len(models), size=300)
    table = advance([together[i] for i in order], values, times).table
    for i, stream in enumerate(apart):
        assert same(table[order == i], stream.run(values[order == i], times[order == i]).table)
        assert stream.dump() == together[i].dump()


@every_kind
@pytest.mark.parametrize(
    "clone",
    [
        copy.copy,
        copy.deepcopy,
        lambda s: pickle.loads(pickle.dumps(s)),
        lambda s: s.copy(),
        lambda s: s.model.restore(s.dump()),
    ],
)
def test_a_copy_continues_bit_for_bit(kind, clone):
    options = StreamOptions(coverage=0.9, direction="down", valid_max=50)
    stream = model_of(kind).stream(options=options)
    values, times = later_rows(stream.model)
    stream.run(values[:60], times[:60])
    twin = clone(stream)
    assert twin.options == options
    assert same(stream.run(values[60:], times[60:]).table, twin.run(values[60:], times[60:]).table)


@pytest.mark.parametrize("kind", ["driven", "paper"])
def test_a_target_that_is_not_an_input_never_moves_the_value(kind):
    model = model_of(kind)
    values, times = later_rows(model)
    blind = np.column_stack([values[:, 0], np.full(len(values), np.nan)])
    told, untold = (model.stream().run(rows, times) for rows in (values, blind))
    assert same(told.value, untold.value)
    assert np.isnan(untold.anomaly_score).all()
    assert np.isfinite(told.anomaly_score).any()


def test_a_row_that_is_not_later_moves_nothing():
    stream = model_of("metric").stream()
    before, standing = stream.dump(), stream.latest()
    step = stream.step(99.0, stream.last_time)
    assert (step.accepted, step.anomaly_score) == (False, None)
    assert step.value == standing.value[0].tolist()
    assert stream.dump() == before


@pytest.mark.parametrize(
    ("values", "times", "cause"),
    [
        ([[0.0], [np.inf]], None, "'a' is infinite in row 2"),
        ([[0.0], [0.0]], [np.nan, 1.7e15], "time of row 2"),
        ([[0.0, 1.0]], None, "one value for each of"),
        ([["high"]], None, "must be numbers"),
        ([[0.0]], [1.0, 2.0], "1 rows but 2 times"),
    ],
)
def test_bad_rows_are_refused_before_anything_moves(values, times, cause):
    stream = model_of("metric").stream()
    before = stream.dump()
    with pytest.raises(DataError, match=cause):
        stream.run(values, times)
    assert stream.dump() == before


def test_streams_of_different_widths_cannot_advance_together():
    streams = [model_of("driven").stream(), model_of("two metrics").stream()]
    with pytest.raises(DataError, match="same number of targets"):
        advance(streams, np.zeros((2, 2)))


def test_a_step_takes_names_and_treats_absent_ones_as_missing():
    model = model_of("driven")
    assert same(model.stream().step({"a": 1}).row, model.stream().step([1, np.nan]).row)
    with pytest.raises(DataError, match="no column 'z'"):
        model.stream().step({"z": 1})


def test_arrays_of_any_layout_give_the_same_result():
    model = model_of("driven")
    values, _ = later_rows(model)
    frozen = np.frombuffer(b"." + values.tobytes(), offset=1).reshape(values.shape)
    for rows in (np.asfortranarray(values), frozen, values.tolist()):
        assert same(model.stream().run(rows).table, model.stream().run(values).table)


def test_a_cold_stream_is_not_ready_until_it_is_warm():
    stream = model_of("metric").stream("cold")
    assert np.isfinite(predictions(stream.latest())).all()
    steps = stream.run(columns(60)["a"])
    assert steps.ready.tolist() == [False] * 49 + [True] * 11
    assert np.isnan(steps.anomaly_score[0])
    assert model_of("metric").stream().latest().ready[0]


def test_new_options_keep_what_was_learnt():
    stream = model_of("metric").stream()
    stream.run(columns(100)["a"])
    narrow = stream.model.restore(stream.dump(), StreamOptions(coverage=0.6))
    assert narrow.latest().value == stream.latest().value
    assert narrow.latest().upper < stream.latest().upper
    assert narrow.recent_error() == stream.recent_error()


@pytest.mark.parametrize("kept", [0, 40, 400])
@pytest.mark.parametrize("timed", [True, False])
def test_a_new_model_takes_over_warm(kept, timed):
    y = columns(1500, seed=5)["b"]
    times = START + STEP * np.arange(1500) if timed else np.full(1500, np.nan)
    old_model, new_model = (
        fit(Spec(targets=["y"], eta=[0], seed=end), Series({"y": y[:end]}, times[:end]))
        for end in (TRAINED, 1000)
    )
    old = old_model.stream(options=StreamOptions(coverage=0.95))
    old.run(y[TRAINED:1210], times[TRAINED:1210])
    new = new_model.take_over(old, y[1210 - kept : 1210], times[1210 - kept : 1210])
    assert same(new.last_time, old.last_time)
    assert new.options == old.options
    assert abs(new.latest().value - old.latest().value) < 0.5
    assert not new.run(y[1210:], times[1210:]).alert.any()


def test_only_a_model_of_the_same_columns_takes_over():
    with pytest.raises(AdesnError, match="same columns"):
        model_of("metric").take_over(model_of("driven").stream(), [], [])
