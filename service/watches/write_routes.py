"""Samples in. Senders retry a 5xx for ever, so overload gets one and bad data never does."""

from urllib.parse import parse_qsl

from fastapi import Request, Response

from adesn.service.base.errors import Malformed, ServiceError, Unsupported
from adesn.service.base.limits import Limits
from adesn.service.metrics.protocols import influx, remote_write
from adesn.service.watches.monitor import Monitor
from adesn.service.web.bodies import read_body, read_raw
from adesn.service.web.replies import problem_response
from adesn.service.web.routing import Wired, feature_router, file_body

router = feature_router("samples")

PROTOBUF, JSON = "application/x-protobuf", "application/json"
FORM = "application/x-www-form-urlencoded"
MOST_STATEMENT_BYTES = 4096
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
    openapi_extra=file_body("A request of either version, in snappy or zstd.", PROTOBUF),
)
async def write_prometheus(
    request: Request, monitor: Wired[Monitor], limits: Wired[Limits]
) -> Response:
    """Prometheus remote write 1.0 or 2.0, as `Content-Type` says."""
    headers, limit = request.headers, limits.body_bytes
    version = remote_write.version_of(
        headers.get("content-type", ""), headers.get("content-encoding", "")
    )
    body = await read_raw(request.receive, dict(headers.raw), limit)
    receipt = remote_write.Receipt()
    discarded = await monitor.write(
        lambda: remote_write.decode(body, limit, version, receipt), len(body)
    )
    if version == 1:
        return Response(status_code=204)
    refusal = receipt.deduct(discarded)
    reply = problem_response(refusal) if refusal else Response(status_code=204)
    reply.headers.update(receipt.headers())
    return reply


@router.post(
    "/api/v2/write", status_code=204, openapi_extra=file_body("Line protocol.", "text/plain")
)
async def write_influx(
    request: Request,
    monitor: Wired[Monitor],
    limits: Wired[Limits],
    precision: influx.Precision = "ns",
) -> None:
    """InfluxDB line protocol. `org` and `bucket` may be given, and are ignored."""
    await _write_lines(request, monitor, limits, precision)


@router.post("/write", status_code=204, openapi_extra=file_body("Line protocol.", "text/plain"))
async def write_influx_1(
    request: Request,
    monitor: Wired[Monitor],
    limits: Wired[Limits],
    precision: influx.PrecisionV1 = "ns",
) -> None:
    """Line protocol, as InfluxDB 1 takes it. `db` and `rp` may be given, and are ignored."""
    await _write_lines(request, monitor, limits, precision)


async def _write_lines(
    request: Request,
    monitor: Monitor,
    limits: Limits,
    precision: influx.Precision | influx.PrecisionV1,
) -> None:
    body = await read_body(request.receive, dict(request.headers.raw), limits.body_bytes)
    await monitor.write(lambda: influx.decode(body, precision), len(body))


@router.head("/ping", status_code=204, include_in_schema=False)
@router.get("/ping", status_code=204)
async def ping_influx(response: Response) -> None:
    """Tells InfluxDB's clients that the server is there."""
    response.headers["x-influxdb-version"] = "1.8-adesn"


@router.post("/query", openapi_extra=file_body("The statement, as the field `q`.", FORM))
async def query_influx(request: Request, q: str = "") -> dict[str, list[dict[str, int]]]:
    """Agrees to the `CREATE DATABASE` with which Telegraf starts. There is nothing to create."""
    body = await read_body(request.receive, dict(request.headers.raw), MOST_STATEMENT_BYTES)
    statement = q or dict(parse_qsl(body.decode(errors="replace"))).get("q", "")
    if statement.upper().split()[:2] != ["CREATE", "DATABASE"]:
        raise Malformed("Of InfluxQL, only CREATE DATABASE is answered. /v1/watches has the data.")
    return {"results": [{"statement_id": 0}]}


@router.post(
    "/otlp/v1/metrics",
    response_class=Response,
    responses=_OTLP_REPLIES,
    openapi_extra=file_body("An ExportMetricsServiceRequest.", PROTOBUF, JSON),
)
async def write_otlp(request: Request, monitor: Wired[Monitor], limits: Wired[Limits]) -> Response:
    """OpenTelemetry metrics over HTTP. A sender's endpoint is `/otlp`."""
    from adesn.service.metrics.protocols import otlp  # Its messages are slow to import.

    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (PROTOBUF, JSON):
        raise Unsupported(f"Content-Type must be {PROTOBUF} or {JSON}.")
    is_json, headers = kind == JSON, dict(request.headers.raw)
    try:
        body = await read_body(request.receive, headers, limits.body_bytes)
        discarded = await monitor.write(lambda: otlp.decode(body, is_json), len(body))
    except ServiceError as error:
        if error.status not in _OTLP_REPLIES:
            raise
        return Response(otlp.failure(error.detail, is_json), error.status, media_type=kind)
    return Response(otlp.success(discarded, is_json), media_type=kind)
