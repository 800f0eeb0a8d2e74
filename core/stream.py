"""One session's state, and the calls that move it."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adesn.core.detect import lifecycle
from adesn.core.detect.feedback import Verdict, give_feedback
from adesn.core.engine.kernel import LIVE, NO_CONTEXT, TRUSTED, advance_rows, redraw, refusal
from adesn.core.engine.outlook import standing
from adesn.core.engine.replies import Step, Steps, reply_width
from adesn.core.engine.thresholds import TimeToThreshold, fill_times
from adesn.core.horizon.calibration import calibration_of
from adesn.core.horizon.forecast import Forecast, forecast
from adesn.core.numeric.errors import DataError
from adesn.core.numeric.memory import Floats
from adesn.core.state.formats import dump_state
from adesn.core.state.network import Buffer, address, copy_of
from adesn.core.state.options import StreamOptions, pack_options, unpack_options
from adesn.core.state.series import as_floats

if TYPE_CHECKING:
    from adesn.core.model import Model


class Stream:
    """Row t goes in, and the prediction for row t + 1 comes out. Not for two threads at once.

    `Model.stream` and `Model.restore` make streams.
    """

    __slots__ = ("_address", "_addresses", "_scratch", "_targets", "model", "state")

    def __init__(self, model: "Model", state: Buffer) -> None:
        self.model = model
        self.state = state
        self._targets = model.spec.targets
        self._address = address(state)
        self._addresses = np.array([self._address])
        self._scratch: tuple[Floats, Floats, Floats, Floats] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self.model.restore, (self.dump(),)

    @property
    def options(self) -> StreamOptions:
        return unpack_options(self.state["options"].item())

    def set_options(self, options: StreamOptions) -> None:
        """Change the options, and apply them to the standing band and any open incident."""
        self.state["options"] = pack_options(options)
        redraw(self._address)

    @property
    def last_time(self) -> float:
        """The time of the latest row that had one; NaN if none had."""
        return float(self.state["head"]["last_time"])

    def takes(self, time: float) -> bool:
        """Whether a row of this time would be accepted."""
        head = self.state["head"][()]
        return not time <= head["last_time"] or bool(head["before_leap"] < time < head["last_time"])

    def step(
        self, values: float | Sequence[float] | Mapping[str, float], time: float | None = None
    ) -> Step:
        """Take one row: a number, numbers in the order of `spec.columns`, or numbers by name."""
        if self._scratch is None:
            row, table = np.empty((1, self.model.columns)), np.empty((1, self.model.reply_width))
            self._scratch = row, np.empty(1), table, table[0]
        row, times, table, reply = self._scratch
        if isinstance(values, float) and row.size == 1:
            row[0, 0] = values
        else:
            row[0] = self._in_order(values)
        times[0] = math.nan if time is None else time
        if advance_rows(self._addresses, row, times, NO_CONTEXT, table, LIVE) >= 0:
            raise refusal(self.model.network, row[0], times[0], 0)
        return Step(reply.tolist(), self._targets)

    def _in_order(self, values: Any) -> Floats:
        if isinstance(values, Mapping):
            names = self.model.column_names
            for name in values:
                if name not in names:
                    raise DataError(f"The model has no column {name!r}. It has {list(names)}.")
            values = [values.get(name) for name in names]
        row = as_floats(values, "Values")
        if row.size != self.model.columns:
            raise _wrong_width(self)
        return row.ravel()

    def run(
        self,
        values: ArrayLike,
        times: ArrayLike | None = None,
        trusted: bool = False,
        muted: ArrayLike | None = None,
        peers: ArrayLike | None = None,
    ) -> Steps:
        """Take rows [n, columns] in order. The result is that of n single steps.

        With `trusted` no row is ignored: one that is not later than the last sets the clock back.
        Rows that are `muted` are judged as usual, but teach the expectation nothing. `peers` is the
        level of the series' like siblings at each row, or NaN.
        """
        return _advance((self,), self._addresses, values, times, trusted, muted, peers)

    def latest(self) -> Steps:
        """The standing prediction and the latest row's verdict. Nothing moves."""
        return standing(self.model.network, self.state)

    def forecast(self, horizon: int, future: Mapping[str, ArrayLike] | None = None) -> Forecast:
        """Predict the next `horizon` rows. `future` gives the inputs that are not targets."""
        network = self.model.network
        learnt = calibration_of(network, self.model.calibration)
        return forecast(network, self.state, learnt, horizon, future)

    def recent_error(self) -> dict[str, dict[str, float | None]]:
        """Each target's mean absolute error over its last few hundred rows, and the naive one."""
        return {
            name: {
                "mae": float(outlook["error"]) if outlook["judged"] else None,
                "last_value_mae": float(outlook["last_value_error"]) if outlook["judged"] else None,
            }
            for name, outlook in zip(self.model.spec.targets, self.state["outlook"], strict=True)
        }

    def dump(self) -> bytes:
        """The whole state, for `Model.restore`."""
        return dump_state(self.model.network, self.state)

    def feedback(
        self,
        verdict: Verdict,
        target: str | None = None,
        value: float | None = None,
        expected: float | None = None,
        is_open: bool = True,
    ) -> None:
        """Say what an incident was: by default the latest, of every target.

        An earlier one is told by the `value` and `expected` of its peak, and is not open.
        """
        if target is not None and target not in self._targets:
            raise DataError(f"{target!r} is not a target. The model has {list(self._targets)}.")
        departure = None if value is None or expected is None else value - expected
        at = None if target is None else self._targets.index(target)
        give_feedback(self.state, verdict, at, departure, is_open)
        redraw(self._address)

    def fresh(self, options: StreamOptions | None = None) -> "Stream":
        """An empty stream of the same model, which a slim one can give too."""
        state = self.model.network.empty_state()
        state["band"], state["mixer"]["losses"] = self.state["band"], self.state["mixer"]["losses"]
        lifecycle.copy_choices(state, self.state)
        stream = Stream(self.model, state)
        if options is not None:
            stream.set_options(options)
        return stream

    def successor(self) -> "Stream":
        """A stream for a new series of the same kind, such as the pod that replaces this one's.

        It expects what this one does, allows for warming up, and accepts any first time.
        """
        heir = self.copy()
        lifecycle.succeed(heir.state)
        return heir

    def copy(self) -> "Stream":
        return Stream(self.model, copy_of(self.state))


