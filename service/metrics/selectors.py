"""Series selectors in PromQL's syntax, such as `node_load1{instance=~"web-.*"}`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from adesn.service.base.errors import quoted
from adesn.service.metrics.labels import NAME, label_name, metric_name

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_SELECTOR = re.compile(r"\s*([\w:.]*)\s*(?:\{(.*)\})?\s*", re.DOTALL)
_MATCHER = re.compile(rf"\s*([\w.]+)\s*(=~|!~|!=|=)\s*({_STRING})\s*(?:,\s*|$)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}


@dataclass(frozen=True)
class _Matcher:
    label: str
    test: Callable[[str], object]
    wanted: bool


class Selector:
    """Raises ValueError, with the cause in the user's terms, for text that is no selector."""

    def __init__(self, text: str) -> None:
        found = _SELECTOR.fullmatch(text.strip())
        if found is None:
            raise ValueError(
                'a selector is a metric name with optional matchers, such as up{job="api"}; '
                "a PromQL expression goes in `query`"
            )
        self.metric = metric_name(found[1]) if found[1] else None
        self._matchers = _matchers((found[2] or "").strip())
        if self.metric is None and self.matches({}):
            raise ValueError("a selector needs a metric name, or a matcher that requires a label")

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.metric is not None and labels.get(NAME) != self.metric:
            return False
        return all(bool(m.test(labels.get(m.label, ""))) == m.wanted for m in self._matchers)


def _matchers(text: str) -> list[_Matcher]:
    matchers = []
    position = 0
    while position < len(text):
        found = _MATCHER.match(text, position)
        if found is None:
            raise ValueError(
                f"cannot read the matcher at {quoted(text[position:])}; "
                'write label="value", with =, !=, =~ or !~'
            )
        label, operator, value = label_name(found[1]), found[2], _unquote(found[3])
        if "~" in operator:
            test: Callable[[str], object] = _regex(value).fullmatch
        else:
            test = (metric_name(value) if label == NAME and value else value).__eq__
        matchers.append(_Matcher(label, test, wanted="!" not in operator))
        position = found.end()
    return matchers


def _unquote(string: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        if found[1] not in _ESCAPES:
            raise ValueError(f"unknown escape \\{found[1]}; write \\\\ for a backslash")
        return _ESCAPES[found[1]]

    inner = string[1:-1]
    return inner if string[0] == "`" else re.sub(r"\\(.)", unescape, inner, flags=re.DOTALL)


def _regex(pattern: str) -> re.Pattern[str]:
    if "[[" in pattern:  # Python would read [[:digit:]] as a set of letters.
        raise ValueError("classes like [[:digit:]] are not supported; write [0-9]")
    try:
        return re.compile(pattern, re.DOTALL | re.ASCII)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quoted(pattern)} is not a regular expression: {error}") from None
