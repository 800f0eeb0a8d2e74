"""Settings: command-line options win over `ADESN_*` variables, which win over the config file."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import (
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    Secret,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from adesn.service.errors import StartupError, explain
from adesn.service.limits import Limits
from adesn.service.monitoring.spec import WatchSpec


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
    fsync_steps: bool = False

    # Each may hold several keys, separated by commas, so that one can be rotated without a gap.
    api_key: SecretStr | None = None
    stream_key: SecretStr | None = None
    read_key: SecretStr | None = None

    watches: list[WatchSpec] | None = None
    prometheus_url: Secret[HttpUrl] | None = None
    prometheus_token: SecretStr | None = None
    remote_write_url: Secret[HttpUrl] | None = None
    remote_write_token: SecretStr | None = None
    remote_write_seconds: PositiveFloat = 30
    # Labels that only tell the members of a Prometheus pair apart.
    replica_labels: list[str] = ["__replica__", "prometheus_replica"]

    workers: NonNegativeInt = 1
    worker_timeout_seconds: PositiveFloat = 10
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    limits: Limits = Limits()


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Read the settings. Options that are None were not given."""
    try:
        stored = (_read(config) if config else None) or {}
    except OSError as error:
        raise StartupError(f"Cannot read the config file {config}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise StartupError(f"The config file {config} is not valid YAML: {error}") from None
    if not isinstance(stored, dict):
        raise StartupError(f"The config file {config} must hold lines of `setting: value`.")

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources["env_settings"], sources["init_settings"]

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**{**dict(Layered(**stored)), **given})
    except ValidationError as error:
        raise StartupError(f"Bad settings. {explain(error.errors()).detail}") from None


def _read(config: Path) -> Any:
    # Given a file rather than its bytes, the parser's errors quote no line, and so no key.
    with config.open("rb") as file:
        return yaml.safe_load(file)
