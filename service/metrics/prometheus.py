"""Questions to the operator's Prometheus. Its address comes from the settings and nowhere else."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import httpx
import numpy as np
import orjson
import yaml
from numpy.typing import NDArray
from pydantic import SecretStr

from adesn.service.base.settings import Settings
from adesn.service.metrics.labels import NAME, Labels, braced, normalise
from adesn.service.metrics.samples import Kind

# Prometheus refuses more than 11,000 points a series in one call.
POINTS_A_CALL = 10_000
TIMEOUT_SECONDS = 30

# A row of time and value for each point.
Points = NDArray[np.float64]


class RemoteError(Exception):
    """The message never holds the URL, which may hold a password."""


def client(token: SecretStr | None) -> httpx.Client:
    headers = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    return httpx.Client(headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=False)


@contextmanager
def explained(who: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        said = " ".join(error.response.text[:300].split())
        raise RemoteError(f"{who} answered {error.response.status_code}: {said}") from None
    except httpx.HTTPError as error:
        raise RemoteError(f"{who} cannot be reached ({type(error).__name__}).") from None


class Prometheus:
    def __init__(self, settings: Settings, http: httpx.Client) -> None:
        assert settings.prometheus_url is not None
        self._url = str(settings.prometheus_url.get_secret_value()).rstrip("/")
        self._replica_labels = settings.replica_labels
        self._http = http

    def evaluate(
        self, query: str, start: float, count: int, step: float, page: int = POINTS_A_CALL
    ) -> Iterator[tuple[Labels, Points]]:
        """Each series of a query at `count` times from `start`, in pieces of `page` times."""
        for first in range(0, count, page):
            last = min(first + page, count) - 1
            times = {"start": start + first * step, "end": start + last * step, "step": step}
            asked = {"query": query, **{name: f"{value:.3f}" for name, value in times.items()}}
            yield from self._get("query_range", asked, self._matrix)

    def rows(
        self, labels: Labels, kind: Kind, offset: float, first: int, end: int, step: float
    ) -> Points:
        """The index and value of a series' rows from `first` up to `end`, as if sent to us.

        Each is evaluated `offset` seconds into its step.
        """
        local = {name: value for name, value in labels.items() if self._external.get(name) != value}
        name = local.pop(NAME, "")
        query = _row_query(name + braced(local), kind, step) if name else None
        found = self.evaluate(query, first * step + offset, end - first, step) if query else ()
        pieces = [points for own, points in found if {**own, NAME: name} == {**local, NAME: name}]
        return as_rows(pieces, offset, step)

    @cached_property
    def _external(self) -> dict[str, str]:
        """Labels that Prometheus adds to what it sends, and does not store."""

        def read(data: Any) -> dict[str, str]:
            labels = yaml.safe_load(data["yaml"])["global"].get("external_labels") or {}
            return {name: str(value) for name, value in labels.items()}

        try:
            labels: dict[str, str] = self._get("status/config", {}, read)
        except RemoteError:
            return {}  # Thanos and VictoriaMetrics have no such page, and store every label.
        return labels

    def _matrix(self, data: Any) -> list[tuple[Labels, Points]]:
        found = []
        for series in data["result"]:
            kept = (
                pair for pair in series["metric"].items() if pair[0] not in self._replica_labels
            )
            points = [(float(at), float(value)) for at, value in series.get("values", ())]
            found.append((normalise(kept), np.array(points).reshape(-1, 2)))
        return found

    def _get(self, path: str, parameters: dict[str, str], read: Callable[[Any], Any]) -> Any:
        with explained("Prometheus"):
            reply = self._http.get(f"{self._url}/api/v1/{path}", params=parameters)
            reply.raise_for_status()
        try:
            return read(orjson.loads(reply.content)["data"])
        except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            raise RemoteError("`prometheus_url` does not answer as Prometheus does.") from None


def as_rows(pieces: list[Points], offset: float, step: float) -> Points:
    """Points as rows of index and value, in order, each index once and each value finite."""
    points = np.concatenate([np.empty((0, 2)), *pieces])
    points = points[np.isfinite(points).all(axis=1)]
    indexes, first = np.unique(np.rint((points[:, 0] - offset) / step), return_index=True)
    return np.column_stack([indexes, points[first, 1]])


def last_whole_step(step: float) -> int:
    """The latest step that Prometheus can be trusted to have finished scraping."""
    return math.floor((time.time() - min(5, 2 * step)) / step)


def _row_query(selector: str, kind: Kind, step: float) -> str:
    # Before Prometheus 3 a window includes both its ends, and would take a sample twice.
    window, longer = round(step * 1000) - 1, round(step * 3000)
    if kind is Kind.GAUGE:
        return f"avg_over_time({selector}[{window}ms])"
    # `rate` would dip wherever a window is part empty, and a step with one sample has no slope.
    rate = f"deriv({selector}[{window}ms]) or irate({selector}[{longer}ms])"
    return f"({rate}) unless resets({selector}[{longer}ms]) > 0"
