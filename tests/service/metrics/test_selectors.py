import string
import time

import pytest

from adesn.service.metrics.labels import ascii_name, braced, metric_name, normalise
from adesn.service.metrics.patterns import literal
from adesn.service.metrics.selectors import Matcher, Selector

SERIES = {"__name__": "http_load", "job": "api", "path": 'a"b\\c,}\n'}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("http_load", True),
        ("http.load", True),
        ("http", False),
        (' http_load { job = "api", } ', True),
        ("http_load{job!='api'}", False),
        ('{job=~"a.i|db"}', True),
        ('{job=~"ap"}', False),
        ("{job=~`\\w+`}", True),
        ('{__name__=~"http_.*", job!~"db.*"}', True),
        ('http_load{zone=""}', True),
        ('http_load{zone!=""}', False),
        (braced(SERIES), True),
        ('{"http.load"}', True),
        ('{"http.load", "job"="db"}', False),
        ('http_load{__name__="http.load"} # and "more"', True),
        ('{job=~"[^[:digit:]]+"}', True),
        (r"{job=~`\pL+`}", True),
        (r"{job=~`\Qa.i\E`}", False),
        (r'{job="\x61\160\u0069"}', True),
        (r'{__name__=~"http\\.lo.*"}', True),
        (r"{__name__=~`\Qhttp.load`}", True),
        ('{__name__=~"(?i-s:HTTP)[.]l[a-z]{1,3}"}', True),
        ('{__name__=~"http-load"}', True),
        ('{__name__=~"[^_]+"}', False),
        (r"{job='api', __name__!~`http\..*`}", False),
    ],
)
def test_matching(text, matches):
    assert Selector(text).matches(SERIES) is matches


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate(a[5m])", "`query`"),
        ("", "needs a metric name"),
        ('{job=~".*"}', "needs a metric name"),
        ("a{job=api}", "cannot read"),
        ("a offset 5m", "cannot read"),
        ('a{b="c" or d="e"}', "cannot read"),
        ('a{b="c}', "cannot read"),
        ("a{,}", "cannot read"),
        ("(" * 4000, "cannot read"),
        ('{job!="api"}', "needs a metric name"),
        ('a{job=~"("}', "not a regular expression"),
        ('a{job=~"\\d"}', "unknown escape"),
        (r'a{job="\xff"}', "UTF-8"),
        ('a{job=~"((a{999}){999}){999}"}', "not a regular expression"),
    ],
)
def test_a_bad_selector_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Selector(text)


def test_names_that_become_one_keep_both_values():
    assert normalise([("a.b", "1"), ("a_b", "2"), ("9", "x"), ("c", "")]) == {
        "_9": "x",
        "a_b": "1;2",
    }


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ('queue.depth{a.b="x"}', {"__name__": "queue.depth", "a.b": "x"}),
        ('5xx{0=""}', {"__name__": "5xx"}),
        ("inf", {"__name__": "inf"}),
        ('offset{by="a\nb"}', {"__name__": "offset", "by": "a\nb"}),
        ('温度{楼="1"}', {"__name__": "温度", "楼": "1"}),
    ],
)
def test_names_need_not_be_promqls(text, sent):
    assert Selector(text).matches(normalise(sent.items()))


@pytest.mark.parametrize(
    ("pattern", "sent"),
    [
        ("5xx.*", "5xx.rate"),
        (r"(4|5)xx\.rate", "5xx.rate"),
        ("_5xx_rate", "5xx.rate"),
        *((f"a{each}b", "a.b") for each in (r"\x2e", r"\x{2e}", r"\056", r"\W", r"\pP", r"\p{P}")),
        (r"(?P<n>a)\s{2}(?<m>b)", "a  b"),
        ("a[%#]+b", "a%#b"),
        *((f"a{literal(each)}b", f"a{each}b") for each in string.punctuation),
    ],
)
def test_a_pattern_matches_a_name_as_it_was_sent(pattern, sent):
    name = metric_name(sent)
    assert Matcher("__name__", "=~", pattern).accepts(name)
    assert not Matcher("__name__", "!~", pattern).accepts(name)
    assert not Matcher("__name__", "=~", pattern).accepts(f"_{name}")


def test_a_stored_pattern_that_is_not_re2_still_works():
    selector = Selector('m{pod=~"(?!canary).*"}')
    assert "RE2" in selector.objection
    assert selector.matches({"__name__": "m", "pod": "web"})
    assert not selector.matches({"__name__": "m", "pod": "canary-1"})


@pytest.mark.parametrize(
    "pattern", ["([a-z0-9]+-?)+-canary", "(?!x)([a-z0-9]|[a-z0-9-]{1,2})+[XY]"]
)
def test_no_pattern_can_freeze_the_server(pattern):
    selector, began = Selector(f'm{{pod=~"{pattern}"}}'), time.process_time()
    assert not selector.matches({"__name__": "m", "pod": "checkout-service-7d9f8b6c5d-x2x4z" * 3})
    assert time.process_time() - began < 1


def test_a_label_outside_ascii_is_published_in_prometheus_own_escaping():
    assert [ascii_name(name) for name in ("a_b", "a_é")] == ["a_b", "U__a___e9_"]
