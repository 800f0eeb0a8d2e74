"""The series that a full watch has turned away, and the ones that give way to them.

Only this process remembers them. What comes of it is logged, so a replay does not need them.
"""

from collections.abc import Mapping

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.service.metrics.kinship import identify
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.presence import NEWCOMER, giving_way

MOST_WAITING = 100_000  # Any more count as nobody's successors.
FORGOTTEN_SECONDS = 3600  # One that is not heard for between once and twice this is forgotten.


class Waitlist:
    """Of one fleet."""

    def __init__(self) -> None:
        # By the hash of its key: a series' service, its instance, and its first sample's time.
        self._recent: dict[int, tuple[int, int, float]] = {}
        self._earlier: dict[int, tuple[int, int, float]] = {}
        self._turned_at = 0.0

    def admit(
        self, fleet: Fleet, times: Mapping[bytes, float], busy: NDArray[np.int64], now: float
    ) -> dict[bytes, int]:
        """Slots for as many of these series as can have one, given each one's sample's time."""
        if now - self._turned_at > FORGOTTEN_SECONDS:
            self._recent, self._earlier, self._turned_at = {}, self._recent, now
        known = {key: own for key, at in times.items() if (own := self._note(key, at))}
        newcomers = np.array([(*own, times[key]) for key, own in known.items()], NEWCOMER)
        free = giving_way(fleet.series, newcomers, fleet.spec, now, fleet.outage)
        slots = np.setdiff1d(np.flatnonzero(free), busy)
        if not len(slots):
            return {}
        # The longest gone make room for the latest to come, which are the likeliest successors.
        slots = slots[np.argsort(fleet.series["seen_at"][slots], kind="stable")]
        keys = sorted(times, key=lambda key: -known[key][2] if key in known else np.inf)
        admitted = dict(zip(keys, slots.tolist(), strict=False))
        for key in admitted:
            self._recent.pop(hash(key), None)
        return admitted

    def _note(self, key: bytes, time: float) -> tuple[int, int, float] | None:
        own = self._recent.get(hash(key)) or self._earlier.pop(hash(key), None)
        if own is None:
            if len(self._recent) + len(self._earlier) >= MOST_WAITING:
                return None
            kinship = identify(orjson.loads(key))
            own = kinship.service, kinship.instance, time
        self._recent[hash(key)] = own
        return own
