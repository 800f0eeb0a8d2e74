"""Who may make a request: bearer keys with scopes, or, with no key, this machine's own programs."""

import base64
import hashlib
import ipaddress
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from urllib.parse import urlsplit

import structlog

from adesn.service.base.errors import Forbidden, StartupError, Unauthenticated
from adesn.service.base.settings import Settings
from adesn.service.storage.files import write_whole
from adesn.service.storage.tables import new_id

log = structlog.get_logger(__name__)

# A browser cannot set headers on a WebSocket, so it offers the subprotocols `bearer` and its key.
KEY_SUBPROTOCOL = "bearer"

_PUBLIC = re.compile(r"/(healthz|readyz|ping|openapi\.json|docs|favicon\.ico|console/.*)?")
_READING_POST = re.compile(r"/v1/sessions/[^/]+/forecast|/v1/watches/[^/]+/preview")
_STREAMING_POST = re.compile(
    r"/v1/sessions(/[^/]+/steps?)?|/v1/steps|/api/v[12]/write|/write|/query|/otlp/v1/metrics"
)
_FORWARDING = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-server"
    b" x-forwarded-port x-original-forwarded-for x-real-ip x-client-ip true-client-ip"
    b" cf-connecting-ip x-envoy-external-address".split()
)


class Scope(IntEnum):
    """Each scope includes those before it."""

    PUBLIC = 0
    READ = 1
    STREAM = 2
    ADMIN = 3


def scope_needed(method: str, path: str) -> Scope:
    if method == "WEBSOCKET" or (method == "POST" and _STREAMING_POST.fullmatch(path)):
        return Scope.STREAM
    if method in ("GET", "HEAD"):
        return Scope.PUBLIC if _PUBLIC.fullmatch(path) else Scope.READ
    return Scope.READ if method == "POST" and _READING_POST.fullmatch(path) else Scope.ADMIN


class Access:
    def __init__(self, settings: Settings) -> None:
        given = {
            Scope.READ: settings.read_key,
            Scope.STREAM: settings.stream_key,
            Scope.ADMIN: settings.api_key,
        }
        keys = {
            key.strip(): scope
            for scope, secret in given.items()
            if secret is not None
            for key in secret.get_secret_value().split(",")
            if key.strip()
        }
        if Scope.ADMIN not in keys.values() and not is_loopback(settings.host):
            keys[_own_key(settings)] = Scope.ADMIN
        # Looking up digests takes a time that tells nothing about the keys.
        self._scopes = {_digest(key.encode()): scope for key, scope in keys.items()}
        self._local_host = b""

    def check(
        self, method: str, path: str, headers: Mapping[bytes, bytes], http: str | None = None
    ) -> None:
        needed = scope_needed(method, path)
        if needed is Scope.PUBLIC:
            return
        if not self._scopes:
            _refuse_forwarded(headers, http)
            self._check_local(headers)
            return
        held = self._scopes.get(_digest(_key(headers)))
        if held is None:
            raise Unauthenticated("Send a valid API key, as `Authorization: Bearer KEY`.")
        if held < needed:
            raise Forbidden(
                f"This key has the {held.name.lower()} scope; "
                f"the request needs {needed.name.lower()}."
            )

    def _check_local(self, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost")
        if host != self._local_host or not host:
            # A page can point a name of its own at 127.0.0.1, and is then its own origin.
            if not _names_loopback(host):
                raise Forbidden(
                    "With no API key, the server answers only as localhost or 127.0.0.1. "
                    "Set ADESN_API_KEY to reach it by another name."
                )
            self._local_host = host
        origin = headers.get(b"origin")
        foreign = origin is not None and origin.partition(b"://")[2] != host
        if foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise Forbidden("With no API key, web pages from other origins may not use the server.")


def _refuse_forwarded(headers: Mapping[bytes, bytes], http: str | None) -> None:
    # A bare `proxy_pass` in nginx adds no header, but speaks HTTP/1.0 and still asks to close.
    like_nginx = http == "1.0" and headers.get(b"connection") == b"close"
    if like_nginx or not _FORWARDING.isdisjoint(headers):
        raise Forbidden(
            "This request was forwarded by a proxy, and with no API key the server answers only "
            "programs on its own machine. Set ADESN_API_KEY."
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode('latin-1')}").hostname or "")
    except ValueError:
        return False


def _key(headers: Mapping[bytes, bytes]) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() in (b"bearer", b"token"):  # InfluxDB clients say Token.
        return key.strip()
    if scheme.lower() == b"basic":  # InfluxDB 1's send the key as any user's password.
        with suppress(ValueError):
            return base64.b64decode(key).partition(b":")[2]
    protocol, _, key = headers.get(b"sec-websocket-protocol", b"").partition(b",")
    return key.strip() if protocol == KEY_SUBPROTOCOL.encode() else b""


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()


def _own_key(settings: Settings) -> str:
    path = settings.data_dir.resolve() / "api-key"
    try:
        if not path.exists():
            # Of replicas that start together on one folder, only the first can link its draft.
            draft = path.with_name(new_id("api-key"))
            write_whole(draft, f"{secrets.token_urlsafe(32)}\n".encode(), mode=0o600)
            with suppress(FileExistsError):
                path.hardlink_to(draft)
            draft.unlink()
        key = path.read_text().strip()
    except OSError as error:
        why = f"Cannot keep a key in {path}: {error.strerror}. Set ADESN_API_KEY."
        raise StartupError(why) from None
    if not key:
        raise StartupError(f"{path} is empty. Delete it to get a new key, or set ADESN_API_KEY.")
    log.warning("ADESN_API_KEY is not set, so the admin key is in this file", file=str(path))
    return key
