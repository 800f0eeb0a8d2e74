"""Units written beside numbers. Dashboards pick a prefix for each cell; a series needs one."""

import re

_SI = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "": 1, "h": 100, "k": 1e3, "K": 1e3}
_LARGE = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTP", 1)}
_COUNTS = {"Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
_DATA = ("B", "B/s", "Bps", "b", "b/s", "bps", "bit", "bit/s")
_PHYSICAL = ("W", "Wh", "V", "VA", "var", "A", "Ah", "Hz", "Pa", "bar", "J", "g", "m", "L", "Ω")
_RATES = ("p/s", "pps", "ops", "ops/s", "req/s", "reqps", "io/s", "iops", "rd/s", "wr/s", "c/s")
_SECONDS = {"ns": 1e-9, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "h": 3600, "d": 86_400}
_SPANS = {"sec": 1, "min": 60, "hour": 3600, "day": 86_400, "week": 604_800, "year": 31_556_900}

# unit -> (base unit, how many of the base it holds)
SCALES: dict[str, tuple[str, float]] = {
    **{p + base: (base, n) for base in _PHYSICAL for p, n in (_SI | _LARGE).items()},
    **{p + base: (base, n) for base in _DATA + _RATES for p, n in (_LARGE | _BINARY).items()},
    **{f"{p} {base}": (base, _LARGE[p]) for base in _RATES for p in "KM"},
    **{p: ("", n) for p, n in (_LARGE | _BINARY | _COUNTS).items()},
    **{unit: ("s", n) for unit, n in _SECONDS.items()},
    **{unit + plural: ("s", n) for unit, n in _SPANS.items() for plural in ("", "s")},
}
_OTHERS = {"%", "-", "C", "F", "l", "rpm", "ppm", "ppb", "psi", "degC", "TS", "RN", "EUR", "USD"}


def looks_like_unit(text: str) -> bool:
    """Whether a cell under the header could be its column's unit."""
    known = text.replace("µ", "μ") in SCALES or text in _OTHERS
    return known or bool(
        re.fullmatch(r"[\[(].*[\])]|[°$€£].{0,2}|\S{1,4}/\S{1,4}|(?i:yyyy|hh:).*", text)
    )


def common_unit(units: list[str], name: str) -> tuple[str, list[float]] | None:
    """The unit for a column and the factor for each of `units`, or None if they do not convert."""
    scales = [SCALES.get(unit, (unit, 1)) for unit in units]
    base = scales[0][0]
    if any(other != base for other, _ in scales):
        return None
    if len(units) == 1:
        # Sizes always become bytes, so that two exports of one panel agree. A lone K is kelvin.
        in_name = units[0].lower() in re.split(r"[\s_()\[\]]", name.lower())
        if in_name or not (base in _DATA or units[0] in _COUNTS):
            return units[0], [1]
    return base, [factor for _, factor in scales]
