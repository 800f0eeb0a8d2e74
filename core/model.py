"""A trained model: immutable, and the source of streams."""

import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adesn.core import alerts, bands, horizon, storage
from adesn.core.network import Network
from adesn.core.numeric.errors import AdesnError, FormatError
from adesn.core.numeric.memory import Floats
from adesn.core.options import StreamOptions, pack_options
from adesn.core.report import Report
from adesn.core.series import as_floats
from adesn.core.spec import Spec
from adesn.core.stream import Stream

_CALIBRATION = "horizon."


class Model:
    """What `fit` returns. Any number of streams and threads may share one."""

    __slots__ = (
        "__weakref__",
        "_report",
        "_trained",
        "calibration",
        "columns",
        "network",
        "reply_width",
    )

    def __init__(
        self,
        network: Network,
        trained: bytes,
        report: str,
        calibration: Mapping[str, NDArray[Any]],
    ) -> None:
        self.network = network
        self.calibration = calibration
        self.columns = network.layout.shape.columns
        self.reply_width = 6 + 3 * len(network.layout.shape.target_columns)
        self._trained = trained  # the dump of the stream that saw the last training row
        self._report = zlib.compress(report.encode(), 1) if report else b""  # seldom read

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
        return float(self.network.parameters["clock"]["step"]) or None

    @property
    def matrices_id(self) -> str:
        """Equal for models that can lend each other their matrices in `from_export`."""
        return self.network.matrices.digest

    @property
    def report(self) -> Report:
        self._require_whole()
        return Report.model_validate_json(zlib.decompress(self._report))

    def stream(
        self, start: Literal["trained", "cold"] = "trained", options: StreamOptions | None = None
    ) -> Stream:
        """A new stream that carries on from the last training row, or one that starts empty."""
        if start not in ("trained", "cold"):
            raise AdesnError(f"start must be 'trained' or 'cold', not {start!r}.")
        self._require_whole()
        state = storage.load_state(self.network, self._trained)
        if start == "cold":
            trained, state = state, self.network.empty_state()
            state["band"] = trained["band"]
            for alert, learnt in zip(state["alert"], trained["alert"], strict=True):
                alerts.set_cycle(alert, alerts.signals_of(learnt)["period"])
            state["mixer"]["losses"] = trained["mixer"]["losses"]
        stream = Stream(self, state)
        if options is not None:
            stream.set_options(options)
        return stream

    def restore(self, state: bytes, options: StreamOptions | None = None) -> Stream:
        """The stream that `Stream.dump` described. It continues bit for bit.

        `options` replace the stored ones, and all that was learnt is kept.
        """
        stream = Stream(self, storage.load_state(self.network, bytes(state)))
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
        for name in ("last_time", "time", "reason", "score"):
            new.state["head"][name] = old.state["head"][name]
        for j in range(len(self.spec.targets)):
            bands.take_over(new.state["band"][j], old.state["band"][j])
            alerts.take_over(new.state["alert"][j], old.state["alert"][j])
        return new

    def slim(self) -> "Model":
        """The model less its report and trained state, for a fleet whose streams already exist."""
        return Model(self.network, b"", "", self.calibration)

    def _require_whole(self) -> None:
        if not self._trained:
            raise AdesnError("A slim model has no report, and can only restore streams.")

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a joblib file of plain arrays, numbers and strings."""
        import joblib  # slow to import, and streaming does not need it

        joblib.dump(self._document(matrices=True), file)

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
        with _reading():
            return _from_document(document, None, slim=False)

    def export(self, matrices: bool = True) -> bytes:
        """The model without pickle. Without its matrices it is a few KB, and needs `like`."""
        return storage.to_bytes(self._document(matrices))

    @staticmethod
    def from_export(content: bytes, like: "Model | None" = None, slim: bool = False) -> "Model":
        """Read an export, from any source. `like` lends its matrices to one that has none.

        With `slim` the result is slim, and so may the export be.
        """
        with _reading():
            return _from_document(storage.from_bytes(bytes(content)), like, slim)

    def _document(self, matrices: bool) -> storage.Document:
        return {
            **storage.describe(self.network, matrices),
            "report": zlib.decompress(self._report).decode() if self._report else "",
            "state": np.frombuffer(self._trained, np.uint8),
            **{_CALIBRATION + name: array for name, array in self.calibration.items()},
        }


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise FormatError(f"The model is damaged: {error!r:.300}.") from error


def _from_document(document: storage.Document, like: Model | None, slim: bool) -> Model:
    network = storage.rebuild(document, like.network.matrices if like else None)
    trained, report = b"", ""
    if not slim:
        trained, report = np.asarray(document["state"]).tobytes(), document["report"]
        storage.require(trained and np.ndim(document["state"]) == 1, "state")
        storage.check_state(storage.load_state(network, trained))
        Report.model_validate_json(report)
    calibration = {
        name.removeprefix(_CALIBRATION): np.array(array)
        for name, array in document.items()
        if str(name).startswith(_CALIBRATION)
    }
    model = Model(network, trained, report, calibration)
    horizon.check_calibration(model)
    return model


def _catch_up(new: Stream, old: Stream, rows: Floats, times: Floats) -> None:
    """Bring a stream from the end of its training data to where another stream stands."""
    head = new.state["head"]
    if len(rows) and new.last_time < old.last_time:
        new.run(rows, times)  # those that training has seen are refused
    elif len(rows):
        head["last_time"] = math.nan
        new.run(rows, times)
    in_step = new.last_time == old.last_time or (len(rows) and math.isnan(old.last_time))
    if in_step or not old.state["head"]["age"]:
        return
    # With no row that reaches the present, replay the recent values that the old stream holds.
    shape = old.model.network.layout.shape
    past = np.column_stack([old.state["history"][:, ::-1], old.state["track"]["value"]]).T
    recent = np.full((1 if shape.paper else len(past), shape.columns), math.nan)
    recent[:, : shape.inputs] = past[-len(recent) :, : shape.inputs]
    back = np.arange(len(recent))[::-1] * (new.model.step_seconds or 1.0)
    head["last_time"] = math.nan
    new.run(recent, old.last_time - back)
