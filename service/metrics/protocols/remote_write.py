"""Prometheus remote write: 1.0 and 2.0 in, in snappy's block format or zstd, and 1.0 out."""

import re
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import cramjam
import numpy as np

from adesn.service.base.errors import Malformed, TooLarge, Unsupported
from adesn.service.metrics.labels import NAME, Labels, metric_name, normalise
from adesn.service.metrics.protocols import scanning
from adesn.service.metrics.protocols.scanning import FIRST, SECOND, TIME, VALUE, Integers, Scan
from adesn.service.metrics.samples import (
    MOST_KEY_BYTES,
    STALE_BITS,
    Batch,
    Discard,
    Kind,
    kind_by_name,
)

HEADERS = {
    "content-type": "application/x-protobuf",
    "content-encoding": "snappy",
    "x-prometheus-remote-write-version": "0.1.0",
}

_VERSIONS = {"prometheus.WriteRequest": 1, "io.prometheus.write.v2.Request": 2}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# What a key's part adds to its name. A native histogram gives a series of each of the last two.
_PARTS = ("", "_count", "_sum")
_CUMULATIVE = ("_count", "_sum", "_bucket")


class MetricType(IntEnum):
    """The type of a metric family, with the numbers that both versions use."""

    COUNTER = 1
    GAUGE = 2
    HISTOGRAM = 3
    GAUGE_HISTOGRAM = 4
    SUMMARY = 5
    INFO = 6
    STATE_SET = 7


