"""Questions to the operator's Prometheus. Its address comes from the settings and nowhere else."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import httpx
import numpy as np
import orjson
import yaml
from numpy.typing import NDArray
from pydantic import SecretStr

from adesn.service.base.settings import Settings
from adesn.service.metrics.labels import NAME, Labels, normalise
from adesn.service.metrics.selectors import Matcher, Selector

# Prometheus refuses more than 11,000 points a series in one call.
POINTS_A_CALL = 10_000
TIMEOUT_SECONDS = 30

_DAY = 86_400
# Raw samples come in pages of time, newest first, each sized by how full the one before was.
SAMPLES_A_PAGE, MOST_SAMPLES = 500_000, 10_000_000
FIRST_PAGE_OF_ONE, FIRST_PAGE_OF_MANY, LONGEST_PAGE = 4 * _DAY, 600, 30 * _DAY
# Nothing is looked for beyond a gap of this many seconds.
LONGEST_GAP = 90 * _DAY

# Thanos and VictoriaMetrics then fail rather than answer from some of their stores.
_WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
_PLAIN_HEADERS = ("accept", "connection", "content-encoding", "content-length", "content-type")

# A row of time and value for each point.
Points = NDArray[np.float64]
Answer = TypeVar("Answer")


class RemoteError(Exception):
    """The message never holds the URL, which may hold a password."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        # None if there was no reply.
        self.status = status


def client() -> httpx.Client:
    """A client that follows no redirect, since that could take a secret elsewhere."""
    return httpx.Client(timeout=TIMEOUT_SECONDS, follow_redirects=False)


def headers(token: SecretStr | None, configured: Mapping[str, SecretStr]) -> dict[str, str]:
    bearer = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    return bearer | {name.lower(): value.get_secret_value() for name, value in configured.items()}


