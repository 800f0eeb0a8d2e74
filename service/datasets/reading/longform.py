"""Long form: one row a sample, with labels that say which series it belongs to."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.axis import column_named
from adesn.service.datasets.reading.grid import Cells, Grid, check_size, distinct, sample
from adesn.service.datasets.reading.order import oldest_first
from adesn.service.datasets.reading.table import Floats, Indices

# Labels that say what was measured, and labels that say where.
_WHAT = re.compile(
    r"_field|_measurement|__name__|name|variable|parameter"
    r"|(series|metric|measure|tag|item)[ _]?(name)?"
)
_WHERE = re.compile(
    r"(host|instance|sensor|device|node|server|pod|station|meter|channel|iface|dev)[ _]?(name|id)?"
    r"|(unique|series|item|tag|entity)[ _]?id"
)
_JUST_A_VALUE = re.compile(r"_?(value|val|reading|wert)|column_\d+")


@dataclass
class Label:
    name: str
    texts: list[str]
    codes: Indices


@dataclass
class Series:
    labels: dict[str, str]
    source: Indices | slice  # its rows in the grid, oldest first
    target: Indices | slice  # their places in the table


def find_labels(
    grid: Grid, time: Floats, numeric: list[str], texts: list[str], wanted: str | None
) -> list[Label]:
    """The columns that name a series: by their own name, or by sorting out the times."""
    if wanted is not None:
        names = [] if wanted.lower() == "none" else wanted.split("|")
        chosen = dict.fromkeys(column_named(grid, name, "series_column") for name in names)
        return [_label(name, grid.columns[name]) for name in chosen if name in grid.columns]
    rows = len(time)
    start = np.diff(time[:5000])
    tidy = (time[1:] > time[:-1]).all() and (not texts or _evenness(start) >= 0.7)
    labels, others = [], []
    for name in texts + numeric:
        what, where = _WHAT.fullmatch(name.lower()), _WHERE.fullmatch(name.lower())
        named = (what or where) if name in texts else where and name.lower().endswith("id")
        if (named or not tidy) and (name in texts or _could_be_ids(grid.columns[name], numeric)):
            count = pc.count_distinct(grid.columns[name]).as_py()
            if named and count <= max(1, rows // 2):
                labels.append(_label(name, grid.columns[name]))
            elif 1 < count <= rows // 2:
                others.append((name in numeric, count, name))
    if not others:
        return labels

    groups = np.unique(time, return_inverse=True)[1]
    moments = groups.max() + 1
    for label in labels:
        groups = _combine(groups, label)
    for is_number, count, name in sorted(others)[:20]:
        label = _label(name, grid.columns[name])
        if groups.max() + 1 == rows:
            alone = not is_number and all(len(each.texts) == 1 for each in labels)
            if alone and (_restarts(time, label) or _evens_out(time, label)):
                return [*labels, label]
            continue
        finer = _combine(groups, label)
        told_apart = finer.max() - groups.max()
        # A column of numbers is a label only if it fills a grid of times by labels.
        fills = finer.max() + 1 >= 0.99 * rows and count * moments <= 1.25 * rows
        if told_apart >= 0.2 * rows and (fills or not is_number):
            labels.append(label)
            groups = finer
    return labels


def _evenness(steps: Floats) -> float:
    """The share of steps that are about the usual one."""
    if not len(steps):
        return 0.0
    usual = np.quantile(steps, 0.5, method="lower")
    return float(np.mean(np.abs(steps - usual) <= 0.1 * usual))


def _restarts(time: Floats, label: Label) -> bool:
    """Whether the labels come one block after another, and time starts again with each."""
    changes = np.flatnonzero(np.diff(label.codes))
    steps = np.sign(np.diff(time))
    return len(changes) == len(label.texts) - 1 and (steps[changes] * steps.sum() < 0).mean() > 0.5


def _evens_out(time: Floats, label: Label) -> bool:
    """Whether each label keeps a rhythm of its own, as series scraped at different moments do."""
    if _evenness(np.diff(np.sort(time))) >= 0.7:
        return False
    order = np.lexsort((time, label.codes))
    return _evenness(np.diff(time[order])[np.diff(label.codes[order]) == 0]) > 0.9


def _could_be_ids(cells: Cells, numeric: list[str]) -> bool:
    whole = [re.fullmatch(r"-?\d+(\.0)?|[a-z]+", text) for text in sample(cells)]
    return len(numeric) > 1 and bool(whole) and all(whole)


def _label(name: str, cells: Cells) -> Label:
    written, codes = distinct(cells.cast(pa.string()))
    clean = [unicodedata.normalize("NFC", text.strip()) for text in written]
    index = {text: code for code, text in enumerate(dict.fromkeys(clean))}
    return Label(name, list(index), np.array([index[text] for text in clean])[codes])


def _combine(groups: Indices, label: Label) -> Indices:
    """Number the different pairs of group and label from 0, in order of appearance."""
    pairs = pa.array(groups * len(label.texts) + label.codes)
    return np.asarray(pc.dictionary_encode(pairs).indices, dtype=np.intp)


def split(
    time: Floats, wall_clock: bool, labels: list[Label], columns: int, limits: Limits
) -> tuple[Floats, list[Series]]:
    """The table's time axis, and where each series lies on it."""
    if all(len(label.texts) == 1 for label in labels):
        order, _ = oldest_first(time, wall_clock)
        texts = {label.name: label.texts[0] for label in labels}
        return time[order], [Series(texts, order, slice(None))]

    groups = np.zeros(len(time), dtype=np.intp)
    for label in labels:
        groups = _combine(groups, label)
    sizes = np.bincount(groups)
    check_size(0, len(sizes) * columns, limits)
    sources, keys = [], []
    by_group = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")  # by radix
    for rows in np.split(by_group, np.cumsum(sizes)[:-1]):
        order, sorted_keys = oldest_first(time[rows], wall_clock)
        sources.append(rows[order])
        keys.append(sorted_keys)

    axis, targets = _join([time[source] for source in sources], keys, columns, limits)
    texts_of = [{each.name: each.texts[each.codes[s[0]]] for each in labels} for s in sources]
    return axis, list(map(Series, texts_of, sources, targets))


