"""Long form: one row a sample, with labels that say which series it belongs to."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.datasets.reading.axis import column_named
from adesn.service.datasets.reading.grid import Cells, Grid, check_size, distinct, sample
from adesn.service.datasets.reading.order import oldest_first
from adesn.service.datasets.reading.table import Floats, Indices
from adesn.service.limits import Limits

# Labels that say what was measured, and labels that say where.
_WHAT = re.compile(
    r"_field|_measurement|__name__|name|variable|parameter"
    r"|(series|metric|measure|tag|item)[ _]?(name)?"
)
_WHERE = re.compile(
    r"(host|instance|sensor|device|node|server|pod|station|meter|channel|iface|dev)[ _]?(name|id)?"
    r"|(unique|series|item|tag)[ _]?id"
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
    rising = bool((time[1:] > time[:-1]).all())
    uneven = bool(texts) and _evenness(np.diff(time[:5000] if rising else np.sort(time))) < 0.7
    labels, others = [], []
    for name in texts + numeric:
        what, where = _WHAT.fullmatch(name.lower()), _WHERE.fullmatch(name.lower())
        named = (what or where) if name in texts else where and name.lower().endswith("id")
        if (named or uneven or not rising) and (
            name in texts or _could_be_ids(grid.columns[name], numeric)
        ):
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
            if uneven and not is_number and not labels and _evens_out(time, label):
                return [label]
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


def _evens_out(time: Floats, label: Label) -> bool:
    """Whether each label keeps a rhythm of its own, as series scraped at different moments do."""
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
    for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1]):
        order, sorted_keys = oldest_first(time[rows], wall_clock)
        sources.append(rows[order])
        keys.append(sorted_keys)

    # A moment gets as many rows as the series with the most samples at that moment.
    moments = np.unique(np.concatenate(keys))
    depth = np.ones(len(moments), dtype=np.intp)
    places = [
        (np.searchsorted(moments, k), np.arange(len(k)) - np.searchsorted(k, k)) for k in keys
    ]
    for moment, repeat in places:
        np.maximum.at(depth, moment, repeat + 1)
    check_size(int(depth.sum()), len(sizes) * columns, limits)
    starts = np.cumsum(depth) - depth
    axis, series = np.empty(depth.sum()), []
    for source, (moment, repeat) in zip(sources, places, strict=True):
        target = starts[moment] + repeat
        axis[target] = time[source]
        texts = {label.name: label.texts[label.codes[source[0]]] for label in labels}
        series.append(Series(texts, source, target))
    return axis, series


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
