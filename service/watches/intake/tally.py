"""What this process did with the samples that it was sent, and whether that is a problem now."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from adesn.service.metrics.samples import Discard
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.presence import LEFT_OUT_SECONDS

# The recent share of each reason is an EWMA over samples: two for each series, or this many.
LEAST_MEMORY = 20
MUCH = 0.25
ANY, SOME, ALL = 0.001, 0.01, 0.99
FORGOTTEN_SECONDS = 900

_ADVICE = {
    Discard.DUPLICATE: "repeat their series' last time. Check the precision of their times.",
    Discard.OUT_OF_ORDER: (
        "are older than their series' last, and are no history that it can take. Look for "
        "repeats, a second sender, or a clock that was set back."
    ),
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

    def problems(self, fleet: Fleet | None) -> dict[str, str]:
        shares = self._shares if time.monotonic() - self._counted_at < FORGOTTEN_SECONDS else {}
        found = {}
        if shares.get(Discard.SERIES_LIMIT, 0) > ANY:
            found["series"] = f"New series are being turned away. {_making_room(fleet)}"
        # Healthy senders have text beside their numbers, and NaN for an idle quantile.
        others = shares.get(Discard.NOT_A_NUMBER, 0)
        if others > ALL:
            found["samples"] = (
                "Its samples are being discarded as `not_a_number`: they are text, NaN or infinite."
            )
        elif sum(shares.get(why, 0) for why in _ADVICE) > MUCH * (1 - others):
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


def _making_room(fleet: Fleet | None) -> str:
    more = "`max_series` or the server's limit of watched series"
    if fleet is None or not (hidden := int(fleet.series["unmatched"].sum())):
        return f"Raise {more}, or narrow the selector."
    return (
        f"The selector no longer matches {hidden:,} series, which keep their places for "
        f"{LEFT_OUT_SECONDS // 3600} hours in case that is a mistake. To make room at once, raise "
        f"{more}, or DELETE the watch and make it again, which erases all its series."
    )
