"""What an operator can set. `app.config` reads it, and adds the watches."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    Secret,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from adesn.service.base.limits import Limits

_PROTOCOL_HEADERS = ("content-encoding", "content-length", "content-type", "transfer-encoding")


def _check_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    # The messages quote nothing, since a slip in the YAML can put a secret in a name's place.
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError("a header's name is one word, such as X-Scope-OrgID")
        if name.lower() in _PROTOCOL_HEADERS:
            raise ValueError(f"{name} is set by the protocol")
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
            raise ValueError("a header's value is one line of ASCII, with no space at either end")
    return headers


def _numbers_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [each.strip() for each in value.split(",")]
    return [] if value is None else value


def _check_public(url: HttpUrl) -> HttpUrl:
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("it starts the links in alerts, so it has no credentials, `?` or `#`")
    return url


Headers = Annotated[
    dict[str, Annotated[SecretStr, BeforeValidator(_numbers_as_text)]],
    AfterValidator(_check_headers),
]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ADESN_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("adesn-data")
    database_url: SecretStr | None = None
    files_url: SecretStr | None = None
    fsync_steps: bool = True

    # Each may hold several keys, separated by commas, so that one can be rotated without a gap.
    api_key: SecretStr | None = None
    stream_key: SecretStr | None = None
    read_key: SecretStr | None = None

    prometheus_url: Secret[HttpUrl] | None = None
    prometheus_token: SecretStr | None = None
    prometheus_headers: Headers = {}
    remote_write_url: Secret[HttpUrl] | None = None
    remote_write_token: SecretStr | None = None
    remote_write_headers: Headers = {}
    remote_write_seconds: PositiveFloat = 30
    # Labels that only tell the members of a Prometheus pair apart.
    replica_labels: list[str] = ["__replica__", "prometheus_replica"]

    alertmanager_url: Annotated[list[Secret[HttpUrl]], NoDecode, BeforeValidator(_as_list)] = []
    alertmanager_seconds: float = Field(60, ge=1, le=3600)
    external_url: Annotated[HttpUrl, AfterValidator(_check_public)] | None = None

    workers: NonNegativeInt = 1
    worker_timeout_seconds: PositiveFloat = 10
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    limits: Limits = Field(default_factory=Limits)

    @property
    def console_url(self) -> str:
        return str(self.external_url or f"http://localhost:{self.port}").rstrip("/")
