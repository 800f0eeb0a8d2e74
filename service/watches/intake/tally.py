"""What this process did with the samples that it was sent, and whether that is a problem now."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from adesn.service.metrics.samples import Discard

# The recent share of each reason is an EWMA over samples: two for each series, or this many.
LEAST_MEMORY = 20
MUCH = 0.25
SOME = 0.01
ANY = 0.001
FORGOTTEN_SECONDS = 900

_ADVICE = {
    Discard.DUPLICATE: "repeat their series' last time. Check the precision of their times.",
    Discard.OUT_OF_ORDER: (
        "are older than their series' last, and are no history that it can take. Look for "
        "repeats, a second sender, or a clock that was set back."
    ),
    Discard.NOT_A_NUMBER: "are not finite numbers.",
    Discard.BAD_TIME: "have no time, or one far ahead. Check the sender's clock.",
}


@dataclass
class Tally:
    accepted: int = 0
    discarded: Counter[Discard] = field(default_factory=Counter)
    _shares: dict[Discard, float] = field(default_factory=dict)
    _counted_at: float = 0

    def count(self, accepted: int, discarded: Mapping[Discard, int], series: int) -> None:
        self.accepted += accepted
        self.discarded += Counter(discarded)
        if total := accepted + sum(discarded.values()):
            kept = math.exp(-total / max(2 * series, LEAST_MEMORY))
            self._shares = {
                why: kept * self._shares.get(why, 0) + (1 - kept) * discarded.get(why, 0) / total
                for why in self.discarded
            }
            self._counted_at = time.monotonic()

    def problems(self) -> dict[str, str]:
        shares = self._shares if time.monotonic() - self._counted_at < FORGOTTEN_SECONDS else {}
        found = {}
        if shares.get(Discard.SERIES_LIMIT, 0) > ANY:
            found["series"] = (
                "New series are being turned away. Raise `max_series` or the server's limit of "
                "watched series, or narrow the selector."
            )
        if sum(shares.get(why, 0) for why in _ADVICE) > MUCH:
            worst = max(_ADVICE, key=lambda why: shares.get(why, 0))
            found["samples"] = (
                f"Many samples are being discarded as `{worst.name.lower()}`: they {_ADVICE[worst]}"
            )
        elif shares.get(Discard.OUT_OF_STEP, 0) > SOME:
            found["samples"] = (
                "Aggregates lack samples that were discarded as `out_of_step`: their step had "
                "closed, or was far ahead of the other members. Send all members' history "
                "together and first, and look for a member that lags or whose clock is wrong."
            )
        return found
