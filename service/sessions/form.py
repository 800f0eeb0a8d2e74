"""What a row of a session's log holds: its time as sent, its values, and its answer."""

from zoneinfo import ZoneInfo

import numpy as np

from adesn.core import FormatError, Model, Stream
from adesn.core.engine.replies import Steps, reply_type
from adesn.core.numeric.memory import Floats
from adesn.core.state.fields import flatten, load_records
from adesn.service.base.errors import Damaged
from adesn.service.incidents import charts
from adesn.service.storage.formats import SESSION_LOG, logged_row, upgrade_logged

_ENVELOPE = SESSION_LOG.envelope()
seal = _ENVELOPE.seal


class RowForm:
    """Worked out once from the session's model. In memory, rows are a table of float64."""

    __slots__ = ("answer_at", "columns", "inputs", "step", "targets", "width", "zone")

    def __init__(self, model: Model) -> None:
        self.columns = model.spec.columns
        self.inputs = model.spec.input_names
        self.targets = tuple(model.spec.targets)
        self.step = model.step_seconds
        self.zone = ZoneInfo(model.spec.timezone)
        self.answer_at = 1 + len(self.columns)
        self.width = self.answer_at + model.reply_width

    @property
    def dtype(self) -> np.dtype[np.void]:
        """The same row, with names."""
        values = ("values", "<f8", (len(self.columns),))
        return np.dtype([("time", "<f8"), values, *reply_type(len(self.targets)).descr])

    def times(self, rows: Floats) -> Floats:
        return rows[:, 0]

    def values(self, rows: Floats) -> Floats:
        return rows[:, 1 : self.answer_at]

    def answers(self, rows: Floats) -> Floats:
        return rows[:, self.answer_at :]

    def replay(self, stream: Stream, rows: Floats) -> None:
        stream.run(self.values(rows), self.times(rows), True, Steps(self.answers(rows)).muted)

    def chart(self, rows: Floats, last_seq: int, target: str) -> charts.Rows:
        chart, steps = np.empty(len(rows), charts.CHART), Steps(self.answers(rows))
        chart["seq"], chart["time"] = last_seq + np.arange(1 - len(rows), 1), steps.time
        chart["value"], chart["alert"] = (
            self.values(rows)[:, self.columns.index(target)],
            steps.alert,
        )
        chart["expected"] = steps.expected[:, self.targets.index(target)]
        return chart

    def complete(self, rows: Floats) -> Floats:
        """The answers of consecutive rows, of which those in format 1 lack `judged_against`.

        Where no step was missed, that was the prediction before.
        """
        steps = Steps(self.answers(rows).copy())
        in_step = ~(np.diff(steps.time) >= 1.75 * (self.step or np.inf))
        before = (steps.value, steps.lower, steps.upper)
        for judged, made in zip(steps.judged_against, before, strict=True):
            np.copyto(judged[1:], made[:-1], where=np.isnan(judged[1:]) & in_step[:, None])
        return steps.table

    def unseal(self, blob: bytes) -> bytes | memoryview:
        """The rows of a stored block or tail. A field that its version lacked is NaN."""
        if (body := _ENVELOPE.open(blob)) is not None and not len(body) % (8 * self.width):
            return body
        try:
            found = SESSION_LOG.load(blob)
            with SESSION_LOG.reading():
                stored = logged_row(found["stored_version"], len(self.columns), len(self.targets))
                rows = flatten({"rows": np.frombuffer(found["body"], stored)})
                upgrade_logged(found["stored_version"], rows)
                blank = np.ndarray((), self.dtype, np.full(self.width, np.nan).data)
                return load_records(rows, "rows", blank).tobytes()
        except FormatError as error:
            raise Damaged(f"{error} Reset it, or restore a backup.") from error
