"""Stored models and states: what goes in comes out, and damage is refused."""

import io

import joblib
import numpy as np
import pytest

from adesn.core import AdesnError, FormatError, Model
from adesn.core.state.migrations import MODEL, STREAM
from tests.core.cases import KINDS, later_rows, model_of, same


def saved(model):
    file = io.BytesIO()
    model.save(file)
    return io.BytesIO(file.getvalue())


def altered(kind="metric", **changes):
    document = MODEL.load(model_of(kind).export())
    return MODEL.dump(document | {name: change(document[name]) for name, change in changes.items()})


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_equals_the_saved_one(kind):
    model = model_of(kind)
    rows = later_rows(model)
    for loaded in (
        Model.load(saved(model)),
        Model.from_export(model.export()),
        Model.from_export(model.export(matrices=False), like=model),
    ):
        assert (loaded.spec, loaded.report) == (model.spec, model.report)
        assert same(loaded.stream().run(*rows).table, model.stream().run(*rows).table)
        assert loaded.network.matrices is model.network.matrices


def test_a_file_holds_only_plain_values(tmp_path):
    model_of("metric").save(tmp_path / "model.joblib")
    document = joblib.load(tmp_path / "model.joblib")
    assert {type(value) for value in document.values()} == {str, int, np.ndarray}
    assert all(v.dtype.kind in "fiu" for v in document.values() if isinstance(v, np.ndarray))
    assert document["version"] == MODEL.version


def test_a_slim_model_restores_and_forecasts():
    model = model_of("metric")
    export, stream = model.slim().export(matrices=False), model.stream()
    slim = Model.from_export(export, like=model, slim=True)
    assert same(slim.restore(stream.dump()).forecast(30).upper, stream.forecast(30).upper)
    assert len(export) < len(model.export(matrices=False)) / 2
    with pytest.raises(AdesnError, match="slim"):
        slim.stream()
    with pytest.raises(FormatError):
        Model.from_export(export, like=model)


@pytest.mark.parametrize("like", [None, "paper"])
def test_an_export_without_matrices_needs_the_right_ones(like):
    with pytest.raises(FormatError, match="without its matrices"):
        Model.from_export(model_of("metric").export(matrices=False), like and model_of(like))


def test_newer_formats_are_refused_by_name():
    with pytest.raises(FormatError, match="newer version"):
        Model.from_export(altered(version=lambda version: version + 1))
    dump = model_of("metric").stream().dump()
    with pytest.raises(FormatError, match="newer version"):
        model_of("metric").restore(STREAM.dump(STREAM.load(dump) | {"version": 9}))


def test_damaged_bytes_are_refused():
    model = model_of("metric")
    for read, content in (
        (Model.from_export, model.export()),
        (model.restore, model.stream().dump()),
    ):
        flipped = content[:999] + bytes([content[999] ^ 1]) + content[1000:]
        for damaged in (b"", content[:9], content[:-1], content + b"0", flipped):
            with pytest.raises(FormatError):
                read(damaged)
    with pytest.raises(FormatError, match="damaged"):
        Model.load(io.BytesIO(saved(model).getvalue()[:5000]))
    with pytest.raises(FormatError, match="another shape"):
        model.restore(model_of("driven").stream().dump())


@pytest.mark.parametrize("kind", ["metric", "fed back"])
def test_every_part_of_an_export_is_checked(kind):
    for name, value in MODEL.load(model_of(kind).export()).items():
        changes = [lambda _: None, lambda _: "text", lambda _: -1, lambda _: [[10**18]]]
        if name in ("witnesses.time", "witnesses.value"):  # either may be NaN
            changes += [lambda a: a[1:]]
        elif isinstance(value, np.ndarray) and value.size:
            changes += [lambda a: a.ravel()[1:], lambda a: a[None], lambda a: np.array(a * np.nan)]
        elif isinstance(value, np.ndarray) or name in ("matrices_digest", "stored_version"):
            continue
        for change in changes:
            with pytest.raises(FormatError):
                Model.from_export(altered(kind, **{name: change}))


def test_whatever_a_state_holds_the_kernel_stays_within_it():
    model, random = model_of("two metrics"), np.random.default_rng(0)
    rows = later_rows(model)
    for _ in range(100):
        stream = model.stream()
        numbers = stream.state.reshape(1).view(np.float64)
        first = stream.state.dtype.fields["track"][1] // 8
        spots = random.integers(first, stream.state.dtype.fields["tables"][1] // 8, 80)
        numbers[spots] = random.choice([np.nan, np.inf, -np.inf, 1e300, -1e18, 0.0], 80)
        assert np.isfinite(stream.run(*rows).value[20:]).all()
