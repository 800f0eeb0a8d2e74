"""The Numenta Anomaly Benchmark's standard profile."""

import math

import numpy as np

FALSE_ALARM = 0.11


def probation(rows):
    """How many of a file's first rows may be trained on. They are not scored."""
    return min(math.floor(0.15 * rows), 750)


def onsets(alert):
    """The rows at which `alert` turns true."""
    return np.flatnonzero(np.diff(np.asarray(alert, int), prepend=0) > 0)


def _curve(position):
    return -1.0 if position >= 3 else 2 / (1 + math.exp(5 * position)) - 1


def tally(detections, windows):
    """One file's (points, windows, windows hit, false alarms). A window holds both its ends."""
    earliest, points, false_alarms = {}, 0.0, 0
    for row in sorted(detections):
        begun = [window for window in windows if window[0] <= row]
        first, last = begun[-1] if begun else (None, None)
        if begun and row <= last:
            position = -(last - row + 1) / (last - first + 1)
            earliest.setdefault(first, _curve(position) / _curve(-1))
        else:
            false_alarms += 1
            points += FALSE_ALARM * (_curve((row - last) / (last - first)) if begun else -1)
    points += sum(earliest.values()) - (len(windows) - len(earliest))
    return np.array([points, len(windows), len(earliest), false_alarms])


def standard_score(total):
    """From summed tallies: 0 for a detector that is silent, 100 for a perfect one."""
    return 100 * (total[0] + total[1]) / (2 * total[1])
