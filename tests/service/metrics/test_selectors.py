import pytest

from adesn.service.metrics.labels import braced, normalise
from adesn.service.metrics.selectors import Selector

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
        ("a{job=api}", "cannot read the matcher"),
        ('a{job=~"("}', "not a regular expression"),
        ('a{job=~"\\d"}', "unknown escape"),
        ('a{job=~"[[:digit:]]"}', "not supported"),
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
