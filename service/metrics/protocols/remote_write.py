"""Prometheus remote write 1.0: a protobuf `WriteRequest` in snappy's block format.

    WriteRequest {1: TimeSeries}      TimeSeries {1: Label, 2: Sample, 4: Histogram}
    Label {1: name, 2: value}         Sample {1: double value, 2: int64 milliseconds}

A protobuf library would build a dozen objects for each sample. The scanner here builds none,
and leaves a series' labels as the bytes they came in.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

import cramjam
import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.base.errors import Malformed, TooLarge, Unsupported
from adesn.service.metrics.labels import NAME, Labels, normalise
from adesn.service.metrics.samples import Batch, Discard, Kind

HEADERS = {
    "content-type": "application/x-protobuf",
    "content-encoding": "snappy",
    "x-prometheus-remote-write-version": "0.1.0",
}

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# A field's tag is its number, shifted, and its wire type.
_FIRST, _SECOND, _HISTOGRAM, _VALUE, _TIME = 0x0A, 0x12, 0x22, 0x09, 0x10


def check_headers(content_type: str, encoding: str) -> None:
    """Refuse what would be misread. Senders fall back to 1.0 and snappy on a 415."""
    if "proto=" in content_type and "prometheus.WriteRequest" not in content_type:
        raise Unsupported("Only remote write 1.0 is read: send prometheus.WriteRequest.")
    if encoding.lower() not in ("snappy", ""):
        raise Unsupported("Content-Encoding must be snappy.")


def decode(body: bytes, limit: int) -> Batch:
    message = _expand(body, limit)
    data = np.frombuffer(message, np.uint8)
    spans, samples, histograms = _scan(data)
    keys = [message[start:end] for start, end in zip(*spans.tolist(), strict=True)]
    owners, milliseconds, bits = samples
    discarded = Counter({Discard.UNSUPPORTED_TYPE: histograms})
    return Batch(describe, keys, owners, milliseconds / 1000, bits.view(np.float64), discarded)


def describe(key: bytes) -> tuple[Labels, Kind]:
    spans = _scan_labels(np.frombuffer(key, np.uint8)).tolist()
    labels = normalise((key[a:b].decode(), key[c:d].decode()) for a, b, c, d in spans)
    name = labels.get(NAME, "")
    if name.endswith(("_total", "_bucket")):
        return labels, Kind.COUNTER
    return labels, Kind.LIKELY_COUNTER if name.endswith(("_count", "_sum")) else Kind.GAUGE


def encode_labels(labels: Mapping[str, str]) -> bytes:
    return b"".join(
        _nested(_FIRST, _nested(_FIRST, name.encode()) + _nested(_SECOND, value.encode()))
        for name, value in sorted(labels.items())
    )


def encode_request(labels: Iterable[bytes], values: Iterable[float], time: float) -> bytes:
    """A body with one sample for each series, given the series' encoded labels."""
    stamp = b"%c%b" % (_TIME, _encode_varint(round(time * 1000)))
    head = b"%c%c%c" % (_SECOND, 9 + len(stamp), _VALUE)
    series = (
        _nested(_FIRST, b"%b%b%b%b" % (own, head, struct.pack("<d", value), stamp))
        for own, value in zip(labels, values, strict=True)
    )
    return bytes(cramjam.snappy.compress_raw(b"".join(series)))


def _nested(tag: int, content: bytes) -> bytes:
    return b"%c%b%b" % (tag, _encode_varint(len(content)), content)


@lru_cache(maxsize=4096)
def _encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _expand(body: bytes, limit: int) -> bytes:
    try:
        if cramjam.snappy.decompress_raw_len(body) > limit:
            raise TooLarge(f"The body expands past the limit of {limit:,} bytes.")
        return bytes(cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError as error:
        raise Malformed(f"The body is not in snappy's block format: {error}.") from None


def _scan(data: Bytes) -> tuple[Integers, Integers, int]:
    # The first pass has no room to write in, and only counts.
    try:
        series, count, _ = _scan_into(data, np.empty((2, 0), np.int64), np.empty((3, 0), np.int64))
    except ValueError:
        raise Malformed("The body is not a protobuf WriteRequest.") from None
    if count > len(data) // 8 + 1000:  # Empty samples, which would take 12 times their size.
        raise Malformed("The body's samples have no times.")
    spans, samples = np.empty((2, series), np.int64), np.empty((3, count), np.int64)
    return spans, samples, _scan_into(data, spans, samples)[2]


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
def _sample(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A sample's time and the bits of its value. A field that is zero is not sent."""
    time = bits = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == _TIME:
            time = _varint(data, start, at)[0]
        elif tag == _VALUE:
            bits = 0
            for place in range(8):
                bits |= int(np.int64(data[start + place])) << 8 * place
    return time, bits


@entry
def _scan_into(data: Bytes, spans: Integers, samples: Integers) -> tuple[int, int, int]:
    """Fill in each series' span of labels and each sample's owner, time and bits; count them."""
    series = count = histograms = following = 0
    while following < len(data):
        tag, at, following = _field(data, following, len(data))
        if tag != _FIRST:
            continue
        first = last = 0
        before = count
        while at < following:
            field = at
            tag, start, at = _field(data, at, following)
            if tag == _FIRST:
                first, last = first or field, at
            elif tag == _SECOND:
                time, bits = _sample(data, start, at)
                if count < samples.shape[1]:
                    samples[0, count], samples[1, count], samples[2, count] = series, time, bits
                count += 1
            elif tag == _HISTOGRAM:
                histograms += 1
        if count > before:
            if series < spans.shape[1]:
                spans[0, series], spans[1, series] = first, last
            series += 1
    return series, count, histograms


@entry
def _scan_labels(data: Bytes) -> Integers:
    """Where each label's name and value start and stop."""
    spans = np.zeros((len(data) // 2, 4), np.int64)
    count = following = 0
    while following < len(data):
        tag, at, following = _field(data, following, len(data))
        if tag != _FIRST:
            continue
        while at < following:
            tag, start, at = _field(data, at, following)
            if tag in (_FIRST, _SECOND):
                column = 0 if tag == _FIRST else 2
                spans[count, column], spans[count, column + 1] = start, at
        count += 1
    return spans[:count]
