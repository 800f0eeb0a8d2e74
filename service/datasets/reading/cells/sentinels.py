"""Numbers such as -9999 that loggers write where they have no reading."""

import re
from collections import defaultdict

import numpy as np

from adesn.service.base.errors import listed
from adesn.service.datasets.reading.table import Floats

_TRADITIONAL = re.compile(r"-(9{3,}(\.9+)?|99\.9+|999\.25|3276[78])")


def blank_sentinels(values: dict[str, Floats]) -> list[str]:
    """Set them to NaN where the evidence is strong, and return notes on all that were suspected."""
    suspects = defaultdict(list)
    for name, column in values.items():
        if (lowest := _suspect(column)) is not None:
            suspects[lowest].append(name)
    notes = []
    for number, names in suspects.items():
        found = f"{number:g} lies far below the other values of {listed(names)}"
        if _TRADITIONAL.fullmatch(f"{number:g}") or len(names) > 1:
            for name in names:
                values[name][values[name] == number] = np.nan
            notes.append(f"{found}, and was read as missing. To keep it, set missing=none.")
        else:
            notes.append(f"{found}, and was kept. If it means no value, set missing={number:g}.")
    return notes


def _suspect(column: Floats) -> float | None:
    """A round, negative minimum with nothing near it, in a column that is not just a few levels."""
    lowest = float(np.fmin.reduce(column))
    if not lowest <= -99:
        return None
    if not _TRADITIONAL.fullmatch(f"{lowest:g}"):
        round_number = lowest == -99 or lowest % 100 == 0
        if not round_number or (column == lowest).sum() < 2:
            return None
    others = column[column > lowest]
    varied = len(np.unique(others[:: len(others) // 1000 + 1])) >= (3 if lowest % 100 else 10)
    return lowest if varied and others.min() > lowest / 2 else None
