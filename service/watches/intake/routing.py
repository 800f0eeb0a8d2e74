"""Which watches a sample belongs to. A series' labels are read and matched only once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.service.metrics.exposition import OUTPUTS
from adesn.service.metrics.kinship import digest
from adesn.service.metrics.labels import NAME
from adesn.service.metrics.samples import Batch, Describe, Discard
from adesn.service.metrics.selectors import Selector
from adesn.service.watches.intake.metadata import Metadata
from adesn.service.watches.state.fleet import Fleet, series_key

MOST_LABEL_BYTES = 4_096
# Room for a sender that sends everything it has: some two million series.
MOST_ROUTE_BYTES = 256 * 2**20
_ROUTE_OVERHEAD_BYTES = 120


class Route(NamedTuple):
    # The watches, or why there are none.
    watches: tuple[int, ...] | Discard
    key: bytes = b""
    kind: int = 0
    # For each of the watches that aggregates: the aggregate's key, and this member's id in it.
    groups: Mapping[int, tuple[bytes, int]] | None = None


@dataclass
class Share:
    """One watch's part of a batch. Sample i belongs to the series `keys[owners[i]]`."""

    watch: int
    keys: Sequence[bytes]
    kinds: NDArray[np.uint8]
    members: NDArray[np.uint64] | None
    owners: NDArray[np.int64]
    times: NDArray[np.float64]
    values: NDArray[np.float64]
    spans: NDArray[np.float64] | None


_UNWATCHED = Route(Discard.UNWATCHED)


class Router:
    def __init__(self, replica_labels: Collection[str]) -> None:
        self._replica_labels = replica_labels
        self._fleets: Mapping[int, Fleet] = {}
        self._texts: dict[int, str] = {}
        self._selectors: dict[int, Selector] = {}
        self._metadata = Metadata()
        self._forget()

    def follow(self, fleets: Mapping[int, Fleet]) -> None:
        self._fleets = fleets
        texts = {key: fleet.spec.selector for key, fleet in fleets.items() if fleet.spec.selector}
        if texts != self._texts:
            self._texts = texts
            self._selectors = {key: Selector(text) for key, text in texts.items()}
            self._forget()

    def split(self, batch: Batch, only: int | None, discarded: Counter[Discard]) -> Iterator[Share]:
        """Share a batch out by selector, or give it all to the watch `only`."""
        self._metadata.learn(batch.kinds)
        if only is None:
            routes = self._routes_of(batch)
            if self._metadata.outdated:  # by what this very batch showed
                routes = self._routes_of(batch)
        else:
            routes = [self._match(batch.describe, key, only) for key in batch.keys]
        groups: defaultdict[tuple[int, ...] | Discard, list[int]] = defaultdict(list)
        for place, route in enumerate(routes):
            groups[route.watches].append(place)
        for watches, places in groups.items():
            renumbered = np.full(len(routes), -1)
            renumbered[places] = np.arange(len(places))
            owners = renumbered[batch.owners]
            chosen = owners >= 0
            if isinstance(watches, Discard):
                discarded[watches] += int(chosen.sum())
                continue
            _, keys, kinds, aggregates = zip(*[routes[place] for place in places], strict=True)
            spans = None if batch.spans is None else batch.spans[chosen]
            samples = owners[chosen], batch.times[chosen], batch.values[chosen], spans
            for watch in watches:
                own, members = keys, None
                if watch in (aggregates[0] or ()):
                    own, ids = zip(*[each[watch] for each in aggregates], strict=True)
                    members = np.array(ids, np.uint64)
                yield Share(watch, own, np.frombuffer(bytes(kinds), np.uint8), members, *samples)

    def _forget(self) -> None:
        # By the hash of the labels as they were sent, which is keyed afresh in each process.
        self._routes: defaultdict[Describe, dict[int, Route]] = defaultdict(dict)
        self._route_bytes, self._metadata.outdated = 0, False

    def _routes_of(self, batch: Batch) -> list[Route]:
        if self._route_bytes > MOST_ROUTE_BYTES or self._metadata.outdated:
            self._forget()
        known = self._routes[batch.describe]

        def learn(key: bytes) -> Route:
            route = known[hash(key)] = self._match(batch.describe, key, None)
            self._route_bytes += len(route.key) + _ROUTE_OVERHEAD_BYTES
            return route

        return [known.get(hash(key)) or learn(key) for key in batch.keys]

    def _match(self, describe: Describe, sent: bytes, only: int | None) -> Route:
        if len(sent) > MOST_LABEL_BYTES:
            return Route(Discard.BAD_LABELS)
        try:
            labels, kind = describe(sent)
        except ValueError:
            return Route(Discard.BAD_LABELS)
        if labels.get(NAME) in OUTPUTS:
            return Route(Discard.OWN_OUTPUT)
        for name in self._replica_labels:
            labels.pop(name, None)
        if only is not None:
            return Route((only,), series_key(labels), kind)
        self._metadata.notice(labels.get(NAME, ""), kind)
        watches = tuple(key for key, each in self._selectors.items() if each.matches(labels))
        if not watches:
            return _UNWATCHED
        key, fleet = series_key(labels), self._fleets[watches[0]]
        # The fleet's own copy of the key, if it has one, so that there are not two.
        key = fleet.keys[fleet.slots[key]] if key in fleet.slots else key
        groups = {
            watch: (series_key(spec.aggregate_labels(labels)), digest(key))
            for watch in watches
            if (spec := self._fleets[watch].spec).aggregate
        }
        return Route(
            watches, key, int(self._metadata.kind(labels.get(NAME, ""), kind)), groups or None
        )
