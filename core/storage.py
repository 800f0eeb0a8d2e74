"""The stored forms of models and streams. Whatever is read is checked before a kernel sees it.

A model is a *document*: a flat dict of plain arrays, numbers and strings. A joblib file holds the
document as it is. An export holds it as a line of JSON that names each array's type and shape,
followed by the arrays' bytes. A stream's dump lists the size of each section before the sections.
"""

import json
import math
import struct
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.alerts import REASONS
from adesn.core.clock import MAX_TIME, MONTH
from adesn.core.layout import LARGEST, MAX_LAGS, MAX_PHASES, MAX_SEASONS, Shape, layout_of
from adesn.core.matrices import Matrices, intern, row_count
from adesn.core.network import Buffer, Network
from adesn.core.numeric.errors import FormatError
from adesn.core.options import unpack_options
from adesn.core.spec import Spec

FORMAT = "adesn-model"
VERSION = 1
MIN_LAGS = 4

Document = dict[str, Any]

_STATE_MAGIC = b"ADESNs"
_EXPORT_MAGIC = b"ADESNm"
_ARRAY_TYPES = ("<f8", "<f4", "<i8", "|u1")
_PLAIN = (
    "clock",
    "layer",
    "scaling",
    "season",
    "simulator_terms",
    "simulator_weights",
    "direct_weights",
    "linear_weights",
    "state_weights",
)


def shape_of(spec: Spec, lags: int, phases: tuple[int, ...]) -> Shape:
    columns = spec.columns
    targets = tuple(columns.index(name) for name in spec.targets)
    inputs = len(spec.input_names)
    paper = spec.profile == "paper"
    return Shape(paper, *spec.reservoir_shape, inputs, len(columns), targets, lags, phases)


@lru_cache(maxsize=256)
def _state_header(dtype: np.dtype[np.void]) -> bytes:
    sizes = [dtype[name].itemsize for name in dtype.names or ()][1:]
    return _STATE_MAGIC + struct.pack(f"<HH{len(sizes)}I", VERSION, len(sizes), *sizes)


def dump_state(state: Buffer) -> bytes:
    content = _state_header(state.dtype) + state.tobytes()[8:]
    return content + struct.pack("<I", zlib.crc32(content))


def load_state(network: Network, dump: bytes) -> Buffer:
    header = _state_header(network.layout.state)
    if not dump.startswith(_STATE_MAGIC):
        raise FormatError("This is not the state of an ADESN stream.")
    _check_version(int.from_bytes(dump[6:8], "little"), "stream")
    view = memoryview(dump)
    if zlib.crc32(view[:-4]) != int.from_bytes(view[-4:], "little"):
        raise FormatError("The stream's state is damaged: its checksum is wrong.")
    content = view[len(header) : -4]
    if not dump.startswith(header) or len(content) != network.layout.state.itemsize - 8:
        raise FormatError("The stream's state belongs to a model of another shape.")
    return network.state_from(content)


