"""What ADESN publishes about each series, as text to be scraped and as remote write."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.service.monitoring.fleet import Fleet
from adesn.service.monitoring.history import ANSWER
from adesn.service.monitoring.labels import NAME, Labels, braced
from adesn.service.monitoring.protocols import remote_write
from adesn.service.monitoring.samples import STALE
from adesn.service.monitoring.spec import OUTPUTS

SERIES_A_PIECE = 5_000
SERIES_A_PUSH = 250


@dataclass
class Readings:
    """A copy of some series' latest values, so that rendering them holds up nothing else."""

    # Added to each series' own labels.
    owner: Labels
    keys: Sequence[bytes]
    # A row for each of `OUTPUTS` and a column for each series. NaN is left unpublished.
    values: NDArray[np.float64]


def read_fleet(fleet: Fleet) -> Readings:
    now, series, slots = time.time(), fleet.series, fleet.used()
    silent = fleet.silent(now)
    alert = np.where(series["version"] > 0, series["alert"], np.nan)
    sampled_at = np.where(series["samples"] > 0, series["sample_time"], series["seen_at"])
    age = np.round(np.maximum(now - sampled_at, 0), 3)
    values = np.array([*(series[name] for name in ANSWER), alert, age, silent])
    # The last thing that a stopped series said must not pass for the present.
    values[:-2, silent | series["ended"]] = np.nan
    return Readings({"watch": fleet.spec.name}, fleet.keys[slots].tolist(), values[:, slots])


def published_labels(key: bytes, owner: Mapping[str, str]) -> Labels:
    """The source's labels, with its name as `metric`. Ours displace theirs to `exported_*`."""
    labels: Labels = orjson.loads(key)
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
    known = np.isfinite(values)
    if not known.any():
        return b""
    if not known.all():
        labels = [labels[place] for place in np.flatnonzero(known).tolist()]
    parts = [b"\n" + name] * (3 * len(labels) + 1)
    parts[0], parts[-1] = name, b"\n"
    parts[1::3] = labels
    # orjson writes a whole array of numbers, exactly, far sooner than Python does one by one.
    parts[2::3] = orjson.dumps(values[known], option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    return b"".join(parts)


def write_requests(readings: Readings, now: float) -> Iterator[bytes]:
    """Remote write bodies. What is unpublished goes as a stale marker, which ends it at once."""
    names = [remote_write.encode_labels({NAME: name}) for name in OUTPUTS]
    values = np.where(np.isfinite(readings.values), readings.values, STALE).T
    for at in range(0, len(readings.keys), SERIES_A_PUSH):
        piece, series = slice(at, at + SERIES_A_PUSH), []
        for key in readings.keys[piece]:
            labels = published_labels(key, readings.owner)
            # Labels must be in order, and capitals come before `__name__`.
            before = remote_write.encode_labels({n: v for n, v in labels.items() if n < NAME})
            after = remote_write.encode_labels({n: v for n, v in labels.items() if n > NAME})
            series += [before + name + after for name in names]
        yield remote_write.encode_request(series, values[piece].ravel().tolist(), now)
