import contextlib

import cramjam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adesn.service.base.errors import Malformed, TooLarge
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.samples import STALE, STALE_BITS, Discard, Kind
from tests.parts.messages import compressed, parsed, request

LIMIT = 2**20
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
labels = st.dictionaries(st.sampled_from(["job", "Zone", "le"]), st.text(min_size=1, max_size=200))
samples = st.lists(st.tuples(st.integers(-(2**40), 2**40), st.floats(allow_nan=False)), max_size=4)


@quick
@given(st.lists(st.tuples(labels, samples), max_size=5))
def test_it_reads_what_the_protobuf_library_writes(series):
    batch = remote_write.decode(compressed(request(series)), LIMIT)
    names = [batch.describe(batch.keys[owner])[0] for owner in batch.owners]
    found = list(zip(names, batch.times, batch.values, strict=True))
    assert found == [(own, at, value) for own, points in series for at, value in points]


@quick
@given(labels, st.floats(allow_nan=False), st.integers(0, 2**33))
def test_the_protobuf_library_reads_what_it_writes(own, value, at):
    body = remote_write.encode_request([remote_write.encode_labels(own)], [value], at)
    assert parsed(body) == request([(own, [(at, value)])])


def test_damaged_messages_are_read_or_refused():
    whole = request([({"__name__": "a", "b": "c" * 150}, [(1.7e9, 0.5)] * 2)] * 3)
    generator, refused = np.random.default_rng(0), 0
    for _ in range(3000):
        data = np.frombuffer(whole.SerializeToString(), np.uint8).copy()
        data[generator.integers(len(data), size=8)] = generator.integers(256, size=8)
        cut = data[: generator.integers(len(data) * 3)].tobytes()
        try:
            batch = remote_write.decode(bytes(cramjam.snappy.compress_raw(cut)), LIMIT)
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


def test_metadata_and_exemplars_are_skipped_and_histograms_counted():
    message = request([({"a": "b"}, [(1, 0.0)])])
    message.metadata.append(b"\x08\x01")
    message.timeseries[0].exemplars.append(b"\x18\x01")
    message.timeseries.add().histograms.append(b"\x08\x01")
    batch = remote_write.decode(compressed(message), LIMIT)
    assert batch.values.tolist() == [0.0]
    assert batch.discarded == {Discard.UNSUPPORTED_TYPE: 1}


def test_the_declared_size_is_checked_before_expanding():
    with pytest.raises(TooLarge):
        remote_write.decode(b"\xff\xff\xff\xff\x07", LIMIT)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a_total", Kind.COUNTER), ("a_count", Kind.LIKELY_COUNTER), ("a_bytes", Kind.GAUGE)],
)
def test_the_name_gives_the_kind(name, kind):
    assert remote_write.describe(remote_write.encode_labels({"__name__": name}))[1] is kind
