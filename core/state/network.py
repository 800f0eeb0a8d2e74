"""A model's numbers, laid out for the kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.state.clock import zone_table
from adesn.core.state.layout import ADDRESS, Layout
from adesn.core.state.matrices import Matrices
from adesn.core.state.options import pack_options
from adesn.core.state.spec import Spec

Buffer = NDArray[Any]  # one record, as an array of no dimensions


def copy_of(buffer: Buffer) -> Buffer:
    """A copy of the bytes, which is much quicker than NumPy's copy field by field."""
    return np.ndarray((), buffer.dtype, bytearray(buffer.tobytes()))


def address(buffer: Buffer) -> int:
    return int(buffer.reshape(1).view(np.uint8).ctypes.data)


class Network:
    """The parameters' buffer, and a hold on everything that it points to.

    Training fills `parameters` in; after that nothing writes to them.
    """

    __slots__ = ("address", "layout", "matrices", "parameters", "spec", "zone")

    def __init__(self, spec: Spec, layout: Layout, matrices: Matrices) -> None:
        self.spec, self.layout, self.matrices = spec, layout, matrices
        self.zone = zone_table(spec.timezone)
        self.parameters: Buffer = np.ndarray((), layout.parameters, bytearray(layout.blank))
        self.address = address(self.parameters)
        plan = self.parameters["plan"]
        plan["mixing"] = spec.mixer and spec.profile == "auto"
        plan["matrices"] = matrices.address
        plan["zone"], plan["zone_rows"] = self.zone.ctypes.data, len(self.zone)

    @property
    def step_seconds(self) -> float | None:
        return float(self.parameters["clock"]["step"]) or None

    @property
    def nbytes(self) -> int:
        return self.parameters.nbytes + self.matrices.padded.nbytes

    def state_from(self, content: bytes | memoryview) -> Buffer:
        """A stream's buffer, from all of its bytes but the leading address."""
        memory = bytearray(self.address.to_bytes(ADDRESS.itemsize, "little")) + content
        return np.ndarray((), self.layout.state, memory)

    def empty_state(self) -> Buffer:
        """The state of a stream that has seen nothing."""
        state = self.state_from(bytes(self.layout.stored.itemsize))
        shape, scaling = self.layout.shape, self.parameters["scaling"]
        head, track, outlook = state["head"], state["track"], state["outlook"]
        head["last_time"] = head["before_leap"] = head["time"] = head["score"] = np.nan
        state["options"] = pack_options(self.spec)
        for name in ("value", "fast", "slow", "quick_median", "median"):
            track[name] = scaling["centre"][: shape.tracked]
        track["scale"] = scaling["scale"][: shape.tracked]
        state["recent"] = track["value"][:, None]
        for table in ("latest", "profile"):
            state["tables"][table] = state["season_ahead"][table]["coming"] = np.nan
        outlook["forecast"] = outlook["lower"] = outlook["upper"] = outlook["last"] = np.nan
        mixer, band = state["mixer"], state["band"]
        band["fast"] = band["medium"] = band["slow"] = scaling["scale"][list(shape.target_columns)]
        mixer["forecasts"], mixer["losses"], mixer["miss"] = np.nan, band["slow"][:, None], 1
        return state
