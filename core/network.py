"""A model's numbers, laid out for the kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import alerts, bands
from adesn.core.clock import zone_table
from adesn.core.layout import Layout
from adesn.core.matrices import Matrices
from adesn.core.options import pack_options
from adesn.core.spec import Spec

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

    def state_from(self, content: bytes | memoryview) -> Buffer:
        """A stream's buffer, from all of its bytes but the leading address."""
        memory = bytearray(self.address.to_bytes(8, "little")) + content
        return np.ndarray((), self.layout.state, memory)

    def empty_state(self) -> Buffer:
        """The state of a stream that has seen nothing."""
        state = self.state_from(bytes(self.layout.state.itemsize - 8))
        shape, scaling = self.layout.shape, self.parameters["scaling"]
        head, track, outlook = state["head"], state["track"], state["outlook"]
        head["last_time"] = head["time"] = head["score"] = np.nan
        state["options"] = pack_options(self.spec)
        for name in ("value", "fast", "slow", "quick_median", "median"):
            track[name] = scaling["centre"][: shape.tracked]
        track["scale"] = scaling["scale"][: shape.tracked]
        state["history"] = track["value"][:, None]
        state["expected"][..., 0] = state["tables"] = state["mixer"]["forecasts"] = np.nan
        outlook["forecast"] = outlook["lower"] = outlook["upper"] = outlook["last"] = np.nan
        for j, column in enumerate(shape.target_columns):
            scale = float(scaling["scale"][column])
            state["mixer"]["losses"][j] = scale
            state["mixer"]["miss"][j] = 1
            bands.initialise(state["band"][j], scale)
            alerts.initialise(state["alert"][j], scale)
        return state