def _join(
    times: list[Floats], keys: list[Floats], columns: int, limits: Limits
) -> tuple[Floats, Sequence[Indices | slice]]:
    """One axis for all series. A moment gets as many rows as any of them has samples there."""
    if all(np.array_equal(each, keys[0]) for each in keys):
        check_size(len(keys[0]), len(keys) * columns, limits)
        return times[0], [slice(None)] * len(keys)
    moments = np.unique(np.concatenate(keys))
    depth = np.ones(len(moments), dtype=np.intp)
    places = [(moments.searchsorted(k), np.arange(len(k)) - k.searchsorted(k)) for k in keys]
    for moment, repeat in places:
        np.maximum.at(depth, moment, repeat + 1)
    check_size(int(depth.sum()), len(keys) * columns, limits)
    starts, axis = np.cumsum(depth) - depth, np.empty(depth.sum())
    targets = [starts[moment] + repeat for moment, repeat in places]
    for target, time in zip(targets, times, strict=True):
        axis[target] = time
    return axis, targets


def series_name(column: str, alone: bool, series: Series, labels: list[Label]) -> str:
    """`cpu`, `Probe-1` or `cpu{host=a}`: what was measured, then the labels that vary."""
    varying = [label.name for label in labels if len(label.texts) > 1]
    what = [name for name in series.labels if _WHAT.fullmatch(name.lower())]
    nameless = alone and _JUST_A_VALUE.fullmatch(column.lower())
    if not nameless:
        base, rest = column, varying
    else:
        shown = [name for name in what if name in varying or name == "_field"] or what[:1]
        base = ".".join(series.labels[name] for name in shown)
        rest = [name for name in varying if name not in shown]
        if not base and len(rest) == 1:
            return series.labels[rest[0]] or column
    pairs = ",".join(f"{name}={series.labels[name]}" for name in rest if series.labels[name])
    return (base or column) + (f"{{{pairs}}}" if pairs else "")
