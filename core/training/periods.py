"""Cycles that the calendar does not explain, found by autocorrelation."""

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.core.state.records import LARGEST

_SHORTEST = 3


def find_periods(values: Floats) -> list[float]:
    """Up to two periods of evenly spaced values, in steps."""
    correlation = _autocorrelation(values)
    limit = len(correlation) // 2
    if limit <= _SHORTEST + 1:
        return []
    noise = 4 / np.sqrt(np.count_nonzero(~np.isnan(values)))

    def rise(lag: int, period: int) -> float:
        """How far the correlation at a lag stands above its low in the half period before."""
        trough = correlation[lag - period // 2 - 1 : lag].min()
        return float((correlation[lag] - max(trough, -correlation[lag])) / (1 - min(trough, 0.99)))

    lags = np.arange(_SHORTEST, limit)
    peaks = lags[
        (correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])
    ]
    # Noise puts many small peaks on a long wave. Only the highest in its neighbourhood counts.
    peaks = peaks[np.argsort(-correlation[peaks])[:200]]
    cycles = [
        int(lag)
        for lag in peaks
        if correlation[lag] > 0.2 + noise
        and correlation[lag] >= correlation[lag - lag // 4 : lag + lag // 4 + 1].max()
        and min(rise(lag, lag), 1.5 * rise(2 * lag, lag)) > 0.3
    ]
    if not cycles:
        return []
    best = cycles[0]
    first = min(
        lag for lag in cycles if 1 - correlation[lag] < 1.3 * (1 - correlation[best]) + 0.02
    )
    shortest = min(cycles)
    found = [first] if first < 1.5 * shortest else [shortest, first]
    return [_refine(correlation, lag) for lag in found]


def _autocorrelation(values: Floats) -> Floats:
    """Of the values less their trend, with extremes clipped, for lags up to 2/3 of their length."""
    at = np.flatnonzero(~np.isnan(values))
    if len(at) < 24:
        return np.empty(0)
    known = np.clip(values[at], -LARGEST, LARGEST)
    tail = max(len(at) // 1000, 1)
    ordered = np.sort(known)
    known = np.clip(known, ordered[tail], ordered[-1 - tail]) - ordered[len(at) // 2]
    time = at - at.mean()
    rest = known - known.mean() - time * (time @ known) / (time @ time)
    if not rest.std() > 1e-9 * known.std():
        return np.empty(0)
    signals = np.zeros((2, 1 << (2 * len(values) - 1).bit_length()))
    signals[0, at], signals[1, at] = rest / rest.std(), 1
    sums, pairs = np.fft.irfft(np.abs(np.fft.rfft(signals)) ** 2)[:, : 2 * len(values) // 3]
    return np.asarray(sums / np.maximum(pairs, len(at) / 4))


def _refine(correlation: Floats, lag: int) -> float:
    """Sharpen a period by following its peak out to ever higher multiples."""
    period, multiple = float(lag), 2
    while (multiple + 0.25) * period + 1 < len(correlation):
        start = round((multiple - 0.2) * period)
        peak = start + int(np.argmax(correlation[start : round((multiple + 0.2) * period) + 1]))
        if correlation[peak] < correlation[lag] / 2:
            break
        period, multiple = peak / multiple, 2 * multiple
    whole = round(period)
    return float(whole) if abs(period - whole) * multiple / 2 <= max(0.5, 0.02 * period) else period
