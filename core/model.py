"""A trained model: immutable, and the source of streams."""

import math
import os
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adesn.core.detect import lifecycle
from adesn.core.engine.replies import reply_width
from adesn.core.horizon.calibration import check_calibration
from adesn.core.numeric.errors import AdesnError, FormatError
from adesn.core.numeric.memory import Floats
from adesn.core.state import formats
from adesn.core.state.fields import Document, flatten
from adesn.core.state.migrations import MODEL
from adesn.core.state.network import Buffer, Network, copy_of
from adesn.core.state.options import StreamOptions, pack_options
from adesn.core.state.report import Report
from adesn.core.state.series import as_floats
from adesn.core.state.spec import Spec
from adesn.core.state.witness import Witnesses, last_witness, read_witnesses
from adesn.core.stream import Stream

_CALIBRATION = "horizon."
_CARRIED = ("last_time", "before_leap", "time", "reason", "score", "severity", "blamed")


class Model:
    """What `fit` returns. Any number of streams and threads may share one."""

    __slots__ = (
        "__weakref__",
        "_report",
        "_trained",
        "_witnesses",
        "calibration",
        "columns",
        "network",
        "reply_width",
    )

    def __init__(
        self,
        network: Network,
        trained: Buffer | None = None,
        report: str = "",
        calibration: Mapping[str, NDArray[Any]] | None = None,
        witnesses: Witnesses | None = None,
    ) -> None:
        self.network = network
        self.calibration = calibration or {}
        self.columns = network.layout.shape.columns
        self.reply_width = reply_width(len(network.layout.shape.target_columns))
        self._trained = trained  # the state of the stream that saw the last training row
        self._report = zlib.compress(report.encode(), 1) if report else b""  # seldom read
        self._witnesses = witnesses

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_export, (self.export(),)

    @property
    def spec(self) -> Spec:
        return self.network.spec

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.spec.columns

    @property
    def step_seconds(self) -> float | None:
        """The time between rows, on average if they are calendar months. None without times."""
        return self.network.step_seconds

    @property
    def matrices_id(self) -> str:
        """Equal for models that can lend each other their matrices in `from_export`."""
        return self.network.matrices.digest

    @property
    def report(self) -> Report:
        self._require_whole()
        return Report.model_validate_json(zlib.decompress(self._report))

    @property
    def witnesses(self) -> Witnesses:
        """Some of the training rows."""
        kept = self._witnesses
        return last_witness(self.report, self._require_whole()) if kept is None else kept

    @property
    def nbytes(self) -> int:
        """About how much memory it takes, with the matrices that it may share."""
        parts = (self._trained, self._witnesses, *self.calibration.values())
        return self.network.nbytes + sum(part.nbytes for part in parts if part is not None)

    def stream(
        self, start: Literal["trained", "cold"] = "trained", options: StreamOptions | None = None
    ) -> Stream:
        """A new stream that carries on from the last training row, or one that starts empty."""
        if start not in ("trained", "cold"):
            raise AdesnError(f"start must be 'trained' or 'cold', not {start!r}.")
        trained = self._require_whole()
        if start == "cold":
            return Stream(self, trained).fresh(options)
        stream = Stream(self, copy_of(trained))
        if options is not None:
            stream.set_options(options)
        return stream

    def restore(self, state: bytes, options: StreamOptions | None = None) -> Stream:
        """The stream that `Stream.dump` described. It continues bit for bit.

        `options` replace the stored ones, and all that was learnt is kept.
        """
        stream = Stream(self, formats.load_state(self.network, bytes(state)))
        if options is not None and pack_options(options) != stream.state["options"].item():
            stream.set_options(options)
        return stream

    def take_over(self, old: Stream, values: ArrayLike, times: ArrayLike | None = None) -> Stream:
        """A warm stream in place of another model's, given that stream's latest rows, if any."""
        if (old.model.column_names, old.model.spec.targets) != (
            self.column_names,
            self.spec.targets,
        ):
            raise AdesnError("A model can only take over from one with the same columns.")
        rows = as_floats(values, "Values").reshape(-1, self.columns)
        when = np.full(len(rows), math.nan) if times is None else as_floats(times, "Times")
        new = self.stream(options=old.options)
        if new.last_time != old.last_time or not len(rows):
            _catch_up(new, old, rows, when)
        for name in _CARRIED:
            new.state["head"][name] = old.state["head"][name]
        new.state["band"] = old.state["band"]
        lifecycle.take_over(new.state, old.state)
        return new

    def slim(self) -> "Model":
        """The model less its report and trained state, for a fleet whose streams already exist."""
        return Model(self.network, calibration=self.calibration)

    def _require_whole(self) -> Buffer:
        if self._trained is None:
            raise AdesnError("A slim model has no report, and can only restore streams.")
        return self._trained

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a joblib file of plain arrays, numbers and strings."""
        import joblib  # slow to import, and streaming does not need it

        joblib.dump(formats.to_plain(self._document(matrices=True)), file)

    @staticmethod
    def load(file: str | os.PathLike[str] | BinaryIO) -> "Model":
        """Read what `save` wrote. joblib is pickle, so load only files that you trust."""
        import joblib

        try:
            document = joblib.load(file)
        except OSError:
            raise
        except Exception as error:  # damaged pickles raise nearly anything
            raise FormatError(f"The model file is damaged: {error!r}.") from error
        with MODEL.reading():
            return _from_document(formats.from_plain(document), None, slim=False)

    def export(self, matrices: bool = True) -> bytes:
        """The model without pickle. Without its matrices it is a few KB, and needs `like`."""
        return MODEL.dump(self._document(matrices))

    @staticmethod
    def from_export(content: bytes, like: "Model | None" = None, slim: bool = False) -> "Model":
        """Read an export, from any source. `like` lends its matrices to one that has none.

        With `slim` the result is slim, and so may the export be.
        """
        with MODEL.reading():
            return _from_document(MODEL.load(bytes(content)), like, slim)

    def _document(self, matrices: bool) -> Document:
        trained = b"" if self._trained is None else formats.dump_state(self.network, self._trained)
        return {
            **formats.describe(self.network, matrices),
            "report": zlib.decompress(self._report).decode() if self._report else "",
            "state": np.frombuffer(trained, np.uint8),
            **{_CALIBRATION + name: array for name, array in self.calibration.items()},
            **({} if self._witnesses is None else flatten({"witnesses": self._witnesses.copy()})),
        }


def _from_document(document: Document, like: Model | None, slim: bool) -> Model:
    network = formats.rebuild(document, like.network.matrices if like else None)
    trained, report, witnesses = None, "", None
    if not slim:
        dump, report = np.asarray(document["state"]), document["report"]
        formats.require(dump.size and dump.ndim == 1, "state")
        formats.check_state(trained := formats.load_state(network, dump.tobytes()))
        Report.model_validate_json(report)
        witnesses = read_witnesses(document, len(network.layout.shape.target_columns))
    calibration = {
        name.removeprefix(_CALIBRATION): np.array(array)
        for name, array in document.items()
        if str(name).startswith(_CALIBRATION)
    }
    check_calibration(network, calibration)
    return Model(network, trained, report, calibration, witnesses)


def _catch_up(new: Stream, old: Stream, rows: Floats, times: Floats) -> None:
    """Bring a stream from the end of its training data to where another stream stands."""
    head = new.state["head"]
    if len(rows) and new.last_time < old.last_time:
        unseen = np.logical_or.accumulate(~(times <= new.last_time))
        new.run(rows[unseen], times[unseen], trusted=True)
    elif len(rows):
        head["last_time"] = math.nan
        new.run(rows, times, trusted=True)
    in_step = new.last_time == old.last_time or (len(rows) and math.isnan(old.last_time))
    if in_step or not old.state["head"]["age"]:
        return
    # With no row that reaches the present, replay the recent values that the old stream holds.
    shape = old.model.network.layout.shape
    past = np.column_stack([old.state["recent"][:, ::-1], old.state["track"]["value"]]).T
    recent = np.full((1 if shape.paper else len(past), shape.columns), math.nan)
    recent[:, : shape.inputs] = past[-len(recent) :, : shape.inputs]
    back = np.arange(len(recent))[::-1] * (new.model.step_seconds or 1.0)
    head["last_time"] = math.nan
    new.run(recent, old.last_time - back)
