"""Reads the protobuf messages of both versions of remote write.

    1.0  WriteRequest {1: TimeSeries, 3: Metadata {1: type, 2: family's name}}
         TimeSeries {1: Label {1: name, 2: value}, 2: Sample, 4: Histogram}
    2.0  Request {4: symbol, 5: TimeSeries}
         TimeSeries {1: symbols' numbers, 2: Sample, 3: Histogram, 5: Metadata {1: type}}
    both Sample {1: double value, 2: int64 milliseconds}
         Histogram {1: count, 2: double count, 3: double sum, 14: reset hint, 15: milliseconds}

A protobuf library would build a dozen objects for each sample. The scanner here builds none,
and leaves a series' labels as bytes. Everything here raises ValueError for a damaged message.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# A field's tag is its number, shifted, and its wire type.
FIRST, SECOND, _THIRD, _FOURTH, _FIFTH = 0x0A, 0x12, 0x1A, 0x22, 0x2A
VALUE, TIME, _NUMBER = 0x09, 0x10, 0x08
_FLOAT_COUNT, _SUM, _RESET_HINT, _HISTOGRAM_TIME = 0x11, 0x19, 0x70, 0x78
_GAUGE_HINT = 3

# A key that starts with this byte has two more before its labels: a metric type and a part.
TYPED, PREFIX_BYTES = 0, 3


class Scan(NamedTuple):
    """Tables with a column for each thing found. A float is held as its bits."""

    # Where the labels start and stop, and the metric type. Only series with data are listed.
    series: Integers
    # Series, time, value.
    samples: Integers
    # Series, time, count, sum, whether the count is a float, whether it is a gauge.
    histograms: Integers
    # Start, stop and type of 1.0's metric families, or start and stop of 2.0's symbols.
    names: Integers


def scan(data: Bytes, version: int) -> Scan:
    # The first pass has no room to write in, and only counts.
    counts = _scan_into(data, version, *_NO_ROOM)
    if max(counts[1:3]) > len(data) // 8 + 1000:
        raise ValueError("its samples have no times")  # They would take many times their size.
    if counts[3] > len(data) // 3 + 1000:
        raise ValueError("its names are empty")
    found = _tables(*counts)
    _scan_into(data, version, *found)
    return found


def _tables(*counts: int) -> Scan:
    shapes = zip((3, 3, 6, 3), counts, strict=True)
    return Scan(*(np.empty(shape, np.int64) for shape in shapes))


_NO_ROOM = _tables(0, 0, 0, 0)


@compiled
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 64, 7):
        if at >= end:
            break
        byte = int(np.int64(data[at]))
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number is cut short")


@compiled
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, and where its content starts and stops."""
    tag, start = _varint(data, at, end)
    wire = tag & 7
    if wire == 0:
        size = _varint(data, start, end)[1] - start
    elif wire == 2:
        size, start = _varint(data, start, end)
    else:
        size = 8 if wire == 1 else 4 if wire == 5 else -1
    if tag < 8 or size < 0 or size > end - start:
        raise ValueError("a field is cut short")
    return tag, start, start + size


@compiled
def _bits(data: Bytes, at: int) -> int:
    bits = 0
    for place in range(8):
        bits |= int(np.int64(data[at + place])) << 8 * place
    return bits


