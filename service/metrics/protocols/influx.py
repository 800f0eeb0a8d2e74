"""InfluxDB line protocol. Each numeric field is a series named `<measurement>_<field>`."""

import re
import time
from typing import Literal

from adesn.service.base.errors import Malformed, quoted
from adesn.service.metrics.labels import NAME, Labels, normalise
from adesn.service.metrics.samples import Batch, BatchBuilder, Discard, Kind, kind_by_name

Precision = Literal["ns", "us", "ms", "s"]
PrecisionV1 = Literal["", "n", "ns", "u", "us", "ms", "s", "m", "h"]

_NANOSECONDS = {
    **dict.fromkeys(("", "n", "ns"), 1),
    **dict.fromkeys(("u", "us"), 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
# Telegraf names a Prometheus metric's field after its type. Its own `mem total=...` is no counter.
_KIND_OF_FIELD = {"counter": Kind.COUNTER, "gauge": Kind.GAUGE, "total": Kind.UNTYPED}
# Times in the first year of the epoch are a larger unit read as a smaller one.
_EARLIEST_SECONDS = 365 * 86_400

_WORD = rb"(?:[^\\ ,=\n]++|\\.)++"
_MEASUREMENT = rb"(?:[^\\ ,\n]++|\\.)++"
_VALUE = rb'"(?:[^"\\]++|\\.)*+"|[^ ,"\r\n]++'
_PAIR = rb"%b=(?:%b)" % (_WORD, _VALUE)
# A point, or else the rest of the line. A string field may hold line breaks.
_LINE = re.compile(
    rb"[ \t]*+(?:(?!#)(%b(?:,%b=%b)*+) ++(%b(?:,%b)*+)(?: ++(-?\d{1,19}))?[ \t\r]*+|(.*+))(?:\n|\Z)"
    % (_MEASUREMENT, _WORD, _MEASUREMENT, _PAIR, _PAIR)
)
_FIELD = re.compile(rb"(%b)=(%b),?" % (_WORD, _VALUE))
_TAG = re.compile(rb",(%b)=(%b)" % (_WORD, _MEASUREMENT))
_BOOLEANS = {b"t": 1.0, b"true": 1.0, b"f": 0.0, b"false": 0.0}


def decode(body: bytes, precision: PrecisionV1) -> Batch:
    """Lines that cannot be read are counted and skipped, unless no line can be."""
    builder = BatchBuilder(describe)
    now = time.time()
    problem, readable = None, False
    for line in _LINE.finditer(body.removeprefix(b"\xef\xbb\xbf")):
        series, fields, stamp, rest = line.groups()
        if series is None:
            if rest.strip() and not rest.startswith(b"#"):
                builder.discarded[Discard.MALFORMED] += 1
                problem = problem or _not_a_point(rest)
            continue
        seconds = now if stamp is None else int(stamp) * _NANOSECONDS[precision] / 10**9
        if seconds < _EARLIEST_SECONDS and precision != "s":
            builder.discarded[Discard.BAD_TIME] += len(_FIELD.findall(fields))
            unit = precision or "ns"
            problem = problem or f"The time {int(stamp)} is not in {unit}. Set `precision`."
            continue
        readable = True
        for name, text in _FIELD.findall(fields):
            builder.add(b"%b\n%b" % (series, name), seconds, _number(text))
    if problem and not readable:
        raise Malformed(problem)
    return builder.build()


def describe(key: bytes) -> tuple[Labels, Kind]:
    series, escaped_field = key.split(b"\n")
    head = re.split(rb"(?<!\\),", series, maxsplit=1)[0]
    measurement, field = _text(head), _text(escaped_field)
    tags = [(_text(name), _text(value)) for name, value in _TAG.findall(series, len(head))]
    name = measurement if field == "value" else f"{measurement}_{field}"
    labels = normalise([*tags, (NAME, name)])
    return labels, _KIND_OF_FIELD.get(field, kind_by_name(labels[NAME]))


def _not_a_point(line: bytes) -> str:
    shown = quoted(line[:200].decode(errors="replace"))
    return f"{shown} is not line protocol, which is `measurement,tag=a field=1.5 time`."


def _text(escaped: bytes) -> str:
    return re.sub(rb"\\([ ,=])", rb"\1", escaped).decode()


def _number(text: bytes) -> float:
    try:
        return float(text.rstrip(b"iu"))
    except ValueError:
        return _BOOLEANS.get(text.lower(), float("nan"))
