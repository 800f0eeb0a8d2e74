"""Series selectors in PromQL's syntax, such as `node_load1{instance=~"web-.*"}`."""

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import promql_parser
from promql_parser import MatchOp

from adesn.service.base.errors import quoted
from adesn.service.metrics import patterns
from adesn.service.metrics.labels import NAME, label_name, metric_name, string

_WORD = re.compile(
    r"""(?P<string> "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' | `[^`]*+` )
      | (?P<name> (?: [\w:.] | [^\x00-\x7f\s] )++ )
      | \#[^\n]* | \s""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    rb"""\\(?: (?P<byte> [abfnrtv\\'"] | [0-3][0-7]{2} | x[0-9a-fA-F]{2} )
             | (?P<rune> u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8} ) | . )""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = (
    (MatchOp.Equal, "="),
    (MatchOp.NotEqual, "!="),
    (MatchOp.Re, "=~"),
    (MatchOp.NotRe, "!~"),
)


class Matcher:
    """One test of one label, whose name is already spelled as `labels.normalise` spells it."""

    def __init__(self, label: str, operator: str, value: str) -> None:
        self.label, self.operator, self.value = label, operator, value
        # Why Prometheus would refuse it, if it would.
        self.objection: str | None = None
        self._wanted = "!" not in operator
        self._test: patterns.Test
        if "~" not in operator:
            self.value = metric_name(value) if label == NAME and value else value
            self._test = self.value.__eq__
            return
        try:
            self._test = patterns.linear(value)
        except ValueError as error:
            if (test := patterns.backtracking(value)) is None:
                raise
            self._test, self.objection = test, str(error)
        else:
            if label == NAME:
                self.value = patterns.for_metric_names(value)
                self._test = patterns.of_metric_name(patterns.linear(self.value))

    def accepts(self, value: str) -> bool:
        return bool(self._test(value)) == self._wanted

    def or_absent(self) -> "Matcher":
        """One that accepts at least what this does, and a series without the label."""
        if self.accepts(""):
            return self
        if not self._wanted:
            return Matcher(self.label, "=~", ".*")
        pattern = self.value if self.operator == "=~" else patterns.literal(self.value)
        return Matcher(self.label, "=~", f"|{pattern}")

    def __str__(self) -> str:
        return f"{self.label}{self.operator}{string(self.value)}"


class Selector:
    """Raises ValueError, with the cause in the user's terms, for text that is no selector."""

    def __init__(self, text: str) -> None:
        self.matchers = [Matcher(*parts) for parts in _parse(text)]
        names = (each.value for each in self.matchers if (each.label, each.operator) == (NAME, "="))
        self.metric = next(names, None) or None
        # Set for a pattern that is not RE2. A stored selector may have one; a new one should not.
        self.objection = next((each.objection for each in self.matchers if each.objection), None)
        if self.matches({}):
            raise ValueError("a selector needs a metric name, or a matcher that requires a label")

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.metric is not None and labels.get(NAME) != self.metric:
            return False
        return all(each.accepts(labels.get(each.label, "")) for each in self.matchers)


def _parse(text: str) -> Iterator[tuple[str, str, str]]:
    """Each matcher's label, operator and value.

    The parser gets a stand-in for each name and string. It would refuse dotted names and raw
    strings, and would judge patterns by Rust's rules rather than RE2's.
    """
    words: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        if found.lastgroup is None:
            return " "
        word = f"w{len(words)}"
        words[word] = found["name"] or _unquote(found["string"])
        return word if found["name"] else f'"{word}"'

    outline = _WORD.sub(stand_in, text).strip() or "{}"
    parsed = None
    # Without operators and parentheses nothing can nest, and exhaust the parser's stack.
    if re.fullmatch(r'\w* *(\{[\w" ,=!~]*\})?', outline):
        # It would also judge by the stand-ins whether any label is required, so one always is.
        with suppress(ValueError):
            parsed = promql_parser.parse(outline.replace("{", '{always="there",'))
    if not isinstance(parsed, promql_parser.VectorSelector):
        raise ValueError(
            f"cannot read {quoted(text)}. A selector is a metric name with optional matchers, "
            'such as up{job="api"}, with =, !=, =~ or !~; a PromQL expression goes in `query`'
        )
    if parsed.name:
        yield NAME, "=", words[parsed.name]
    for each in parsed.matchers.matchers[1:]:
        operator = next(sign for known, sign in _OPERATORS if each.op == known)
        yield label_name(words.get(each.name, each.name)), operator, words[each.value]


def _unquote(text: str) -> str:
    """Go's string literals, in which `\\x` and octal escapes are bytes of UTF-8."""

    def unescape(found: re.Match[bytes]) -> bytes:
        if found.lastgroup is None:
            shown = found[0].decode(errors="replace")
            raise ValueError(f"unknown escape {shown}; write \\\\ for a backslash")
        return codecs.decode(found[0], "unicode_escape").encode(
            "latin-1" if found["byte"] else "utf-8"
        )

    try:
        inner = text[1:-1].encode()
        return (inner if text[0] == "`" else _ESCAPE.sub(unescape, inner)).decode()
    except UnicodeError:
        raise ValueError(f"{quoted(text)} is not valid UTF-8") from None