@compiled
def _sample(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A sample's time and the bits of its value. A field that is zero is not sent."""
    time = bits = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == TIME:
            time = _varint(data, start, at)[0]
        elif tag == VALUE:
            bits = _bits(data, start)
    return time, bits


@compiled
def _histogram(data: Bytes, at: int, end: int) -> tuple[int, int, int, int, int]:
    time = count = total = is_float = is_gauge = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == _HISTOGRAM_TIME:
            time = _varint(data, start, at)[0]
        elif tag == _NUMBER:
            count, is_float = _varint(data, start, at)[0], 0
        elif tag == _FLOAT_COUNT:
            count, is_float = _bits(data, start), 1
        elif tag == _SUM:
            total = _bits(data, start)
        elif tag == _RESET_HINT:
            is_gauge = int(_varint(data, start, at)[0] == _GAUGE_HINT)
    return time, count, total, is_float, is_gauge


@compiled
def _metadata(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Where the family's name starts and stops, and its type."""
    first = last = metric_type = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == _NUMBER:
            metric_type = _varint(data, start, at)[0]
        elif tag == SECOND:
            first, last = start, at
    return first, last, metric_type if 0 <= metric_type < 256 else 0


@compiled
def _note(table: Integers, column: int, first: int, second: int, third: int) -> int:
    if column < table.shape[1]:
        table[0, column], table[1, column], table[2, column] = first, second, third
    return column + 1


@entry
def _scan_into(
    data: Bytes,
    version: int,
    series: Integers,
    samples: Integers,
    histograms: Integers,
    names: Integers,
) -> tuple[int, int, int, int]:
    """Fill in the tables of a `Scan` as far as they have room, and count their columns."""
    series_tag, histogram_tag = (FIRST, _FOURTH) if version == 1 else (_FIFTH, _THIRD)
    n_series = n_samples = n_histograms = n_names = following = 0
    while following < len(data):
        tag, at, following = _field(data, following, len(data))
        if version == 1 and tag == _THIRD:
            first, last, metric_type = _metadata(data, at, following)
            n_names = _note(names, n_names, first, last, metric_type)
        elif version == 2 and tag == _FOURTH:
            n_names = _note(names, n_names, at, following, 0)
        if tag != series_tag:
            continue
        first = last = metric_type = 0
        before = n_samples + n_histograms
        while at < following:
            field = at
            tag, start, at = _field(data, at, following)
            if tag == FIRST or (version == 2 and tag == _NUMBER):
                first, last = first or field, at
            elif tag == SECOND:
                time, bits = _sample(data, start, at)
                if n_samples < samples.shape[1]:
                    samples[0, n_samples], samples[1, n_samples] = n_series, time
                    samples[2, n_samples] = bits
                n_samples += 1
            elif tag == histogram_tag:
                if n_histograms < histograms.shape[1]:
                    histograms[0, n_histograms] = n_series
                    for row, number in enumerate(_histogram(data, start, at)):
                        histograms[1 + row, n_histograms] = number
                n_histograms += 1
            elif version == 2 and tag == _FIFTH:
                metric_type = _metadata(data, start, at)[2]
        if n_samples + n_histograms > before:
            if n_series < series.shape[1]:
                series[0, n_series], series[1, n_series] = first, last
                series[2, n_series] = metric_type
            n_series += 1
    return n_series, n_samples, n_histograms, n_names


@compiled
def _varint_size(number: int) -> int:
    size = 1
    while number > 0x7F:
        number, size = number >> 7, size + 1
    return size


@compiled
def _put_head(out: Bytes, at: int, tag: int, size: int) -> int:
    out[at] = tag
    while size > 0x7F:
        at += 1
        out[at], size = size & 0x7F | 0x80, size >> 7
    out[at + 1] = size
    return at + 2


@entry
def spell_keys(data: Bytes, series: Integers, symbols: Integers, out: Bytes) -> Integers:
    """Write the keys of 2.0's series end to end, and return their bounds.

    A symbol's number holds for one request only, so a key has the labels as 1.0 would send them.
    With an empty `out`, this only measures.
    """
    bounds = np.zeros(series.shape[1] + 1, np.int64)
    size = 0
    for place in range(series.shape[1]):
        if len(out):
            out[size], out[size + 1], out[size + 2] = TYPED, series[2, place], 0
        size += PREFIX_BYTES
        following, end, name = series[0, place], series[1, place], -1
        while following < end:
            tag, at, following = _field(data, following, end)
            while at < following and tag in (FIRST, _NUMBER):
                value, at = _varint(data, at, following)
                if not 0 <= value < symbols.shape[1]:
                    raise ValueError("a label refers to no symbol")
                if name < 0:
                    name = value
                    continue
                name_size = symbols[1, name] - symbols[0, name]
                value_size = symbols[1, value] - symbols[0, value]
                inner = 2 + _varint_size(name_size) + name_size
                inner += _varint_size(value_size) + value_size
                if len(out):
                    to = _put_head(out, size, FIRST, inner)
                    for field, symbol in ((FIRST, name), (SECOND, value)):
                        start, stop = symbols[0, symbol], symbols[1, symbol]
                        to = _put_head(out, to, field, stop - start)
                        for offset in range(stop - start):
                            out[np.uint64(to + offset)] = data[np.uint64(start + offset)]
                        to += stop - start
                size, name = size + 1 + _varint_size(inner) + inner, -1
        if name >= 0:
            raise ValueError("a label has no value")
        bounds[place + 1] = size
    return bounds


@entry
def scan_labels(data: Bytes) -> Integers:
    """Where each label's name and value start and stop."""
    spans = np.zeros((len(data) // 2, 4), np.int64)
    count = following = 0
    while following < len(data):
        tag, at, following = _field(data, following, len(data))
        if tag != FIRST:
            continue
        while at < following:
            tag, start, at = _field(data, at, following)
            if tag in (FIRST, SECOND):
                column = 0 if tag == FIRST else 2
                spans[count, column], spans[count, column + 1] = start, at
        count += 1
    return spans[:count]
