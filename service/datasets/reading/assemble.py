"""From a grid of cells to a table: the time axis, then the series, then their numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.base.errors import Invalid, listed, quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.axis import Axis, find_axis, typed_kind
from adesn.service.datasets.reading.cells.numbers import NotNumbers, NumberReader
from adesn.service.datasets.reading.cells.sentinels import blank_sentinels
from adesn.service.datasets.reading.cells.spelling import MISSING, Kind, kind, usual_kind
from adesn.service.datasets.reading.grid import (
    Cells,
    Grid,
    is_text,
    matching,
    sample,
    unique_names,
    where,
)
from adesn.service.datasets.reading.longform import Label, Series, find_labels, series_name, split
from adesn.service.datasets.reading.options import ReadOptions
from adesn.service.datasets.reading.order import usual_step
from adesn.service.datasets.reading.reshape import reshape
from adesn.service.datasets.reading.table import Floats, Table

_SUMMARY = (
    r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|min(imum)?|max(imum)?):?\s*$"
)
MAX_NOTES = 40


def assemble(grid: Grid, options: ReadOptions, limits: Limits) -> Table:
    if not len(grid.rows):
        raise Invalid("The file has no rows of data.")
    samples, kinds = _survey(grid, options)
    if not (grid.literal or options.time_column) and reshape(grid, kinds, limits):
        samples, kinds = _survey(grid, options)
    table = Table(None, False, None, None, {}, dropped=grid.dropped, notes=grid.notes)
    if axis := find_axis(grid, kinds, options):
        table.time = _keep_timed_rows(grid, axis, kinds)
        table.time_column, table.wall_clock = axis.columns[0], axis.times.wall_clock
        for name in axis.columns:
            del kinds[name], grid.columns[name]
    else:
        _skip_summary(grid)
        table.notes.append("No time column: the rows are taken as equal steps in file order.")

    _drop_row_numbers(grid, kinds)
    numeric = [name for name in kinds if kinds[name] in ("number", "missing")]
    labels: list[Label] = []
    series = [Series({}, slice(None), slice(None))]
    if axis and table.time is not None:
        if not grid.literal:
            texts = [name for name in kinds if kinds[name] == "text"]
            labels = find_labels(grid, table.time, numeric, texts, options.series_column)
        numeric = [name for name in numeric if name not in {label.name for label in labels}]
        written = table.time
        table.time, series = split(written, table.wall_clock, labels, len(numeric), limits)
        table.step_seconds = usual_step(table.time[series[0].target])
        table.notes += _time_notes(axis, written[series[0].source], series, labels)

    _drop_others(grid, kinds, numeric, labels)
    reader = NumberReader(options, grid.delimiter, (samples[name] for name in numeric))
    _read_values(grid, table, reader, numeric, series, labels)
    if options.missing is None and not grid.literal:
        table.notes += blank_sentinels(table.values)
    table.notes += [f"Dropped: {why}" for why in table.dropped.values()]
    if len(table.notes) > MAX_NOTES:
        table.notes[MAX_NOTES:] = [f"{len(table.notes) - MAX_NOTES} more notes are left out."]
    return table


def _survey(grid: Grid, options: ReadOptions) -> tuple[dict[str, list[str]], dict[str, Kind]]:
    samples = {name: sample(cells) for name, cells in grid.columns.items()}
    return samples, {name: _kind(grid, name, texts, options) for name, texts in samples.items()}


def _kind(grid: Grid, name: str, texts: list[str], options: ReadOptions) -> Kind:
    if typed := typed_kind(grid.columns[name]):
        return typed
    marks = (options.missing or "").lower().split("|")
    texts = [text for text in texts if text.lower() not in marks]
    if grid.literal and name != "time":
        return "number"
    return usual_kind(texts)


def _keep_timed_rows(grid: Grid, axis: Axis, kinds: dict[str, Kind]) -> Floats:
    """Skip footers and rows without a time. A measurement with an unreadable time is an error."""
    seconds = axis.times.seconds
    untimed = np.isnan(seconds)
    if not untimed.any():
        return seconds
    parts = [grid.columns[name].filter(untimed).cast(pa.string()) for name in axis.columns]
    cells = pc.binary_join_element_wise(*parts, " ", null_handling="replace")
    words = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    harmless = where(pc.is_in(words, pa.array(MISSING))) | matching(cells, _SUMMARY)
    empty = np.ones(len(cells), dtype=bool)
    for name in kinds.keys() - axis.columns:
        if kinds[name] == "number":
            empty &= where(pc.is_null(grid.columns[name].filter(untimed)))
    positions = np.flatnonzero(untimed)
    footer = (positions >= len(untimed) - untimed[::-1].argmin()) & ~matching(cells, r"^\s*\d")
    wrong = ~(harmless | empty | footer) | grid.literal | untimed.all()
    if wrong.any():
        first = int(wrong.argmax())
        raise Invalid(
            f"Column {quoted(axis.columns[0])} has {quoted(cells[first])} in row "
            f"{grid.rows[positions[first]]}, which is not a time. Write times like "
            "2024-01-31T12:00:00Z, or see the options time_column, date_order and time_unit."
        )
    text = cells[0].as_py().strip()
    grid.skip(untimed, f"{quoted(text)} is not a time" if text else "no time is given")
    return seconds[~untimed]


def _skip_summary(grid: Grid) -> None:
    first = next(iter(grid.columns.values()))
    if is_text(first) and not grid.literal:
        summary = np.zeros(len(first), dtype=bool)
        summary[-5:] = matching(first[-5:], _SUMMARY)
        if not summary.all():
            grid.skip(summary, "a summary of the rows above")


def _drop_row_numbers(grid: Grid, kinds: dict[str, Kind]) -> None:
    """Drop the index that pandas, R and loggers write before the named columns."""
    name = next(iter(kinds), "")
    unnamed = re.fullmatch(r"column_1|#|Unnamed: 0|__index_level_0__", name)
    if unnamed and len(kinds) > 1 and "column_2" not in kinds and grid.has_header:
        counts = sample(grid.columns[name])
        if all(text.isdigit() for text in counts) and len(set(counts)) == len(counts):
            grid.dropped[name] = f"Column {quoted(name)} only numbers the rows."
            del kinds[name]


def _drop_others(
    grid: Grid, kinds: dict[str, Kind], numeric: list[str], labels: list[Label]
) -> None:
    label_texts = {label.name: label.texts for label in labels}
    for name in kinds:
        if name in label_texts:
            if len(label_texts[name]) == 1:
                text = quoted(label_texts[name][0])
                grid.dropped[name] = f"Column {quoted(name)} is {text} in every row."
        elif name not in numeric:
            cells = grid.columns[name][:10_000].cast(pa.string()).to_pylist()
            odd = (
                i for i, cell in enumerate(cells) if kind(cell or "") not in ("number", "missing")
            )
            first = next(odd, 0)
            grid.dropped[name] = (
                f"Column {quoted(name)} holds {'text' if kinds[name] == 'text' else 'times'}, "
                f"not numbers: row {grid.rows[first]} has {quoted(cells[first] or '')}."
            )


def _time_notes(axis: Axis, first: Floats, series: list[Series], labels: list[Label]) -> list[str]:
    notes = [f"The time comes from {listed(axis.columns)}.", *axis.times.notes]
    if axis.times.wall_clock:
        notes.append("The times have no offset, so a model reads them in its own time zone.")
    if len(series) > 1:
        varying = listed([label.name for label in labels if len(label.texts) > 1])
        notes.append(f"The file is in long form: {varying} split it into {len(series)} series.")
    source = series[0].source
    if not isinstance(source, slice) and (source[1:] < source[:-1]).any():
        notes.append("The rows were not oldest first, and have been sorted.")
    if repeats := np.count_nonzero(first[1:] == first[:-1]):
        notes.append(f"Rows that repeat an earlier row's time were kept: {repeats:,}.")
    return notes


def _read_values(
    grid: Grid,
    table: Table,
    reader: NumberReader,
    numeric: list[str],
    series: list[Series],
    labels: list[Label],
) -> None:
    names = [series_name(c, len(numeric) == 1, s, labels) for c in numeric for s in series]
    unused = iter(unique_names(names) if labels else names)
    problems = []
    for column in numeric:
        pa.default_memory_pool().release_unused()
        cells: Cells = grid.columns.pop(column)  # so that its text is freed once it is read
        if len(series) > 1:
            cells = cells.combine_chunks()  # or every `take` would
        for each, name in zip(series, unused, strict=False):
            # One series is parsed in file order, which spares a copy of its text.
            rows = each.source if len(series) > 1 else slice(None)
            part = cells if isinstance(rows, slice) else cells.take(rows)
            try:
                numbers = reader.read(name, part, grid.rows[rows])
                if np.isnan(numbers.values).all():
                    raise NotNumbers(f"Column {quoted(name)} has no values.")
            except NotNumbers as error:
                if grid.literal and is_text(part):
                    raise
                problems.append(error.detail)
                table.dropped[name] = error.detail
                continue
            if len(series) > 1 and table.time is not None:
                table.values[name] = np.full(len(table.time), np.nan)
                table.values[name][each.target] = numbers.values
            else:
                table.values[name] = numbers.values[each.source]
            if unit := numbers.unit or grid.units.get(column):
                table.units[name] = unit
            table.notes += numbers.notes
    table.notes += reader.notes()
    if not table.values:
        reasons = " ".join((problems or list(table.dropped.values()))[:3])
        raise Invalid(f"The file has no column of numbers to use. {reasons}".strip())
