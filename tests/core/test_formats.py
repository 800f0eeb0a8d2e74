"""Stored formats can change: fields load by name, and old versions pass through migrations."""

from dataclasses import replace

import joblib
import numpy as np
import pytest

from adesn.core import FormatError, Model
from adesn.core import model as model_module
from adesn.core.state.codec import Format
from adesn.core.state.migrations import MODEL, STREAM
from tests.core.cases import KINDS, later_rows, model_of, same
from tests.parts.fields import rearranged


def dump_of_another_release(stream, without=None):
    state = STREAM.load(stream.dump())["state"]
    return STREAM.dump({"state": rearranged(state, without)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_loads_whatever_the_order_of_its_fields_and_ignores_a_dropped_one(kind):
    model = model_of(kind)
    stream = model.stream()
    stream.run(*later_rows(model))
    assert model.restore(dump_of_another_release(stream)).dump() == stream.dump()


def test_a_field_that_a_stream_lacks_is_as_in_an_empty_one():
    model = model_of("metric")
    stream = model.stream()
    loaded = model.restore(dump_of_another_release(stream, without="miss"))
    assert stream.state["mixer"]["miss"] != 1 == loaded.state["mixer"]["miss"]
    loaded.state["mixer"]["miss"] = stream.state["mixer"]["miss"]
    assert loaded.dump() == stream.dump()


def test_a_model_loads_whatever_the_order_of_its_fields_but_needs_every_parameter():
    model = model_of("metric")
    document = dict(reversed(MODEL.load(model.export()).items())) | {"scaling.gone": np.ones(1)}
    loaded = MODEL.load(Model.from_export(MODEL.dump(document)).export())
    np.testing.assert_equal(loaded, MODEL.load(model.export()))
    del document["scaling.reach"]
    with pytest.raises(FormatError, match="reach"):
        Model.from_export(MODEL.dump(document))


def test_todays_models_open_through_a_migration_once_the_version_is_raised(monkeypatch):
    model = model_of("metric")
    today = MODEL.load(model.export())
    today["scaling.half_reach"] = today.pop("scaling.reach") / 2
    export = MODEL.dump(today)

    def derive_reach(document):
        document["scaling.reach"] = 2 * document.pop("scaling.half_reach")

    later = replace(MODEL, migrations=[*MODEL.migrations, derive_reach])
    monkeypatch.setattr(model_module, "MODEL", later)
    loaded, rows = Model.from_export(export), later_rows(model)
    assert same(loaded.stream().run(*rows).table, model.stream().run(*rows).table)
    assert later.load(loaded.export())["stored_version"] == MODEL.version + 1
    with pytest.raises(FormatError, match="newer version"):
        MODEL.load(loaded.export())


def test_a_joblib_file_has_a_checksum(tmp_path):
    model_of("metric").save(file := tmp_path / "model.joblib")
    document = joblib.load(file)
    document["state_weights"].flat[0] += 1e-3
    joblib.dump(document, file)
    with pytest.raises(FormatError, match="checksum"):
        Model.load(file)


@pytest.mark.parametrize("seed", range(3))
def test_a_document_comes_back_whole_and_no_damaged_byte_goes_unseen(seed):
    random, kind = np.random.default_rng(seed), Format("thing", b"ADESNx")
    strings = [random.bytes(size) for size in random.integers(0, 9, 5)]
    records = np.frombuffer(random.bytes(27), [("a", "<i8"), ("b", "u1")])
    blob = kind.dump({"text": "é\n", "none": [], "strings": strings, "records": records})
    found = kind.load(blob)
    assert (found["text"], found["none"], found["strings"]) == ("é\n", [], strings)
    assert (found["records"] == records).all()
    for at in range(len(blob)):
        for damaged in (blob[:at], blob[:at] + bytes([blob[at] ^ 1 << seed]) + blob[at + 1 :]):
            with pytest.raises(FormatError):
                kind.load(damaged)


@pytest.mark.parametrize("kind", ["|O", [["a", "|O"]], "<U1", "<M8[s]"])
def test_only_numbers_are_read_from_a_blob(kind):
    blob = MODEL.envelope(arrays=[["state", kind, [1]]]).seal(bytes(8))
    with pytest.raises(FormatError, match="other than numbers"):
        MODEL.load(blob)
