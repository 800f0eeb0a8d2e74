"""The versions of a stored model and a stored stream, and the way from each to the next.

To change a format, append a migration to it at the end of this file. What stands here describes
released data: it names none of today's records, and is never edited.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from adesn.core.numeric.errors import FormatError
from adesn.core.state.codec import Format
from adesn.core.state.fields import Document, name_columns, rename
from adesn.core.state.layout import Shape


def _floats(names: str) -> list[Any]:
    return [(name, "<f8") for name in names.split()]


def _record(*fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


def _name_model_fields(model: Document) -> None:
    """Version 1 had the fields of each record along an array's last axis."""
    model["clock"] = np.reshape(model["clock"], 3)
    name_columns(model, "clock", ["step", "months", "origin"])
    name_columns(model, "layer", ["gain", "leak"])
    name_columns(model, "scaling", ["centre", "spread", "scale", "low", "high", "reach", "agility"])
    name_columns(model, "season", ["period", "pull"])


@lru_cache(maxsize=256)
def _first_state(shape: Shape) -> np.dtype[np.void]:
    """Version 1 of a stream was a copy of memory, laid out like this."""
    side = _record(*_floats("quantile stretch largest"), ("counts", "<f4", 40))
    residuals = _record(*_floats("rows last mean variance change"))
    flags = [(name, "u1") for name in ("spent", "run", "entry")]
    trigger = _record(*_floats("usual record room peak wobble"), ("blocks", "<u4"), *flags)
    incident = _floats(
        "seen local_time pull rows reason sudden reported anchor cyclic firm slack side jump"
        " returned size abnormal calm level noise last_level earlier_level last_error earlier_error"
    )
    alert = _record(
        ("incident", incident),
        *_floats(
            "period position rows tamed base offset noise swing misfit forecasts earlier_forecasts"
            " slope slope_wobble slope_rows moved_at mean shift seasonal burst erratic movement"
        ),
        *(("around_base", residuals), ("around_profile", residuals)),
        *(("profile", "<f8", 48), ("support", "<f4", 48)),
        *(("triggers", trigger, 14), ("peaks", "<f8", (14, 6))),
    )
    mixer = _record(
        *[(name, "<f8", 8) for name in ("forecasts", "losses", "regrets")],
        *_floats("blend blend_loss last_value_loss miss energy"),
        *[(name, "<f4", 64) for name in ("weights", "features")],
    )
    band = [*_floats("rows total coverage fast medium slow"), ("above", side), ("below", side)]
    outlook = _floats("forecast lower upper last steps judged error last_value_error")
    targets, tracked = (len(shape.target_columns),), (shape.tracked,)
    real, lanes = ("<f8", 32) if shape.paper else ("<f4", 64)
    return _record(
        ("head", _floats("last_time time position age reason score in_sample")),
        ("options", _floats("coverage sensitivity direction min_deviation valid_min valid_max")),
        ("track", _floats("value seen wild scale fast slow quick_median median"), tracked),
        ("history", "<f8", (*tracked, shape.lags)),
        ("expected", "<f8", (*tracked, len(shape.phases), 2, 2)),
        ("outlook", outlook, targets),
        ("mixer", mixer, targets),
        ("band", band, targets),
        ("alert", alert, targets),
        ("neurons", real, (shape.layers, -(-shape.units // lanes) * lanes)),
        ("tables", "<f4", (*tracked, sum(shape.phases), 2)),
    )


def _read_first_stream(dump: bytes, shape: Shape) -> Document | None:
    """The magic, the version, the count of sections and their sizes, the sections, a CRC-32."""
    if not dump.startswith(STREAM.magic + b"\x01\x00"):
        return None
    STREAM.verify(dump)
    state = _first_state(shape)
    sizes = [state[name].itemsize for name in state.names or ()]
    header = STREAM.magic + struct.pack(f"<HH{len(sizes)}I", 1, len(sizes), *sizes)
    if not dump.startswith(header) or len(dump) != len(header) + state.itemsize + 4:
        raise another_shape()
    return {"state": np.ndarray((), state, dump, len(header))}


def _separate_baseline(stream: Document) -> None:
    """Version 1 kept the baseline within the alert, and its seasons without names."""
    rename(stream, "state.history", "state.recent")
    name_columns(stream, "state.tables", ["latest", "profile"])
    stream["state.season_ahead"] = np.swapaxes(stream.pop("state.expected"), -1, -2)
    name_columns(stream, "state.season_ahead", ["latest", "profile"])
    for table in ("latest", "profile"):
        name_columns(stream, f"state.season_ahead.{table}", ["coming", "lead"])

    # What the alert itself knew is set aside for `rebuilding`.
    for name in ("incident", "movement", "triggers", "peaks"):
        rename(stream, f"state.alert.{name}", f"released.{name}")
    names = {"tamed": "latest", "base": "level", "mean": "recent"}
    for old, new in (names | {"around_profile.rows": "profile_rows"}).items():
        rename(stream, f"state.alert.{old}", f"state.alert.{new}")
    rename(stream, "state.alert", "state.baseline")
    names = {"seen": "skipped", "rows": "frozen_rows", "level": "new_level"}
    for old, new in (
        names | {"last_level": "last_value", "earlier_level": "earlier_value"}
    ).items():
        stream[f"state.baseline.{new}"] = stream[f"released.incident.{old}"]


def another_shape() -> FormatError:
    return FormatError("The stream's state belongs to a model of another shape.")


MODEL = Format("model", b"ADESNm", [_name_model_fields])
STREAM = Format("stream", b"ADESNs", [_separate_baseline], _read_first_stream)
