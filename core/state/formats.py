"""Models and streams as documents. Whatever is read is checked before a kernel sees it."""

import math
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.errors import FormatError
from adesn.core.state.clock import MAX_TIME, MONTH, Clock
from adesn.core.state.codec import Envelope, describe_array
from adesn.core.state.fields import Document, flatten, load_records
from adesn.core.state.layout import ADDRESS, PARAMETERS, layout_of, shape_of
from adesn.core.state.matrices import Matrices, intern, row_count
from adesn.core.state.migrations import MODEL, STREAM, another_shape
from adesn.core.state.network import Buffer, Network
from adesn.core.state.options import unpack_options
from adesn.core.state.reasons import REASONS, SEVERITIES
from adesn.core.state.rebuilding import rebuild_alert
from adesn.core.state.records import LARGEST, MAX_LAGS, MAX_PHASES, MAX_SEASONS, MIN_LAGS, OUTLOOK
from adesn.core.state.spec import Spec

KIND = "adesn-model"


@lru_cache(maxsize=256)
def _envelope(stored: np.dtype[np.void]) -> Envelope:
    return STREAM.envelope(arrays=[describe_array("state", stored, ())])


def dump_state(network: Network, state: Buffer) -> bytes:
    return _envelope(network.layout.stored).seal(memoryview(state.tobytes())[ADDRESS.itemsize :])


def load_state(network: Network, dump: bytes) -> Buffer:
    """A field that the dump lacks is as in a stream that has seen nothing."""
    layout = network.layout
    if (body := _envelope(layout.stored).open(dump)) is not None:
        return network.state_from(body)
    document = STREAM.load(dump, layout.shape)
    blank = np.ndarray((), layout.stored, network.empty_state().tobytes(), ADDRESS.itemsize)
    try:
        state = network.state_from(load_records(document, "state", blank).reshape(()).tobytes())
    except (TypeError, ValueError):
        raise another_shape() from None
    if document["stored_version"] == 1:
        with STREAM.reading(), np.errstate(all="ignore"):
            rebuild_alert(network, state, document)
    return state


def check_state(state: Buffer) -> None:
    """Refuse a trained state from which replies would be malformed."""
    unpack_options(state["options"].item())
    head, outlook = state["head"][()], state["outlook"]
    require(not abs(head["last_time"]) > MAX_TIME, "state")
    require(math.isfinite(head["position"]) and math.isfinite(head["age"]), "state")
    require(head["reason"] in range(len(REASONS)) and not math.isinf(head["score"]), "state")
    require(head["severity"] in range(len(SEVERITIES)), "state")
    require(head["blamed"] in range(len(outlook)), "state")
    require(np.abs(state["neurons"]).max() <= 1.001, "state")
    numbers = [state["track"].view(np.float64), state["recent"].ravel()]
    numbers += [outlook[name] for name in OUTLOOK.names or () if name != "last"]
    require(np.isfinite(np.concatenate(numbers)).all(), "state")
    # Pairs of smaller fields, seen as one float64, are as finite as the second of them.
    learnt = [state[name].view(np.float64) for name in ("band", "baseline", "incident", "signals")]
    learnt.append(state["expectation"].view(np.float64))
    require(np.isfinite(np.concatenate(learnt)).all(), "state")


def describe(network: Network, matrices: bool) -> Document:
    """The part of a model's document that holds its network. It is flat."""
    shape = network.layout.shape
    document = {
        "format": KIND,
        "spec": network.spec.model_dump_json(exclude_none=True),
        "lags": shape.lags,
        "phases": np.array(shape.phases, np.int64),
        "matrices_digest": network.matrices.digest,
        **{name: field.copy() for name, field in _parameter_fields(network).items()},
    }
    if matrices:
        document["matrices"] = network.matrices.rows.copy()
    return document


