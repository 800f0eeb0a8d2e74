"""What is known of metrics' kinds beyond their own names. It is gathered anew after each start."""

from collections.abc import Mapping

from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.kinds import IS_TOLD

MOST_NAMES = 200_000
_PARTNERS = {"_count": "_sum", "_sum": "_count"}


class Metadata:
    def __init__(self) -> None:
        # None where senders disagree.
        self._told: dict[str, Kind | None] = {}
        self._doubtful: set[str] = set()
        self._asked: set[str] = set()
        # Whether an answer of `kind` no longer holds.
        self.outdated = False

    def learn(self, kinds: Mapping[str, Kind]) -> None:
        for name, kind in kinds.items():
            new = name not in self._told and len(self._told) < MOST_NAMES
            if new or self._told.get(name) not in (kind, None):
                self._told[name] = kind if new else None
                self.outdated |= name in self._asked

    def notice(self, name: str, guess: Kind) -> None:
        """Any series that is sent, watched or not."""
        new = name not in self._doubtful and len(self._doubtful) < MOST_NAMES
        if new and guess is Kind.POSSIBLE_COUNTER:
            self._doubtful.add(name)
            self.outdated |= _partner(name) in self._asked

    def kind(self, name: str, guess: Kind) -> Kind:
        if IS_TOLD[guess]:
            return guess
        if len(self._asked) < MOST_NAMES:
            self._asked.add(name)
        if (told := self._told.get(name)) is not None:
            return told
        # A count that has a sum beside it belongs to a histogram or a summary.
        paired = guess is Kind.POSSIBLE_COUNTER and _partner(name) in self._doubtful
        return Kind.LIKELY_COUNTER if paired else guess


def _partner(name: str) -> str:
    stem, mark, end = name.rpartition("_")
    return stem + _PARTNERS.get(mark + end, "")
