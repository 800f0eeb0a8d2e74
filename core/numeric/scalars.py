"""Small functions of plain numbers, for kernels."""

from adesn.core.numeric.jit import inlined


@inlined
def clip(value: float, low: float, high: float) -> float:
    """The nearest number within the bounds; `low` for NaN."""
    value = value if value > low else low
    return value if value < high else high


@inlined
def ewma(mean: float, value: float, rate: float) -> float:
    """One update of an exponentially weighted moving average: m + rate (x - m)."""
    return mean + rate * (value - mean)


@inlined
def median3(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def median5(a: float, b: float, c: float, d: float, e: float) -> float:
    return median3(e, max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))


@inlined
def flush(value: float) -> float:
    """Flush to zero. On a flat series EWMAs decay into subnormal numbers, which are slow."""
    return value if abs(value) > 1e-150 else 0.0
