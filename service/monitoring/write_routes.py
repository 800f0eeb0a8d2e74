"""Samples in. Senders retry a 5xx for ever, so overload gets one and bad data never does."""

import asyncio
from collections import Counter
from collections.abc import Callable

from fastapi import Request, Response

from adesn.service.errors import ServiceError, Unsupported
from adesn.service.monitoring.protocols import influx, remote_write
from adesn.service.monitoring.samples import Batch, Discard
from adesn.service.services import Services
from adesn.service.web.bodies import read_body, read_raw
from adesn.service.web.routing import Wired, feature_router, file_body

router = feature_router("samples")

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_OTLP_REPLIES: dict[int | str, dict[str, object]] = {
    status: {"description": description, "content": {PROTOBUF: {}, JSON: {}}}
    for status, description in (
        (200, "An ExportMetricsServiceResponse, in the request's type."),
        (400, "A google.rpc.Status, in the request's type."),
        (413, "A google.rpc.Status, in the request's type."),
    )
}


@router.post(
    "/api/v1/write",
    status_code=204,
    openapi_extra=file_body("A WriteRequest, compressed with snappy.", PROTOBUF),
)
async def write_prometheus(request: Request, services: Wired) -> None:
    """Prometheus remote write 1.0."""
    headers, limit = request.headers, services.limits.body_bytes
    remote_write.check_headers(headers.get("content-type", ""), headers.get("content-encoding", ""))
    body = await read_raw(request.receive, dict(headers.raw), limit)
    await _store(services, lambda: remote_write.decode(body, limit), body)


@router.post(
    "/api/v2/write", status_code=204, openapi_extra=file_body("Line protocol.", "text/plain")
)
async def write_influx(
    request: Request, services: Wired, precision: influx.Precision = "ns"
) -> None:
    """InfluxDB line protocol. `org` and `bucket` may be given, and are ignored."""
    body = await read_body(request.receive, dict(request.headers.raw), services.limits.body_bytes)
    await _store(services, lambda: influx.decode(body, precision), body)


@router.post(
    "/otlp/v1/metrics",
    response_class=Response,
    responses=_OTLP_REPLIES,
    openapi_extra=file_body("An ExportMetricsServiceRequest.", PROTOBUF, JSON),
)
async def write_otlp(request: Request, services: Wired) -> Response:
    """OpenTelemetry metrics over HTTP. A sender's endpoint is `/otlp`."""
    from adesn.service.monitoring.protocols import otlp  # Its messages are slow to import.

    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (PROTOBUF, JSON):
        raise Unsupported(f"Content-Type must be {PROTOBUF} or {JSON}.")
    is_json, headers = kind == JSON, dict(request.headers.raw)
    try:
        body = await read_body(request.receive, headers, services.limits.body_bytes)
        discarded = await _store(services, lambda: otlp.decode(body, is_json), body)
    except ServiceError as error:
        if error.status not in _OTLP_REPLIES:
            raise
        return Response(otlp.failure(error.detail, is_json), error.status, media_type=kind)
    return Response(otlp.success(discarded, is_json), media_type=kind)


async def _store(services: Services, decode: Callable[[], Batch], body: bytes) -> Counter[Discard]:
    return await asyncio.wrap_future(services.monitor.write(decode, len(body)))
