"""Some of the rows that a model was trained on, by which the same data is known again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats
from adesn.core.state.fields import Document
from adesn.core.state.formats import require
from adesn.core.state.likeness import allowance, nearest, within
from adesn.core.state.network import Buffer
from adesn.core.state.report import Report
from adesn.core.state.series import Rows

Witnesses = NDArray[Any]
Findings = NDArray[np.int8]

UNSEEN, DOUBTFUL, TRAINED = -1, 0, 1

SPREAD_ROWS = 1024  # over all the series
LATEST_ROWS = 1024  # of the last series, with none left out
STRETCH = 16  # witnesses that are judged together
AGREEMENT = 0.8  # the share of them that the same data matches, a few edits aside
LEAST_VOTES = 3  # fewer could agree by chance
LEAST_CHANGES = 16  # in value, which rows must share to be known at another time or place
MOST_PAIRS = 1_000_000  # of equal values, in the search for that place


def _record(targets: int) -> np.dtype[np.void]:
    """A series' first and last rows are always witnesses."""
    return np.dtype([("series", "i8"), ("row", "i8"), ("time", "f8"), ("value", "f8", (targets,))])


def choose_witnesses(series: Sequence[Rows], columns: Sequence[int]) -> Witnesses:
    parts = []
    for number, (values, times, _) in enumerate(series):
        count = len(values)
        rows = np.linspace(0, count - 1, max(SPREAD_ROWS // len(series), 32)).round().astype(int)
        first = max(count - LATEST_ROWS, 0) if number == len(series) - 1 else count
        rows = np.union1d(rows, np.arange(first, count))
        part = np.empty(len(rows), _record(len(columns)))
        part["series"], part["row"] = number, rows
        part["time"], part["value"] = times[rows], values[rows][:, list(columns)]
        parts.append(part)
    return np.concatenate(parts)


def last_witness(report: Report, trained: Buffer) -> Witnesses:
    """For a model that keeps none: its span, and the one row that its trained state holds."""
    outlook = trained["outlook"]
    first = (0, 0, report.first_time, np.nan)
    values = np.where(outlook["steps"], np.nan, outlook["last"])
    return np.array([first, (0, report.rows - 1, report.last_time, values)], _record(len(outlook)))


def unbroken_end(witnesses: Witnesses) -> Witnesses:
    """The last rows of the training data, as far back as none is left out."""
    breaks = np.flatnonzero(np.diff(witnesses["row"]) != 1)
    return witnesses[breaks[-1] + 1 if len(breaks) else 0 :]


def find_trained(
    witnesses: Witnesses, values: Floats, times: Floats, spread: Floats, step: float
) -> Findings:
    """For each row of a series in order, whether it is a training row. `values` is [n, targets]."""
    findings = np.full(len(values), UNSEEN, np.int8)
    allowed = allowance(witnesses["value"], values, spread)
    varied = int(np.argmax([len(np.unique(column)) for column in witnesses["value"].T]))
    order = np.argsort(values[:, varied])
    for number in np.unique(witnesses["series"]):
        chosen = witnesses["series"] == number
        own = _Comparison(witnesses[chosen], allowed[chosen], values)
        timed = not np.isnan(times[0] + own.witnesses["time"][0])
        if timed:
            findings = np.maximum(findings, own.by_time(times, step))
        if len(own.witnesses) >= LEAST_VOTES:
            for offset in {own.likeliest_offset(varied, order), None if timed else 0}:
                if offset is not None and own.shares_changes(offset):
                    findings = np.maximum(findings, own.by_place(offset))
        elif not timed or len(values) == own.witnesses["row"][-1] + 1:
            findings = np.maximum(findings, own.by_place(0))
    return findings


@dataclass(frozen=True)
class _Comparison:
    """The witnesses of one training series, held against the rows of a file."""

    witnesses: Witnesses
    allowed: Floats
    values: Floats

    def by_time(self, times: Floats, step: float) -> Findings:
        moments, rows = self.witnesses["time"], self.witnesses["row"]
        at = nearest(times, moments, step / 2)
        # Between two witnesses, there were training rows only if their numbers leave room.
        possible = np.r_[False, np.diff(rows) > 1, False][np.searchsorted(moments, times)]
        possible[at[at >= 0]] = True
        return self._judge(at, possible)

    def by_place(self, offset: int) -> Findings:
        rows = np.arange(len(self.values)) - offset
        return self._judge(self._places(offset), (rows >= 0) & (rows <= self.witnesses["row"][-1]))

    def likeliest_offset(self, column: int, order: NDArray[np.intp]) -> int | None:
        """Where the rarest values lie. None if other places fit as well, as in a pure cycle."""
        known, room = self.witnesses["value"][:, column], self.allowed[:, column]
        starts = np.searchsorted(self.values[:, column], known - room, "left", order)
        ends = np.searchsorted(self.values[:, column], known + room, "right", order)
        rarest = np.argsort(sizes := np.where(np.isnan(known), 0, ends - starts))
        rarest = rarest[(np.cumsum(sizes[rarest]) <= MOST_PAIRS) & (sizes[rarest] > 0)]
        if not len(rarest):
            return None
        offsets = [order[starts[at] : ends[at]] - self.witnesses["row"][at] for at in rarest]
        found, counts = np.unique(np.concatenate(offsets), return_counts=True)
        best = counts.argmax()
        rivals = (counts >= AGREEMENT * counts[best]) & (np.abs(found - found[best]) > STRETCH)
        return None if rivals.any() else int(found[best])

    def shares_changes(self, offset: int) -> bool:
        """Whether enough agrees there to rule out chance, which flat stretches cannot."""
        at, known = self._places(offset), self.witnesses["value"]
        same = within(known, self.values[at], self.allowed) & (at >= 0)[:, None]
        same &= np.column_stack([_in_stretch(column) for column in same.T])
        changes = (known[1:] < known[:-1]) | (known[1:] > known[:-1])
        shared = (changes & same[1:] & same[:-1]).any(axis=1).sum()
        return bool(shared >= np.clip(changes.any(axis=1).sum(), 1, LEAST_CHANGES))

    def _places(self, offset: int) -> NDArray[np.intp]:
        at = self.witnesses["row"] + offset
        return np.where((at >= 0) & (at < len(self.values)), at, -1)

    def _judge(self, at: NDArray[np.intp], possible: NDArray[np.bool_]) -> Findings:
        """A row is trained on if some target says so, and none denies it."""
        known, found = self.witnesses["value"][at >= 0], self.values[at[at >= 0]]
        agree = within(known, found, self.allowed[at >= 0])
        trained, denied = np.zeros_like(possible), ~possible
        for ours, theirs, same in zip(known.T, found.T, agree.T, strict=True):
            telling = ~np.isnan(ours) & ~np.isnan(theirs)
            if telling.any():  # Any idle series has the commonest value.
                telling &= ~same | (ours != np.sort(ours[telling])[telling.sum() // 2])
            if not telling.any():
                continue
            votes = _in_stretch(same[telling])
            # Each row goes by the witnesses on either side of it.
            places, rows = at[at >= 0][telling], np.arange(len(possible))
            before = votes[np.maximum(np.searchsorted(places, rows, "right") - 1, 0)]
            after = votes[np.minimum(np.searchsorted(places, rows), len(votes) - 1)]
            trained |= before & after & (len(votes) >= LEAST_VOTES)
            denied |= ~before & ~after
        return np.select([denied, trained], [UNSEEN, TRAINED], DOUBTFUL).astype(np.int8)


def _in_stretch(same: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which lie in a stretch that mostly agrees, from its first agreement to its last."""
    window = np.ones(min(STRETCH, len(same)))
    passing = np.convolve(same, window, "valid") >= AGREEMENT * len(window)
    covered: NDArray[np.bool_] = np.convolve(passing, window) > 0
    for start, end in np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2):
        agreeing = start + np.flatnonzero(same[start:end])
        covered[start : agreeing[0]] = covered[agreeing[-1] + 1 : end] = False
    return covered


def read_witnesses(document: Document, targets: int) -> Witnesses | None:
    """Those of a model's document, for use within `MODEL.reading`."""
    record = _record(targets)
    fields = {name: document.get(f"witnesses.{name}") for name in record.names or ()}
    if all(field is None for field in fields.values()):
        return None
    witnesses = np.empty(np.size(document.get("witnesses.row", 0)), record)
    for name, field in fields.items():
        kind = (field.dtype, field.shape) if isinstance(field, np.ndarray) else None
        require(kind == (record[name].base, witnesses[name].shape), "witnesses")
        witnesses[name] = field
    require(0 <= witnesses["row"].min() <= witnesses["row"].max() < 2**40, "witnesses")
    return witnesses
