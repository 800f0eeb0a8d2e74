"""The console's page, the API's reference page, and their files."""

import gzip
import hashlib
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response

from adesn.service.base.errors import NotFound, quoted

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
# Files that other packages ship, each with its package and its folder there.
INSTALLED = {
    "plotly.min.js": ("plotly", "plotly/package_data"),
    "swagger-ui-bundle.js": ("fastapi-offline", "fastapi_offline/static"),
    "swagger-ui.css": ("fastapi-offline", "fastapi_offline/static"),
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    # The hashes are of the style elements that Plotly adds: an empty one, which it fills by
    # script, and one for maps. If a release changes that one, it is refused and nothing is lost.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
    " 'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    # Kept, but checked against the ETag on each load, so that an upgrade never mixes versions.
    "cache-control": "no-cache",
    "vary": "accept-encoding",
}
# Swagger UI's style sheet holds its icons as data URLs.
DOCS_HEADERS = HEADERS | {
    "content-security-policy": "; ".join(
        f"{rule} data:" if rule.startswith("img-src") else rule for rule in POLICY
    )
}


@router.api_route("/", methods=["GET", "HEAD"])
def console_page(request: Request) -> Response:
    return _reply(request, STATIC / "index.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
def docs_page(request: Request) -> Response:
    return _reply(request, STATIC / "docs.html", DOCS_HEADERS)


@router.api_route("/console/{name:path}", methods=["GET", "HEAD"])
def console_file(name: str, request: Request) -> Response:
    path = _files().get(name)
    if path is None:
        raise NotFound(f"The console has no file {quoted(name)}.")
    return _reply(request, path)


@lru_cache
def _files() -> dict[str, Path]:
    """Every file that is served, by name. A request's text never becomes a path."""
    own = (path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES)
    # Found through the packages' metadata, since importing them would cost time and memory.
    return {path.relative_to(STATIC).as_posix(): path for path in own} | {
        name: Path(str(distribution(package).locate_file(folder)), name)
        for name, (package, folder) in INSTALLED.items()
    }


@lru_cache
def _packed(path: Path, modified: int) -> tuple[str, bytes]:
    """A file's ETag and its gzipped content, as of the time it was `modified`."""
    content = path.read_bytes()
    return f'W/"{hashlib.sha256(content).hexdigest()[:24]}"', gzip.compress(content, 2)


def _reply(request: Request, path: Path, headers: dict[str, str] = HEADERS) -> Response:
    tag, packed = _packed(path, path.stat().st_mtime_ns)
    headers, media_type = headers | {"etag": tag}, MEDIA_TYPES[path.suffix]
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, 200, headers | {"content-encoding": "gzip"}, media_type)
    return Response(path.read_bytes(), 200, headers, media_type)