def rebuild(document: Document, matrices: Matrices | None) -> Network:
    """The inverse of `describe`, for use within `MODEL.reading`. No parameter has a default."""
    require(document["format"] == KIND, "format")
    spec = _parse_spec(document["spec"])
    lags, phases = int(document["lags"]), tuple(int(count) for count in document["phases"])
    require(MIN_LAGS <= lags <= MAX_LAGS, "lags")
    require(len(phases) <= MAX_SEASONS and all(0 < n <= MAX_PHASES for n in phases), "phases")
    shape = shape_of(spec, lags, phases)
    size = (row_count(shape), shape.units)
    if "matrices" in document:
        rows = _stored_floats(document, "matrices", size)
        require(np.abs(rows).max() <= 1e3, "matrices")
        matrices = intern(shape, rows)
    elif matrices is None or matrices.digest != document["matrices_digest"]:
        raise FormatError("The model was exported without its matrices, and needs one like it.")
    require(matrices.rows.shape == size and matrices.rows.dtype == shape.real, "matrices")
    network = Network(spec, layout_of(shape), matrices)
    with np.errstate(over="ignore", invalid="ignore"):
        for name, field in _parameter_fields(network).items():
            field[...] = _stored_floats(document, name, field.shape)
    _check_ranges(network.parameters)
    return network


def to_plain(document: Document) -> Document:
    """What a joblib file holds: the document, with its version and a checksum."""
    plain = {**document, "version": MODEL.version}
    return plain | {"checksum": _checksum(plain)}


def from_plain(plain: object) -> Document:
    if not isinstance(plain, dict) or plain.get("format") != KIND:
        raise FormatError("This is not an ADESN model.")
    plain = dict(plain)
    # Version 1 had no checksum.
    if MODEL.check_version(plain.get("version")) > 1 and plain.pop("checksum") != _checksum(plain):
        raise FormatError("The model is damaged: its checksum is wrong.")
    return MODEL.upgrade(plain)


def _checksum(plain: Document) -> int:
    checksum = 0
    for name, value in sorted(plain.items()):
        content = value.tobytes() if isinstance(value, np.ndarray) else str(value).encode()
        checksum = zlib.crc32(content, zlib.crc32(name.encode(), checksum))
    return checksum


def _parameter_fields(network: Network) -> Document:
    return flatten({name: network.parameters[name] for name in PARAMETERS})


@lru_cache(maxsize=256)
def _parse_spec(text: str) -> Spec:
    return Spec.model_validate_json(text)  # cached, so that a fleet's models share one


def require(condition: Any, name: str) -> None:
    if not condition:
        raise FormatError(f"The model is damaged: its {name!r} is not valid.")


def _stored_floats(document: Document, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.asarray(document[name])
    require(array.dtype.kind == "f" and array.shape == shape, name)
    return array


def _check_ranges(parameters: Buffer) -> None:
    for name in PARAMETERS:
        section = parameters[name].reshape(-1)
        numbers = section.view(np.float64) if section.dtype.names else section
        bound = 1e30 if numbers.dtype == np.float32 else LARGEST**2
        require(not numbers.size or float(np.abs(numbers).max()) <= bound, name)
    clock = Clock(*parameters["clock"].item())
    require(clock.step == 0 or 1e-6 <= clock.step <= 2 * MAX_TIME, "clock")
    require(clock.months in (0, round(clock.step / MONTH)) and abs(clock.origin) <= 1, "clock")
    gains, leaks = parameters["layer"]["gain"].tolist(), parameters["layer"]["leak"].tolist()
    require(0 <= min(gains) <= max(gains) <= 1e3 and 0 < min(leaks) <= max(leaks) <= 1, "layer")
    for one in parameters["scaling"]:
        require(min(one["spread"], one["scale"], one["reach"]) >= 1 / LARGEST, "scaling")
        require(one["low"] <= one["centre"] <= one["high"], "scaling")
    require(all(period >= 1 for period in parameters["season"]["period"].tolist()), "season")
