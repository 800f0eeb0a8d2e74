"""The HTTP client behind the commands, and how its failures become exit codes."""

import functools
import json
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any, ParamSpec
from urllib.parse import quote

import httpx
import typer

Document = dict[str, Any]
Arguments = ParamSpec("Arguments")


class Exit(IntEnum):
    REFUSED = 1
    USAGE = 2
    UNAVAILABLE = 3
    DENIED = 4
    ALERTED = 5


class Failure(Exception):
    def __init__(self, message: str, code: Exit = Exit.REFUSED, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class Client:
    def __init__(self, url: str, key: str | None = None) -> None:
        self.url = url
        # ADESN_API_KEY may be a server's list of keys, any of which will do.
        headers = {"authorization": f"Bearer {key.split(',')[0].strip()}"} if key else {}
        try:
            # A proxy from the environment could not reach this machine's own server.
            remote = httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1")
            timeout = httpx.Timeout(600, connect=10)
            self._http = httpx.Client(
                base_url=url, headers=headers, timeout=timeout, trust_env=remote
            )
        except httpx.InvalidURL as error:
            raise Failure(f"--url is not a URL: {error}.", Exit.USAGE) from None

    def call(
        self, method: str, path: str, body: Document | None = None, **options: Any
    ) -> Document:
        try:
            response = self._http.request(method, path, json=body, **options)
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        _check(response)
        try:
            document: Document = response.json() if response.content else {}
        except ValueError:
            raise Failure(f"{self.url} is not an ADESN server.", Exit.UNAVAILABLE) from None
        return document

    def find(self, path: str) -> Document | None:
        try:
            return self.call("GET", path)
        except Failure as failure:
            if failure.status != 404:
                raise
            return None

    def every(self, path: str) -> Iterator[Document]:
        """All items of a paged listing."""
        offset = 0
        while offset is not None:
            page = self.call("GET", path, params={"offset": offset, "limit": 1000})
            yield from page["items"]
            offset = page["next_offset"]

    def upload(self, file: Path, options: dict[str, str]) -> Document:
        with file.open("rb") as content:
            query = {"name": file.name, **options}
            return self.call("POST", "/v1/datasets", content=content, params=query)

    def job_events(self, job_id: str) -> Iterator[Document]:
        """A job's changes, up to its end."""
        while True:
            try:
                with self._http.stream("GET", f"/v1/jobs/{job_id}/events") as response:
                    _check(response)
                    for line in response.iter_lines():
                        if line.startswith("data:"):
                            job = json.loads(line.removeprefix("data:"))
                            yield job
                            if job["finished_at"]:
                                return
            except httpx.TransportError as error:
                raise self._unreachable(error) from None

    def _unreachable(self, error: httpx.TransportError) -> Failure:
        advice = "Start it with `adesn serve`, or give --url."
        return Failure(
            f"Cannot reach the server at {self.url} ({error}). {advice}", Exit.UNAVAILABLE
        )


def resource(kind: str, name: str) -> str:
    return f"/v1/{kind}/{quote(name, safe='')}"


def reporting(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Make a command end with a message and an exit code when it meets a Failure."""

    @functools.wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except Failure as failure:
            print(f"adesn: {failure}", file=sys.stderr)
            raise typer.Exit(failure.code) from None

    return run


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    status = response.status_code
    message = f"The server answered {status} {response.reason_phrase}."
    if response.headers.get("content-type") == "application/problem+json":
        message = response.json()["detail"]
    if status in (401, 403):
        raise Failure(
            f"{message} The command reads its key from ADESN_API_KEY.", Exit.DENIED, status
        )
    raise Failure(message, Exit.UNAVAILABLE if status >= 500 else Exit.REFUSED, status)
