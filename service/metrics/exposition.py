"""What ADESN publishes about each series, as text to be scraped and as remote write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from adesn.core import REASONS
from adesn.service.metrics.labels import NAME, Labels, ascii_name, braced
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.samples import STALE

# What ADESN publishes about each series. Watching these would feed it its own answers.
OUTPUTS = {
    "adesn_y": "The latest row: a gauge's mean over the step, or a counter's rate a second.",
    "adesn_expected": "What the latest row would have been if it were healthy.",
    "adesn_yhat": "The forecast that the latest row was judged against.",
    "adesn_yhat_lower": "The lower edge of that forecast's band.",
    "adesn_yhat_upper": "The upper edge of that forecast's band.",
    "adesn_anomaly_score": "0 at the forecast, 1 at the band's edge.",
    "adesn_alert": "1 while an incident lasts, unless it is muted.",
    "adesn_severity": "The same, as 1 for a warning and 2 for critical.",
    "adesn_incident_info": "1 for each open incident, with its id and its reason.",
    "adesn_time_to_threshold_seconds": "How soon it reaches its watch's threshold at this pace.",
    "adesn_last_sample_age_seconds": "How old the last sample is.",
    "adesn_silent": "1 while a watched series sends nothing.",
}

SERIES_A_PIECE = 5_000


@dataclass
class Readings:
    """A copy of some series' latest values, so that rendering them holds up nothing else."""

    # Added to each series' own labels.
    owner: Labels
    keys: Sequence[bytes]
    # A row for each of `OUTPUTS` and a column for each series. NaN is left unpublished.
    values: NDArray[np.float64]

    @classmethod
    def of(cls, owner: Labels, keys: Sequence[bytes], outputs: Mapping[str, ArrayLike]) -> Self:
        """`outputs` are named less their prefix, and each is for the leading keys."""
        values = np.full((len(OUTPUTS), len(keys)), np.nan)
        for name, column in outputs.items():
            values[list(OUTPUTS).index(f"adesn_{name}"), : np.size(column)] = column
        return cls(owner, keys, values)


def incident_key(key: bytes, incident: str, reason: int) -> bytes:
    """Of a series' `adesn_incident_info`."""
    return orjson.dumps(
        orjson.loads(key) | {"incident": incident, "incident_reason": REASONS[reason]}
    )


def published_labels(key: bytes, owner: Mapping[str, str]) -> Labels:
    """The source's labels, with its name as `metric`. Ours displace theirs to `exported_*`."""
    labels: Labels = orjson.loads(key)
    if not key.isascii():
        labels = {ascii_name(name): value for name, value in labels.items()}
    ours = {"metric": labels.pop(NAME), **owner} if NAME in labels else owner
    for name, value in ours.items():
        moved = name
        while moved in labels:
            moved = f"exported_{moved}"
        if moved != name:
            labels[moved] = labels[name]
        labels[name] = value
    return labels


class Exposition:
    def __init__(self) -> None:
        # Rendering labels is most of a scrape's work, so each scrape keeps them for the next.
        self._known: dict[tuple[str, ...], dict[bytes, bytes]] = {}

    def render(self, readings: Sequence[Readings]) -> Iterator[bytes]:
        """Prometheus's text format, in pieces: a large fleet's is hundreds of megabytes."""
        labels = self._labels(readings)
        for row, (name, description) in enumerate(OUTPUTS.items()):
            yield f"# HELP {name} {description}\n# TYPE {name} gauge\n".encode()
            for each, texts in zip(readings, labels, strict=True):
                for at in range(0, len(texts), SERIES_A_PIECE):
                    piece = slice(at, at + SERIES_A_PIECE)
                    yield _lines(name.encode(), texts[piece], each.values[row, piece])

    def _labels(self, readings: Sequence[Readings]) -> list[list[bytes]]:
        known, rendered = {}, []
        for each in readings:
            owner = tuple(each.owner.values())
            before = self._known.get(owner, {}).get
            texts = [
                before(key) or f"{braced(published_labels(key, each.owner))} ".encode()
                for key in each.keys
            ]
            known[owner] = dict(zip(each.keys, texts, strict=True))
            rendered.append(texts)
        self._known = known
        return rendered


def _lines(name: bytes, labels: list[bytes], values: NDArray[np.float64]) -> bytes:
    known = ~np.isnan(values)
    if not known.any():
        return b""
    if not known.all():
        labels = [labels[place] for place in np.flatnonzero(known).tolist()]
    parts = [b"\n" + name] * (3 * len(labels) + 1)
    parts[0], parts[-1] = name, b"\n"
    parts[1::3] = labels
    # orjson writes a whole array of numbers, exactly, far sooner than Python does one by one.
    numbers = orjson.dumps(values[known], option=orjson.OPT_SERIALIZE_NUMPY)
    parts[2::3] = numbers[1:-1].replace(b"null", b"+Inf").split(b",")
    return b"".join(parts)


def write_request(readings: Readings, places: list[int], now: float) -> bytes:
    """A remote write body of some series. What is unpublished goes as a stale marker."""
    names = [remote_write.encode_labels({NAME: name}) for name in OUTPUTS]
    series = []
    for place in places:
        labels = published_labels(readings.keys[place], readings.owner)
        # Labels must be in order, and capitals come before `__name__`.
        before = remote_write.encode_labels({n: v for n, v in labels.items() if n < NAME})
        after = remote_write.encode_labels({n: v for n, v in labels.items() if n > NAME})
        series += [before + name + after for name in names]
    values = readings.values[:, places].T.ravel()
    return remote_write.encode_request(
        series, np.where(np.isnan(values), STALE, values).tolist(), now
    )