@dataclass
class Receipt:
    """What a sender of 2.0 is told was written. That includes what no watch wants."""

    samples: int = 0
    histograms: int = 0

    def deduct(self, discarded: Mapping[Discard, int]) -> Malformed | None:
        """Take off what was invalid. If anything was, 2.0 asks for an error as the reply."""
        invalid = {why: discarded.get(why, 0) for why in (Discard.BAD_LABELS, Discard.BAD_TIME)}
        total = sum(invalid.values())
        if not total:
            return None
        self.histograms = max(self.histograms - max(total - self.samples + 1, 0) // 2, 0)
        self.samples = max(self.samples - total, 0)
        reasons = (f"{count} {why.name.lower()}" for why, count in invalid.items() if count)
        return Malformed(f"Discarded: {', '.join(reasons)}. Any other samples were taken.")

    def headers(self) -> dict[str, str]:
        counts = {"samples": self.samples, "histograms": self.histograms, "exemplars": 0}
        return {f"x-prometheus-remote-write-{what}-written": str(n) for what, n in counts.items()}


def version_of(content_type: str, encoding: str) -> int:
    """Refuses what would be misread, with the 415 on which senders fall back."""
    named = re.search(r';\s*proto="?([^";\s]*)', content_type, re.IGNORECASE)
    if named and named[1] not in _VERSIONS:
        raise Unsupported(f"Content-Type's `proto` must be {' or '.join(_VERSIONS)}.")
    if encoding.lower() not in ("snappy", "zstd", ""):
        raise Unsupported("Content-Encoding must be snappy or zstd.")
    return _VERSIONS[named[1]] if named else 1


def decode(body: bytes, limit: int, version: int = 1, receipt: Receipt | None = None) -> Batch:
    message = _expand(body, limit)
    try:
        found = scanning.scan(np.frombuffer(message, np.uint8), version)
        keys = _sent_keys(message, found) if version == 1 else _spelled_keys(message, found)
    except ValueError as error:
        raise Malformed(f"The body is not remote write {version}.0: {error}.") from None
    samples = found.samples
    if found.histograms.size:
        samples = np.hstack([samples, *_counts_and_sums(found.histograms, keys)])
        used, samples[0] = np.unique(samples[0], return_inverse=True)
        keys = [keys[place] for place in used.tolist()]
    owners, milliseconds, bits = samples
    batch = Batch(describe, keys, owners, milliseconds / 1000, bits.view(np.float64))
    if version == 1 and found.names.size:
        batch.kinds = _declared_kinds(message, found.names)
    if receipt is not None:
        receipt.samples, receipt.histograms = found.samples.shape[1], found.histograms.shape[1]
    return batch


def describe(key: bytes) -> tuple[Labels, Kind]:
    metric_type, part, key = _take_apart(key)
    spans = scanning.scan_labels(np.frombuffer(key, np.uint8)).tolist()
    labels = normalise((key[a:b].decode(), key[c:d].decode()) for a, b, c, d in spans)
    if part:
        labels[NAME] = labels.get(NAME, "") + _PARTS[part]
    return labels, _kind(labels, metric_type)


def _take_apart(key: bytes) -> tuple[int, int, bytes]:
    if key and key[0] == scanning.TYPED:
        return key[1], key[2], key[scanning.PREFIX_BYTES :]
    return 0, 0, key


def _kind(labels: Labels, metric_type: int) -> Kind:
    """A series comes with the type of its whole family, in which gauges stand beside counters."""
    name = labels.get(NAME, "")
    if not metric_type or metric_type > MetricType.STATE_SET:
        return kind_by_name(name)
    if metric_type == MetricType.COUNTER:
        return Kind.GAUGE if name.endswith("_created") else Kind.COUNTER
    if metric_type == MetricType.HISTOGRAM or (
        metric_type == MetricType.SUMMARY and "quantile" not in labels
    ):
        return Kind.COUNTER if name.endswith(_CUMULATIVE) else Kind.GAUGE
    return Kind.GAUGE


def _declared_kinds(message: bytes, families: Integers) -> dict[str, Kind]:
    """1.0's metadata, by the names of each family's series."""
    implied: dict[str, Kind] = {}
    stated: dict[str, Kind] = {}
    for start, stop, metric_type in families.T.tolist():
        name = metric_name(message[start:stop].decode(errors="replace"))
        match metric_type:
            case MetricType.COUNTER if name.endswith("_total"):
                stated[name] = Kind.COUNTER
            case MetricType.COUNTER:
                # OpenMetrics leaves `_total` off a family's name, and then the bare name may be a
                # gauge's, as Go's `go_memstats_alloc_bytes` is. In the older format it is exact.
                implied |= {f"{name}_total": Kind.COUNTER, name: Kind.LIKELY_COUNTER}
            case MetricType.HISTOGRAM | MetricType.SUMMARY:
                implied |= {name + suffix: Kind.COUNTER for suffix in _CUMULATIVE}
            case MetricType.GAUGE_HISTOGRAM:
                implied[f"{name}_bucket"] = Kind.GAUGE
            case MetricType.GAUGE | MetricType.STATE_SET:
                stated[name] = Kind.GAUGE
    return implied | stated


def _sent_keys(message: bytes, found: Scan) -> list[bytes]:
    return [message[start:end] for start, end in zip(*found.series[:2].tolist(), strict=True)]


def _spelled_keys(message: bytes, found: Scan) -> list[bytes]:
    data = np.frombuffer(message, np.uint8)
    bounds = scanning.spell_keys(data, found.series, found.names, np.empty(0, np.uint8))
    if bounds[-1] > MOST_KEY_BYTES:
        raise TooLarge("The body holds too many series for the size of their labels.")
    out = np.empty(bounds[-1], np.uint8)
    scanning.spell_keys(data, found.series, found.names, out)
    spelled = out.tobytes()
    return [spelled[start:end] for start, end in pairwise(bounds.tolist())]


def _counts_and_sums(histograms: Integers, keys: list[bytes]) -> list[Integers]:
    """Native histograms as two tables of samples, whose series are added to `keys`."""
    owners, times, counts, sums, is_float, is_gauge = histograms
    counts = np.where(is_float, counts, counts.view(np.uint64).astype(np.float64).view(np.int64))
    # Only the sum carries a stale marker, which has no reset hint to tell a gauge by.
    counts[sums == STALE_BITS] = STALE_BITS
    gauges = set(owners[is_gauge == 1].tolist())
    distinct, places = np.unique(owners, return_inverse=True)
    first = len(keys)
    for owner in distinct.tolist():
        metric_type, _, labels = _take_apart(keys[owner])
        if metric_type != MetricType.GAUGE_HISTOGRAM:
            metric_type = MetricType.GAUGE_HISTOGRAM if owner in gauges else MetricType.HISTOGRAM
        keys += [bytes([scanning.TYPED, metric_type, part]) + labels for part in (1, 2)]
    places = first + 2 * places
    return [np.array([places, times, counts]), np.array([places + 1, times, sums])]


def _expand(body: bytes, limit: int) -> bytes:
    too_large = f"The body expands past the limit of {limit:,} bytes."
    try:
        # No snappy block starts so, and vmagent's queue can hold bodies of both sorts.
        if body.startswith(_ZSTD_MAGIC):
            # A frame need not declare its size. Pages that are not written to cost nothing.
            room = np.empty(limit, np.uint8)
            return room[: cramjam.zstd.decompress_into(body, room.data)].tobytes()
        if cramjam.snappy.decompress_raw_len(body) > limit:
            raise TooLarge(too_large)
        return bytes(cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError as error:
        if "failed to write whole buffer" in str(error):
            raise TooLarge(too_large) from None
        raise Malformed(f"The body is not in snappy's block format or zstd: {error}.") from None


def encode_labels(labels: Mapping[str, str]) -> bytes:
    return b"".join(
        _nested(FIRST, _nested(FIRST, name.encode()) + _nested(SECOND, value.encode()))
        for name, value in sorted(labels.items())
    )


def encode_request(labels: Iterable[bytes], values: Iterable[float], time: float) -> bytes:
    """A body with one sample for each series, given the series' encoded labels."""
    stamp = b"%c%b" % (TIME, _encode_varint(round(time * 1000)))
    head = b"%c%c%c" % (SECOND, 9 + len(stamp), VALUE)
    series = (
        _nested(FIRST, b"%b%b%b%b" % (own, head, struct.pack("<d", value), stamp))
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
