import contextlib

import cramjam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adesn.service.base.errors import Malformed, TooLarge
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.protocols.remote_write import MetricType
from adesn.service.metrics.samples import STALE, STALE_BITS, Kind
from tests.parts.messages import compressed, parsed, request, request_2

LIMIT = 2**20
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
labels = st.dictionaries(st.sampled_from(["job", "Zone", "le"]), st.text(min_size=1, max_size=200))
samples = st.lists(st.tuples(st.integers(-(2**40), 2**40), st.floats(allow_nan=False)), max_size=4)
both = pytest.mark.parametrize(("version", "make"), [(1, request), (2, request_2)])


def read(message, version):
    """Each sample's labels, kind, time and value."""
    batch = remote_write.decode(compressed(message), LIMIT, version)
    assert set(batch.owners) == set(range(len(batch.keys)))
    found = zip(batch.owners, batch.times, batch.values, strict=True)
    return [(*batch.describe(batch.keys[owner]), at, value) for owner, at, value in found]


@both
@quick
@given(st.lists(st.tuples(labels, samples), max_size=5))
def test_it_reads_what_the_protobuf_library_writes(version, make, series):
    expected = [(own, Kind.UNTYPED, *point) for own, points in series for point in points]
    assert read(make(series), version) == expected


@quick
@given(labels, st.floats(allow_nan=False), st.integers(0, 2**33))
def test_the_protobuf_library_reads_what_it_writes(own, value, at):
    body = remote_write.encode_request([remote_write.encode_labels(own)], [value], at)
    assert parsed(body) == request([(own, [(at, value)])])


@both
def test_damaged_messages_are_read_or_refused(version, make):
    whole = make([({"__name__": "a", "b": "c" * 150}, [(1.7e9, 0.5)] * 2)] * 3)
    whole.timeseries[1].histograms.add(count_int=3, sum=1.5, timestamp=1)
    generator, refused = np.random.default_rng(0), 0
    for _ in range(3000):
        data = np.frombuffer(whole.SerializeToString(), np.uint8).copy()
        data[generator.integers(len(data), size=4)] = generator.integers(256, size=4)
        cut = data[: generator.integers(len(data) * 3)].tobytes()
        try:
            batch = remote_write.decode(bytes(cramjam.snappy.compress_raw(cut)), LIMIT, version)
        except Malformed:
            refused += 1
            continue
        assert all(0 <= owner < len(batch.keys) for owner in batch.owners)
        for key in batch.keys:
            with contextlib.suppress(ValueError):
                batch.describe(key)
    assert 0 < refused < 3000


def test_a_stale_marker_keeps_its_bits():
    batch = remote_write.decode(compressed(request([({"a": "b"}, [(1, STALE)])])), LIMIT)
    assert batch.values.view(np.uint64).tolist() == [STALE_BITS]


@both
def test_exemplars_are_skipped(version, make):
    message = make([({"a": "b"}, [(1, 0.0)]), ({"a": "c"}, [])])
    for series in message.timeseries:
        series.exemplars.append(b"\x18\x01")
    assert read(message, version) == [({"a": "b"}, Kind.UNTYPED, 1, 0)]


@both
def test_a_native_histogram_gives_its_count_and_sum(version, make):
    message = make([({"__name__": name}, []) for name in ("wait", "queue")])
    wait, queue = (series.histograms for series in message.timeseries)
    wait.add(count_int=7, sum=2.5, timestamp=1000, positive_deltas=[3, 1])
    wait.add(count_float=8.5, sum=3, timestamp=2000)
    queue.add(count_int=0, reset_hint=3, timestamp=1000)
    assert sorted((own["__name__"], *rest) for own, *rest in read(message, version)) == [
        ("queue_count", Kind.GAUGE, 1, 0),
        ("queue_sum", Kind.GAUGE, 1, 0),
        ("wait_count", Kind.COUNTER, 1, 7),
        ("wait_count", Kind.COUNTER, 2, 8.5),
        ("wait_sum", Kind.COUNTER, 1, 2.5),
        ("wait_sum", Kind.COUNTER, 2, 3),
    ]


