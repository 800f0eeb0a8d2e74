"""OTLP metrics over HTTP, in protobuf or JSON."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_DELTA, Metric

from adesn.service.base.errors import Malformed, quoted
from adesn.service.metrics.labels import NAME, Labels, normalise
from adesn.service.metrics.samples import STALE, Batch, BatchBuilder, Discard, Kind

_NO_RECORDED_VALUE = 1
# These say how a program was built or started. They identify nothing, and may hold secrets.
_NOT_IDENTITY = ("telemetry.", "process.command", "process.runtime.", "process.executable.")
# A sender logs a warning for what is rejected, and these are no fault of its own.
_EXPECTED = (Discard.UNWATCHED, Discard.OWN_OUTPUT, Discard.STALE_MARKER, Discard.DUPLICATE)


def decode(body: bytes, is_json: bool) -> Batch:
    builder = BatchBuilder(describe)
    for resource in _parse(body, is_json).resource_metrics:
        shared = _resource_labels(resource.resource.attributes)
        for scope in resource.scope_metrics:
            for metric in scope.metrics:
                for name, kind, point, value in _points(metric):
                    labels = {**shared, **_attributes(point.attributes), NAME: name}
                    stale = point.flags & _NO_RECORDED_VALUE
                    time = point.time_unix_nano / 1e9 or float("nan")
                    span = _span(point) if kind is Kind.DELTA else float("nan")
                    builder.add(orjson.dumps([labels, kind]), time, STALE if stale else value, span)
    return builder.build()


def describe(key: bytes) -> tuple[Labels, Kind]:
    labels, kind = orjson.loads(key)
    return normalise(labels.items()), Kind(kind)


def success(discarded: Mapping[Discard, int], is_json: bool) -> bytes:
    reply = ExportMetricsServiceResponse()
    rejected = {why: count for why, count in discarded.items() if count and why not in _EXPECTED}
    if rejected:
        reply.partial_success.rejected_data_points = sum(rejected.values())
        reasons = (f"{count} {why.name.lower()}" for why, count in rejected.items())
        reply.partial_success.error_message = f"Discarded: {', '.join(reasons)}."
    return _serialise(reply, is_json)


def failure(detail: str, is_json: bool) -> bytes:
    return _serialise(Status(message=detail), is_json)


def _serialise(message: Message, is_json: bool) -> bytes:
    return json_format.MessageToJson(message).encode() if is_json else message.SerializeToString()


def _parse(body: bytes, is_json: bool) -> ExportMetricsServiceRequest:
    request = ExportMetricsServiceRequest()
    try:
        if is_json:
            json_format.Parse(body, request, ignore_unknown_fields=True)
        else:
            request.ParseFromString(body)
    except (DecodeError, json_format.ParseError, ValueError) as error:
        raise Malformed(f"The body is not an OTLP metrics request: {quoted(error)}.") from None
    return request


def _points(metric: Metric) -> Iterator[tuple[str, Kind, Any, float]]:
    """Each number of a metric. A histogram or a summary gives its count and its sum."""
    shape = metric.WhichOneof("data")
    if shape is None:
        return
    data = getattr(metric, shape)
    if getattr(data, "aggregation_temporality", None) == AGGREGATION_TEMPORALITY_DELTA:
        kind = Kind.DELTA
    else:
        rises = shape != "gauge" and getattr(data, "is_monotonic", True)
        kind = Kind.COUNTER if rises else Kind.GAUGE
    for point in data.data_points:
        if shape in ("gauge", "sum"):
            number = point.WhichOneof("value")
            yield metric.name, kind, point, getattr(point, number) if number else float("nan")
        else:
            yield f"{metric.name}_count", kind, point, point.count
            if shape == "summary" or point.HasField("sum"):
                yield f"{metric.name}_sum", kind, point, point.sum


def _span(point: Any) -> float:
    """The seconds that a delta covers. A start of 0, or at the point's own time, is unknown."""
    start, end = point.start_time_unix_nano, point.time_unix_nano
    return (end - start) / 1e9 if 0 < start < end else float("nan")


def _resource_labels(attributes: Iterable[KeyValue]) -> Labels:
    labels = _attributes(pair for pair in attributes if not pair.key.startswith(_NOT_IDENTITY))
    job = "/".join(filter(None, map(labels.get, ("service.namespace", "service.name"))))
    return {"job": job, "instance": labels.get("service.instance.id", ""), **labels}


def _attributes(attributes: Iterable[KeyValue]) -> Labels:
    return {pair.key: _text(pair.value) for pair in attributes}


def _text(value: AnyValue) -> str:
    match value.WhichOneof("value"):
        case None:
            return ""
        case "string_value":
            return value.string_value
        case "bytes_value":
            return value.bytes_value.hex()
        case "array_value":
            return orjson.dumps([_text(item) for item in value.array_value.values]).decode()
        case "kvlist_value":
            return orjson.dumps(_attributes(value.kvlist_value.values)).decode()
        case number:
            return str(getattr(value, number)).lower()
