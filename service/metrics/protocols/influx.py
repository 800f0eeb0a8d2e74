"""InfluxDB line protocol. Each numeric field is a series named `<measurement>_<field>`."""

import re
import time
from typing import Literal

from adesn.service.base.errors import Malformed, quoted
from adesn.service.metrics.labels import NAME, Labels, normalise
from adesn.service.metrics.samples import Batch, BatchBuilder, Discard, Kind

Precision = Literal["ns", "us", "ms", "s"]

_PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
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


def decode(body: bytes, precision: Precision) -> Batch:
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
        seconds = now if stamp is None else int(stamp) / _PER_SECOND[precision]
        if seconds < _EARLIEST_SECONDS and precision != "s":
            builder.discarded[Discard.BAD_TIME] += len(_FIELD.findall(fields))
            problem = problem or f"The time {int(stamp)} is not in {precision}. Set `precision`."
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
    # Telegraf's `mem total=...` is a gauge, though its name here ends in `_total`.
    counts = field == "counter" or (name.endswith("_total") and field != "total")
    return normalise([*tags, (NAME, name)]), Kind.LIKELY_COUNTER if counts else Kind.GAUGE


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