@both
def test_a_stale_histogram_ends_both_its_series(version, make):
    message = make([({"__name__": "wait"}, [])])
    message.timeseries[0].histograms.add(sum=STALE, timestamp=1000)
    batch = remote_write.decode(compressed(message), LIMIT, version)
    assert batch.values.view(np.uint64).tolist() == [STALE_BITS] * 2


def test_a_key_does_not_depend_on_its_requests_symbols():
    ours, other = ({"__name__": "a", "b": "c"}, [(1, 1)]), ({"x": "y"}, [(1, 1)])
    alone, second = (
        remote_write.decode(compressed(request_2(series)), LIMIT, 2).keys
        for series in ([ours], [other, ours])
    )
    assert alone == second[1:]


@pytest.mark.parametrize(("refs", "cause"), [([1], "no value"), ([1, 9], "no symbol")])
def test_labels_must_be_pairs_of_symbols(refs, cause):
    message = request_2([({"a": "b"}, [(1, 1)])])
    message.timeseries[0].labels_refs[:] = refs
    with pytest.raises(Malformed, match=cause):
        read(message, 2)


def test_a_long_symbol_cannot_be_multiplied():
    with pytest.raises(TooLarge):
        read(request_2([({"a": "b" * 500_000}, [(1, 1)])] * 1000), 2)


@pytest.mark.parametrize(
    ("metric_type", "own", "kind"),
    [
        (MetricType.GAUGE, {"__name__": "hosts_count"}, Kind.GAUGE),
        (MetricType.COUNTER, {"__name__": "packets"}, Kind.COUNTER),
        (MetricType.COUNTER, {"__name__": "packets_created"}, Kind.GAUGE),
        (MetricType.HISTOGRAM, {"__name__": "wait_sum"}, Kind.COUNTER),
        (MetricType.SUMMARY, {"__name__": "row_count", "quantile": "0.5"}, Kind.GAUGE),
        (MetricType.SUMMARY, {"__name__": "row_count_count"}, Kind.COUNTER),
        (MetricType.GAUGE_HISTOGRAM, {"__name__": "queue_bucket"}, Kind.GAUGE),
        (99, {"__name__": "hosts_count"}, Kind.POSSIBLE_COUNTER),
    ],
)
def test_a_series_of_2_0_brings_its_type(metric_type, own, kind):
    assert read(request_2([(own, [(1, 1)])], metric_type), 2) == [(own, kind, 1, 1)]


def test_metadata_of_1_0_names_each_series_of_a_family():
    message = request([])
    for name, metric_type in [
        ("hosts.count", MetricType.GAUGE),
        ("sent_total", MetricType.COUNTER),
        ("packets", MetricType.COUNTER),
        ("heap", MetricType.GAUGE),
        ("heap", MetricType.COUNTER),
        ("wait", MetricType.HISTOGRAM),
        ("unknown_total", 0),
    ]:
        message.metadata.add(type=metric_type, metric_family_name=name)
    counters = "sent_total packets_total heap_total wait_count wait_sum wait_bucket"
    assert remote_write.decode(compressed(message), LIMIT).kinds == {
        **dict.fromkeys(counters.split(), Kind.COUNTER),
        **dict.fromkeys(["hosts_count", "heap"], Kind.GAUGE),
        "packets": Kind.LIKELY_COUNTER,
    }


def test_zstd_expands_as_far_as_the_limit_and_no_further():
    message = request([({"a": "b" * 1000}, [(1, 2.0)])]).SerializeToString()
    body = bytes(cramjam.zstd.compress(message))
    assert remote_write.decode(body, len(message)).values.tolist() == [2]
    with pytest.raises(TooLarge):
        remote_write.decode(body, len(message) - 1)
    with pytest.raises(Malformed):
        remote_write.decode(body[:-3], LIMIT)


def test_the_declared_size_is_checked_before_expanding():
    with pytest.raises(TooLarge):
        remote_write.decode(b"\xff\xff\xff\xff\x07", LIMIT)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a_total", Kind.LIKELY_COUNTER), ("a_count", Kind.POSSIBLE_COUNTER), ("a", Kind.UNTYPED)],
)
def test_the_name_gives_a_guess(name, kind):
    assert remote_write.describe(remote_write.encode_labels({"__name__": name}))[1] is kind
