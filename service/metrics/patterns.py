"""Regular expressions as Prometheus reads them: RE2's, which take linear time."""

import math
import re
from collections.abc import Callable
from functools import lru_cache

import re2

from adesn.service.base.errors import quoted
from adesn.service.metrics.labels import metric_name

BACKTRACKING_SECONDS = 0.01

# The parts of a pattern that can stand for punctuation, after those in which it is syntax.
_PIECE = re.compile(
    r"""(?P<syntax> \(\?[-a-zA-Z]*[:)] | \(\?P?<\w+> | \{[\d,]*\} )
      | \\Q (?P<quoted> .*? ) (?: \\E | \Z )
      | (?P<character>
            \[ \^?+ \]?+ (?: \[:\^?\w+:\] | \\. | [^\]] )*+ \]
          | \\ (?: [pPx]\{[^}]*\} | [pP]. | x.. | [0-7]{1,3} | . )
          | [^\w.*+?()|^$\x80-\U0010ffff] )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_PUNCTUATION = [each for each in map(chr, range(128)) if metric_name(f"a{each}") != f"a{each}"]
_PREFIXED = re.compile("_[0-9]")

Test = Callable[[str], object]


def linear(pattern: str) -> Test:
    """Tests a whole value. Raises ValueError for what is not RE2."""
    options = re2.Options()
    options.dot_nl, options.log_errors, options.never_capture = True, False, True
    try:
        test: Test = re2.compile(pattern, options).fullmatch
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:100]
        raise ValueError(f"{quoted(pattern)} is not a regular expression in RE2: {cause}") from None
    return test


def backtracking(pattern: str) -> Test | None:
    """For stored selectors with look-arounds and the like. What takes too long does not match."""
    import regex

    try:
        re.compile(pattern, re.ASCII)
        # This library unrolls counted repeats, so their product is bounded.
        if math.prod(int(count) or 1 for count in re.findall(r"\{(\d+)", pattern)) > 10_000:
            return None
        compiled = regex.compile(pattern, regex.DOTALL | regex.ASCII)
    except (re.error, regex.error, ValueError, OverflowError, RecursionError):
        return None

    def test(value: str) -> object:
        try:
            return compiled.fullmatch(value, timeout=BACKTRACKING_SECONDS)
        except TimeoutError:
            return None

    return test


def for_metric_names(pattern: str) -> str:
    """The pattern, with its punctuation also matching the `_` that it becomes in a name."""

    def widen(piece: re.Match[str]) -> str:
        if piece["quoted"] is not None:
            return for_metric_names(literal(piece["quoted"]))
        wanted = piece["character"] and _is_punctuation(piece[0])
        return f"(?:{piece[0]}|_)" if wanted else piece[0]

    return _PIECE.sub(widen, pattern)


def of_metric_name(test: Test) -> Test:
    """The test, also of a name without the `_` that was put before its first digit."""
    return lambda name: test(name) or (_PREFIXED.match(name) and test(name[1:]))


@lru_cache(maxsize=256)
def _is_punctuation(character: str) -> bool:
    """A negated set is left as it is, since `[^_]` must not come to match `_`."""
    return not character.startswith("[^") and any(map(linear(character), _PUNCTUATION))


def literal(value: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value)
