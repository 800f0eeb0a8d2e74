"""Reading settings: options win over `ADESN_*` variables, which win over the config file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from adesn.service.base.errors import StartupError, explain
from adesn.service.base.settings import Settings
from adesn.service.watches.spec import WatchSpec


class Config(Settings):
    watches: list[WatchSpec] | None = None


def load_settings(config: Path | None = None, **options: Any) -> Config:
    """Read the settings. Options that are None were not given."""
    try:
        stored = (_read(config) if config else None) or {}
    except OSError as error:
        raise StartupError(f"Cannot read the config file {config}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise StartupError(f"The config file {config} is not valid YAML: {error}") from None
    if not isinstance(stored, dict):
        raise StartupError(f"The config file {config} must hold lines of `setting: value`.")

    class Layered(Config):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources["env_settings"], sources["init_settings"]

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Config(**{**dict(Layered(**stored)), **given})
    except ValidationError as error:
        raise StartupError(f"Bad settings. {explain(error.errors()).detail}") from None


def reload_settings(config: Path | None, **options: Any) -> Config:
    if config is None:
        raise StartupError("There is no config file to read. Start with --config to have one.")
    return load_settings(config, **options)


def _read(config: Path) -> Any:
    # Given a file rather than its bytes, the parser's errors quote no line, and so no key.
    with config.open("rb") as file:
        return yaml.safe_load(file)
