"""Changing the settings of a process that is running, as SIGHUP asks."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import structlog

from adesn.service.app.config import Config
from adesn.service.base.errors import ServiceError, StartupError

log = structlog.get_logger(__name__)

# One for each request to reload. It reads the settings, or raises StartupError.
Rereads = Iterable[Callable[[], Config]]

# The parts of a process share one `Config` and one `Limits`, and read these from them at each use.
LIVE = frozenset(
    """watches log_level api_key stream_key read_key
    prometheus_url prometheus_token prometheus_headers
    remote_write_url remote_write_token remote_write_headers remote_write_seconds
    alertmanager_url alertmanager_seconds external_url
    limits.watches limits.watched_series limits.sessions limits.cached_sessions limits.queued_jobs
    limits.batch_rows limits.clock_skew_seconds limits.nesting
    limits.expanded_bytes limits.rows limits.columns limits.cells""".split()  # noqa: SIM905
)


def follow(settings: Config, rereads: Rereads, apply: Callable[[], None] = lambda: None) -> None:
    """Reload on a thread of its own, one request at a time."""

    def loop() -> None:
        for read in rereads:
            reload(settings, read, apply)

    threading.Thread(target=loop, name="reloading", daemon=True).start()


def reload(settings: Config, read: Callable[[], Config], apply: Callable[[], None]) -> None:
    """Change `settings` in place, then `apply` them. If that raises, they are changed back."""
    failed = "cannot reload; the old settings stay"
    try:
        fresh = read()
        old, new = _flat(settings), _flat(fresh)
        changed = {name for name in old if old[name] != new[name]}
        with _changed(settings, {name: new[name] for name in changed & LIVE}):
            apply()
    except (StartupError, ServiceError) as error:
        log.error(failed, cause=str(error))
    except Exception:
        log.exception(failed)
    else:
        if changed - LIVE:
            log.warning("these settings change only at a restart", settings=sorted(changed - LIVE))
        logging.getLogger("adesn").setLevel(settings.log_level.upper())
        log.info("reloaded", changed=sorted(changed & LIVE))


def _flat(settings: Config) -> dict[str, object]:
    own = {name: value for name, value in settings if name != "limits"}
    return own | {f"limits.{name}": value for name, value in settings.limits}


@contextmanager
def _changed(settings: Config, values: dict[str, object]) -> Iterator[None]:
    def put(chosen: dict[str, object]) -> None:
        for path in values:
            part, _, name = path.rpartition(".")
            # Both are frozen against any other writer.
            vars(settings.limits if part else settings)[name] = chosen[path]

    before = _flat(settings)
    put(values)
    try:
        yield
    except Exception:
        put(before)
        raise
