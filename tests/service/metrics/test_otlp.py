import json

import numpy as np
import pytest

from adesn.service.base.errors import Malformed
from adesn.service.metrics.protocols import otlp
from adesn.service.metrics.samples import STALE_BITS, Kind

AT = {"timeUnixNano": "1700000000000000000"}


def attributes(**values):
    return [{"key": key.replace("_", "."), "value": value} for key, value in values.items()]


def decode(metric, **resource):
    scopes = [{"metrics": [{"name": "http.load", **metric}]}]
    body = {"resource": {"attributes": attributes(**resource)}, "scopeMetrics": scopes}
    return otlp.decode(json.dumps({"resourceMetrics": [body]}).encode(), is_json=True)


def test_attributes_become_labels():
    own = attributes(code={"intValue": "200"}, tls={"boolValue": True})
    batch = decode(
        {"gauge": {"dataPoints": [{**AT, "asInt": "7", "attributes": own}]}},
        service_name={"stringValue": "shop"},
        process_command={"stringValue": "shop --password x"},
    )
    labels = {"job": "shop", "service_name": "shop", "code": "200", "tls": "true"}
    assert batch.describe(batch.keys[0]) == ({"__name__": "http_load", **labels}, Kind.GAUGE)
    assert (batch.times.tolist(), batch.values.tolist()) == ([1.7e9], [7])


@pytest.mark.parametrize(
    ("temporality", "monotonic", "kind"),
    [(2, True, Kind.COUNTER), (2, False, Kind.GAUGE), (1, True, Kind.DELTA)],
)
def test_sums(temporality, monotonic, kind):
    about = {"aggregationTemporality": temporality, "isMonotonic": monotonic}
    batch = decode({"sum": {**about, "dataPoints": [{**AT, "asDouble": 1}]}})
    assert batch.describe(batch.keys[0])[1] is kind


def test_a_histogram_gives_its_count_and_sum():
    batch = decode({"histogram": {"dataPoints": [{**AT, "count": "4", "sum": 2.5}]}})
    names = [batch.describe(key)[0]["__name__"] for key in batch.keys]
    assert dict(zip(names, batch.values, strict=True)) == {
        "http_load_count": 4,
        "http_load_sum": 2.5,
    }


def test_no_recorded_value_is_a_stale_marker():
    batch = decode({"gauge": {"dataPoints": [{**AT, "asDouble": 0, "flags": 1}]}})
    assert batch.values.view(np.uint64).tolist() == [STALE_BITS]


@pytest.mark.parametrize("body", [b"\xff", b"[1]", b"1", b"null", b'{"resourceMetrics": 3}'])
@pytest.mark.parametrize("is_json", [True, False])
def test_other_bodies_are_malformed(body, is_json):
    with pytest.raises(Malformed):
        otlp.decode(body, is_json)


def test_a_delta_covers_the_time_since_its_own_start():
    starts = ["1699999940000000000", "0", AT["timeUnixNano"]]
    points = [{**AT, "startTimeUnixNano": start, "asInt": "1"} for start in starts]
    batch = decode({"sum": {"aggregationTemporality": 1, "dataPoints": points}})
    np.testing.assert_array_equal(batch.spans, [60, np.nan, np.nan])
    assert decode({"sum": {"aggregationTemporality": 2, "dataPoints": points}}).spans is None