def advance(
    streams: Sequence[Stream],
    values: ArrayLike,
    times: ArrayLike | None = None,
    trusted: bool = False,
    muted: ArrayLike | None = None,
    peers: ArrayLike | None = None,
) -> Steps:
    """Give row i to `streams[i]`, in one call of the kernel.

    A stream may come more than once. The models may differ, if their numbers of columns and of
    targets do not.
    """
    if len(streams) != len(values):  # type: ignore[arg-type]
        raise DataError("There must be one row for each stream.")
    if not streams:
        return Steps(np.empty((0, reply_width(1))))
    addresses = np.fromiter([stream._address for stream in streams], np.int64, len(streams))
    return _advance(streams, addresses, values, times, trusted, muted, peers)


def time_to_threshold(
    streams: Sequence[Stream],
    threshold: ArrayLike,
    direction: Literal["up", "down"] = "up",
    target: int = 0,
) -> TimeToThreshold:
    """How long each stream has until it rises, or falls, to a threshold at its present pace.

    `threshold` is one number, or one for each stream. `target` counts through `spec.targets`.
    """
    if direction not in ("up", "down"):
        raise DataError(f"direction must be 'up' or 'down', not {direction!r}.")
    goals = as_floats(threshold, "Thresholds").ravel()
    if len(goals) not in (1, len(streams)):
        raise DataError("There must be one threshold, or one for each stream.")
    addresses = np.fromiter([stream._address for stream in streams], np.int64, len(streams))
    times, sign = np.empty((3, len(streams))), 1.0 if direction == "up" else -1.0
    fill_times(addresses, target, np.full(len(streams), goals), sign, times)
    return TimeToThreshold(*times)


def _advance(
    streams: Sequence[Stream],
    addresses: NDArray[np.int64],
    values: ArrayLike,
    times: ArrayLike | None,
    trusted: bool,
    muted: ArrayLike | None,
    peers: ArrayLike | None,
) -> Steps:
    rows = as_floats(values, "Values")
    if rows.ndim != 2:
        if rows.ndim != 1:
            raise _wrong_width(streams[0])
        rows = rows.reshape(-1, 1)
    count = len(rows)
    when = np.full(count, math.nan) if times is None else as_floats(times, "Times")
    if when.shape != (count,):
        raise DataError(f"There are {count} rows but {when.size} times.")
    table = np.empty((count, streams[0].model.reply_width))
    context = NO_CONTEXT
    if muted is not None or peers is not None:
        context = np.empty((count, 2))
        for place, (given, default) in enumerate(((muted, 0.0), (peers, math.nan))):
            column = default if given is None else as_floats(given, "`muted` and `peers`")
            if np.shape(column) not in ((), (count,)):
                raise DataError("`muted` and `peers` need one entry for each row.")
            context[:, place] = column
    bad = advance_rows(addresses, rows, when, context, table, TRUSTED if trusted else LIVE)
    if bad < 0:
        return Steps(table)
    stream = streams[bad if len(streams) > 1 else 0]
    if stream.model.columns != rows.shape[1]:
        raise _wrong_width(stream)
    if stream.model.reply_width != table.shape[1]:
        raise DataError("Streams that advance together must have the same number of targets.")
    raise refusal(stream.model.network, rows[bad], when[bad], bad)


def _wrong_width(stream: Stream) -> DataError:
    return DataError(f"A row must have one value for each of {list(stream.model.column_names)}.")
