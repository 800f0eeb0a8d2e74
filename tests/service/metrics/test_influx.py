import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point

from adesn.service.base.errors import Malformed, TooLarge
from adesn.service.metrics.protocols import influx
from adesn.service.metrics.samples import Discard, Kind


def read(body, precision="s"):
    batch = influx.decode(body, precision)
    names = [batch.describe(batch.keys[owner])[0] for owner in batch.owners]
    return list(zip(names, batch.times.tolist(), batch.values.tolist(), strict=True))


def test_each_field_is_a_series():
    found = read(b'# note\r\n\r\ncpu,host=a value=1,idle=-2i,n=3u,up=true,s="x, y=1\n\\"" 17\r\n')
    assert [(own["__name__"], value) for own, _, value in found[:4]] == [
        ("cpu", 1),
        ("cpu_idle", -2),
        ("cpu_n", 3),
        ("cpu_up", 1),
    ]
    assert {(own["host"], at) for own, at, _ in found} == {("a", 17)}
    assert len(found) == 5
    assert math.isnan(found[4][2])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.text('ab ,="é/', min_size=1, max_size=8), st.floats(allow_nan=False, allow_infinity=False)
)
def test_it_reads_what_the_official_client_writes(tag, value):
    line = Point("disk io").tag("mount point", tag).field("used,now", value).time(1_700_000_000)
    expected = {"__name__": "disk_io_used_now", "mount_point": tag}
    assert read(line.to_line_protocol().encode()) == [(expected, 1_700_000_000, value)]


@pytest.mark.parametrize(
    ("precision", "an_hour"),
    [
        *((name, 3600 * 10**9) for name in ("ns", "n", "")),
        *((name, 3600 * 10**6) for name in ("us", "u")),
        ("ms", 3_600_000),
        ("s", 3600),
        ("m", 60),
        ("h", 1),
    ],
)
def test_precision(precision, an_hour):
    assert read(b"a b=1 %d" % (500_000 * an_hour), precision)[0][1] == 1_800_000_000


def test_a_line_without_a_time_is_from_now():
    before = time.time()
    assert before <= read(b"a b=1")[0][1] <= time.time()


def test_a_bad_line_loses_no_other():
    batch = influx.decode(b"a b=1 1\nno fields here\na,x b=1 2\na b=2 3", "s")
    assert batch.values.tolist() == [1, 2]
    assert batch.discarded == {Discard.MALFORMED: 2}


@pytest.mark.parametrize(
    ("body", "cause"), [(b'{"a": 1}', "not line protocol"), (b"a b=1 1700000000", "precision")]
)
def test_a_body_with_no_good_line_names_the_cause(body, cause):
    with pytest.raises(Malformed, match=cause):
        influx.decode(body, "ns")


def test_long_tags_cannot_be_multiplied_by_many_fields():
    with pytest.raises(TooLarge):
        influx.decode(b"a,b=" + b"c" * 2**20 + b" " + b"d=1," * 10_000 + b"d=1", "s")


@pytest.mark.parametrize(
    ("key", "kind"),
    [
        (b"mem\ntotal", Kind.UNTYPED),
        (b"requests_total\nvalue", Kind.LIKELY_COUNTER),
        (b"wait\ncount", Kind.POSSIBLE_COUNTER),
        (b"packets\ncounter", Kind.COUNTER),
        (b"hosts_total\ngauge", Kind.GAUGE),
    ],
)
def test_only_telegrafs_typed_fields_are_more_than_a_guess(key, kind):
    assert influx.describe(key)[1] is kind


def test_names_outside_ascii_stay_apart():
    found = read("room,楼=1,层=2 温度=21,湿度=60 17".encode())
    assert [own for own, _, _ in found] == [
        {"__name__": name, "楼": "1", "层": "2"} for name in ("room_温度", "room_湿度")
    ]
