"""What every protocol is decoded into."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from adesn.service.base.errors import TooLarge
from adesn.service.metrics.labels import Labels

# The NaN with which Prometheus marks the end of a series.
STALE_BITS = 0x7FF0000000000002
STALE = float(np.uint64(STALE_BITS).view(np.float64))

MOST_KEY_BYTES = 128 * 2**20


class Kind(IntEnum):
    """How a series' samples become rows. The codes are stored."""

    # As the sender or the watch says.
    GAUGE = 0
    COUNTER = 1
    DELTA = 2
    # Guesses, which the sender's word overrules.
    LIKELY_COUNTER = 3  # by its name; a gauge if it keeps falling
    UNTYPED = 4  # a gauge, since its name says nothing
    POSSIBLE_COUNTER = 5  # named as many gauges are too; a gauge also if it starts out flat
    LIKELY_GAUGE = 6  # named like a counter, but has not behaved like one


def kind_by_name(name: str) -> Kind:
    """The guess for a metric whose sender does not say what it is."""
    if name.endswith(("_total", "_bucket")):
        return Kind.LIKELY_COUNTER
    return Kind.POSSIBLE_COUNTER if name.endswith(("_count", "_sum")) else Kind.UNTYPED


class Discard(IntEnum):
    """Why a sample was not used."""

    DUPLICATE = 0
    OUT_OF_ORDER = 1
    STALE_MARKER = 2
    NOT_A_NUMBER = 3
    BAD_TIME = 4
    SERIES_LIMIT = 5
    UNWATCHED = 6
    OWN_OUTPUT = 7
    BAD_LABELS = 8
    MALFORMED = 9
    DAMAGED_WATCH = 10
    OUT_OF_STEP = 11


# Raises ValueError for labels that cannot be read.
Describe = Callable[[bytes], tuple[Labels, Kind]]


@dataclass
class Batch:
    """Sample i belongs to the series `keys[owners[i]]`.

    A key is whatever bytes name the series in its protocol. `describe` reads one, and is
    called only for keys not seen before.
    """

    describe: Describe
    keys: list[bytes]
    owners: NDArray[np.int64]
    times: NDArray[np.float64]
    values: NDArray[np.float64]
    discarded: Counter[Discard] = field(default_factory=Counter)
    # For each delta, the seconds up to its time that it covers, and NaN where that is not known.
    spans: NDArray[np.float64] | None = None
    # What the sender says, apart from any sample, of the metrics with these names.
    kinds: dict[str, Kind] = field(default_factory=dict)


class BatchBuilder:
    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self._keys: dict[bytes, int] = {}
        self._key_bytes = 0
        self._owners: list[int] = []
        self._times: list[float] = []
        self._values: list[float] = []
        self._spans: list[float] = []
        self.discarded: Counter[Discard] = Counter()

    def add(self, key: bytes, time: float, value: float, span: float = math.nan) -> None:
        # Labels that are sent once can be repeated in the keys of a great many samples.
        self._key_bytes += len(key)
        if self._key_bytes > MOST_KEY_BYTES:
            raise TooLarge("The body holds too many samples for the size of their labels.")
        self._owners.append(self._keys.setdefault(key, len(self._keys)))
        self._times.append(time)
        self._values.append(value)
        self._spans.append(span)

    def build(self) -> Batch:
        owners = np.array(self._owners, np.int64)
        times, values = np.array(self._times, np.float64), np.array(self._values, np.float64)
        batch = Batch(self._describe, list(self._keys), owners, times, values, self.discarded)
        spans = np.array(self._spans, np.float64)
        batch.spans = None if np.isnan(spans).all() else spans
        return batch