@contextmanager
def explained(who: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        status, said = error.response.status_code, error.response.text
        # A gateway may quote the credentials that it refuses.
        for name, value in error.request.headers.items():
            if name not in _PLAIN_HEADERS and len(secret := value.split(" ")[-1]) >= 6:
                said = said.replace(secret, "***")
        said = " ".join(said[:300].split())
        raise RemoteError(f"{who} answered {status}: {said}", status) from None
    except httpx.HTTPError as error:
        raise RemoteError(f"{who} cannot be reached ({type(error).__name__}).") from None


class Prometheus:
    """Every method raises RemoteError rather than give part of an answer."""

    def __init__(self, settings: Settings, http: httpx.Client) -> None:
        if (url := settings.prometheus_url) is None:
            raise RemoteError("`prometheus_url` is not set.")
        self._url = str(url.get_secret_value()).rstrip("/")
        self._headers = headers(settings.prometheus_token, settings.prometheus_headers)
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
            # To use its cache, VictoriaMetrics would move the times.
            yield from self._get("query_range", asked | {"nocache": "1"}, self._matrix)

    def samples(self, labels: Labels, start: float, end: float) -> Points:
        """The raw samples, from `start` to `end` inclusive, of a series that was sent to us."""
        if NAME not in labels:
            return np.empty((0, 2))
        matchers = [Matcher(name, "=", value) for name, value in labels.items()]
        # One that it lacks was dropped on the way.
        added = {name: value for name, value in self._external.items() if name in labels}
        found = self._raw(matchers, added, labels.__eq__, start, end, FIRST_PAGE_OF_ONE)
        return next((points for _, points in found), np.empty((0, 2)))

    def matching(self, text: str, start: float, end: float) -> Iterator[tuple[Labels, Points]]:
        """Each series of a selector once, whole, and labelled as remote write would send it.

        Past `MOST_SAMPLES` in all, the older part of the time is left out.
        """
        selector = Selector(text)
        return self._raw(
            selector.matchers, self._external, selector.matches, start, end, FIRST_PAGE_OF_MANY
        )

    def held_back(self) -> float:
        """How many of the latest seconds the server makes up answers for.

        VictoriaMetrics answers for them as at 30 s ago, by default, and `time()` gives that away.
        """
        now = math.floor(time.time())

        def read(data: Any) -> float:
            told = [float(each["value"][1]) for each in data["result"] if "value" in each]
            return max(now - told[0], 0) if told else 0

        return self._get("query", {"query": "vector(time())", "time": str(now)}, read)

    def _raw(
        self,
        matchers: list[Matcher],
        added: Labels,
        wanted: Callable[[Labels], bool],
        start: float,
        end: float,
        page: float,
    ) -> Iterator[tuple[Labels, Points]]:
        query = self._as_stored(matchers)
        pieces: defaultdict[tuple[tuple[str, str], ...], list[Points]] = defaultdict(list)
        total, until, oldest, start = 0, end, end, max(start, 0)
        while until >= start and total < MOST_SAMPLES and oldest - until < LONGEST_GAP:
            # From Prometheus 3 on, a window leaves out its first millisecond.
            window = math.ceil(min(page, until - start) * 1000) + 2
            asked = {"query": f"{query}[{window}ms]", "time": f"{until:.3f}"}
            found = self._get("query", asked, self._matrix)
            for stored, points in found:
                if wanted(labels := dict(sorted((added | stored).items()))):
                    pieces[tuple(labels.items())].append(points)
            count = sum(len(points) for _, points in found)
            total, until = total + count, until - page
            oldest = until if count else oldest
            page = min(max(page * min(SAMPLES_A_PAGE / max(count, 1), 8), 1), LONGEST_PAGE)
        while pieces:
            pairs, own = pieces.popitem()
            points = np.concatenate(own)
            points = points[np.unique(points[:, 0], return_index=True)[1]]
            points = points[(points[:, 0] >= start) & (points[:, 0] <= end)]
            if len(points):
                yield dict(pairs), points

    def _as_stored(self, matchers: list[Matcher]) -> str:
        """PromQL for at least the series that pass these matchers once they have been sent."""
        asked = []
        for each in matchers:
            # A series has an external label only if its target has one of the same name.
            external = self._external.get(each.label)
            added = external is not None and each.accepts(external)
            # What Prometheus 2 could not read is left to the caller's own test.
            if each.label.isascii() and not each.objection:
                asked.append(each.or_absent() if added else each)
        if all(each.accepts("") for each in asked):
            asked.append(Matcher(NAME, "!=", ""))
        return "{" + ",".join(map(str, asked)) + "}"

    @cached_property
    def _external(self) -> Labels:
        """Labels that Prometheus adds to what it sends, and does not store."""

        def read(data: Any) -> Labels:
            # Without types, since a label's `no` or `1.10` is text.
            config = yaml.load(data["yaml"], yaml.BaseLoader)
            return self._own(config["global"].get("external_labels") or {})

        try:
            return self._get("status/config", {}, read)
        except RemoteError as error:
            if error.status in (None, 429, 500, 502, 503, 504):
                raise
            return {}  # Thanos and VictoriaMetrics have no such page, and store every label.

    def _own(self, labels: Labels) -> Labels:
        return normalise(pair for pair in labels.items() if pair[0] not in self._replica_labels)

    def _matrix(self, data: Any) -> list[tuple[Labels, Points]]:
        return [
            (self._own(each["metric"]), np.array(each.get("values", ()), float).reshape(-1, 2))
            for each in data["result"]
        ]

    def _get(self, path: str, parameters: dict[str, str], read: Callable[[Any], Answer]) -> Answer:
        url = f"{self._url}/api/v1/{path}"
        with explained("Prometheus"):
            reply = self._http.get(url, params=parameters | _WHOLE_ANSWERS, headers=self._headers)
            reply.raise_for_status()
        try:
            answer = orjson.loads(reply.content)
            if missing := _missing_part(answer):
                raise RemoteError(f"Prometheus gave only part of an answer: {missing}")
            return read(answer["data"])
        except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            why = "`prometheus_url` does not answer as Prometheus does."
            raise RemoteError(why, reply.status_code) from None


def _missing_part(answer: Any) -> str | None:
    if answer.get("isPartial"):
        return "some of its storage did not reply."
    # Remarks on the expression start so. Other warnings are of a store that failed.
    warnings = (each for each in answer.get("warnings") or () if not each.startswith("PromQL "))
    return next((each[:300] for each in warnings), None)


def as_rows(pieces: list[Points], offset: float, step: float) -> Points:
    """Points as rows of index and value, in order, each index once and each value finite."""
    points = np.concatenate([np.empty((0, 2)), *pieces])
    points = points[np.isfinite(points).all(axis=1)]
    indexes, first = np.unique(np.rint((points[:, 0] - offset) / step), return_index=True)
    return np.column_stack([indexes, points[first, 1]])


def last_whole_step(step: float, held_back: float = 0) -> int:
    """The latest step that Prometheus can be trusted to have finished scraping."""
    margin = min(5, 2 * step) if not held_back else held_back + 2
    return math.floor((time.time() - margin) / step)