def _check_version(version: Any, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise FormatError(f"The {what} is damaged: it has no format version.")
    if version > VERSION:
        raise FormatError(
            f"The {what} has format {version}, from a newer version of ADESN. "
            f"This one reads formats up to {VERSION}: upgrade it."
        )


def _plain(section: NDArray[Any]) -> NDArray[Any]:
    """A view of a section as an ordinary array, with a record's fields along the last axis."""
    if section.dtype.names is None:
        return section
    return section.reshape(-1).view(np.float64).reshape(-1, len(section.dtype.names))


def describe(network: Network, matrices: bool) -> Document:
    """The part of a document that holds a network."""
    shape = network.layout.shape
    document = {
        "format": FORMAT,
        "version": VERSION,
        "spec": network.spec.model_dump_json(exclude_none=True),
        "lags": shape.lags,
        "phases": np.array(shape.phases, np.int64),
        "matrices_digest": network.matrices.digest,
        **{name: _plain(network.parameters[name]).copy() for name in _PLAIN},
    }
    if matrices:
        document["matrices"] = network.matrices.rows.copy()
    return document


def rebuild(document: Document, matrices: Matrices | None) -> Network:
    """The inverse of `describe`. It raises KeyError, TypeError or ValueError for a bad document."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError("This is not an ADESN model.")
    _check_version(document.get("version"), "model")
    spec = _parse_spec(document["spec"])
    lags, phases = int(document["lags"]), tuple(int(count) for count in document["phases"])
    require(MIN_LAGS <= lags <= MAX_LAGS, "lags")
    require(len(phases) <= MAX_SEASONS and all(0 < n <= MAX_PHASES for n in phases), "phases")
    shape = shape_of(spec, lags, phases)
    size = (row_count(shape), shape.units)
    if "matrices" in document:
        matrices = intern(shape, _checked(document, "matrices", size, 1e3))
    elif matrices is None or matrices.digest != document["matrices_digest"]:
        raise FormatError("The model was exported without its matrices, and needs one like it.")
    require(matrices.rows.shape == size and matrices.rows.dtype == shape.real, "matrices")
    network = Network(spec, layout_of(shape), matrices)
    for name in _PLAIN:
        section = _plain(network.parameters[name])
        bound = 1e30 if section.dtype == np.float32 else LARGEST**2
        section[...] = _checked(document, name, section.shape, bound)
    _check_ranges(network.parameters)
    return network


@lru_cache(maxsize=256)
def _parse_spec(text: str) -> Spec:
    return Spec.model_validate_json(text)  # cached, so that a fleet's models share one


def require(condition: Any, name: str) -> None:
    if not condition:
        raise FormatError(f"The model is damaged: its {name!r} is not valid.")


def _checked(document: Document, name: str, shape: tuple[int, ...], bound: float) -> NDArray[Any]:
    array = np.asarray(document[name])
    require(array.dtype.kind == "f" and array.shape == shape, name)
    require(float(np.abs(array).max(initial=0)) <= bound, name)
    return array


def _check_ranges(parameters: Buffer) -> None:
    step, months, origin = parameters["clock"].item()
    require(step == 0 or 1e-6 <= step <= 2 * MAX_TIME, "clock")
    require(months in (0, round(step / MONTH)) and abs(origin) <= 1, "clock")
    require(
        all(0 <= g <= 1e3 and 0 < leak <= 1 for g, leak in parameters["layer"].tolist()), "layer"
    )
    for centre, spread, scale, low, high, reach, _ in parameters["scaling"].tolist():
        require(min(spread, scale, reach) >= 1 / LARGEST and low <= centre <= high, "scaling")
    require(all(period >= 1 for period, _ in parameters["season"].tolist()), "season")


def check_state(state: Buffer) -> None:
    """Refuse a trained state from which replies would be malformed."""
    unpack_options(state["options"].item())
    last_time, _, position, age, reason, score, _ = state["head"].item()
    require(not abs(last_time) > MAX_TIME and math.isfinite(position + age), "state")
    require(reason in range(len(REASONS)) and not math.isinf(score), "state")
    require(np.abs(state["neurons"]).max() <= 1.001, "state")
    require(
        np.isfinite(_plain(state["track"])).all() and np.isfinite(state["history"]).all(), "state"
    )
    require(all(np.abs(state[name]).max() <= 1e301 for name in ("band", "alert")), "state")
    outlook = _plain(state["outlook"])
    require(np.isfinite(outlook[:, :3]).all() and np.isfinite(outlook[:, 4:]).all(), "state")


def to_bytes(document: Document) -> bytes:
    """The form of a document that needs no unpickling."""
    arrays = {name: value for name, value in document.items() if isinstance(value, np.ndarray)}
    header = {name: value for name, value in document.items() if name not in arrays}
    header["arrays"] = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    line = json.dumps(header, separators=(",", ":")).encode()
    content = b"".join([_EXPORT_MAGIC, line, b"\n", *(a.tobytes() for a in arrays.values())])
    return content + struct.pack("<I", zlib.crc32(content))


def from_bytes(content: bytes) -> Document:
    """The inverse of `to_bytes`."""
    if not content.startswith(_EXPORT_MAGIC):
        raise FormatError("This is not an exported ADESN model.")
    if zlib.crc32(memoryview(content)[:-4]) != int.from_bytes(content[-4:], "little"):
        raise FormatError("The model is damaged or incomplete: its checksum is wrong.")
    at = content.index(b"\n", 0, 2**21) + 1
    document: Document = dict(json.loads(content[len(_EXPORT_MAGIC) : at]))
    _check_version(document.get("version"), "model")
    for name, dtype, shape in document.pop("arrays"):
        require(dtype in _ARRAY_TYPES and len(shape) <= 8, name)
        require(all(isinstance(size, int) and size >= 0 for size in shape), name)
        document[name] = np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape)
        at += document[name].nbytes
    require(at == len(content) - 4, "arrays")
    return document
