"""The commands that run the service. They import it late, so that the others start quickly."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated

import typer

from adesn.service.base.errors import StartupError
from adesn.service.cli.client import Failure

Config = Annotated[
    Path | None, typer.Option(envvar="ADESN_CONFIG", help="A YAML file of settings.")
]
DataDir = Annotated[
    Path | None, typer.Option(help="Where records and files are kept.", show_default="adesn-data")
]


def serve(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="0 picks a free one.", show_default="8000")
    ] = None,
    data_dir: DataDir = None,
    config: Config = None,
    workers: Annotated[
        int | None, typer.Option(help="Worker processes to start.", show_default="1")
    ] = None,
) -> None:
    """Run the API and a worker for its jobs."""
    # At Python's default, collections take a quarter of the imports' time and of large requests'.
    gc.set_threshold(20_000)
    hangups = _hangups()
    from adesn.service.app import server
    from adesn.service.app.config import load_settings, reload_settings

    with _explained():
        options = {"host": host, "port": port, "data_dir": data_dir, "workers": workers}
        rereads = (partial(reload_settings, config, **options) for _ in hangups)
        server.serve(load_settings(config, **options), rereads)


def worker(data_dir: DataDir = None, config: Config = None) -> None:
    """Run jobs for the servers that share this database and file store."""
    hangups = _hangups()
    from adesn.service.app.config import load_settings, reload_settings
    from adesn.service.app.worker import work

    with _explained():
        rereads = (partial(reload_settings, config, data_dir=data_dir) for _ in hangups)
        work(load_settings(config, data_dir=data_dir), rereads)


def backup(target: Path, data_dir: DataDir = None, config: Config = None) -> None:
    """Copy a SQLite deployment, running or not, into a new data folder."""
    from adesn.service.app.backup import back_up
    from adesn.service.app.config import load_settings

    with _explained():
        missing = back_up(load_settings(config, data_dir=data_dir), target)
    if missing:
        raise Failure(
            f"The backup was made, but these files were lost before: {', '.join(missing)}"
        )


def _hangups() -> Iterator[int]:
    """Each SIGHUP from now on, as it comes."""
    received: SimpleQueue[int] = SimpleQueue()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda number, _: received.put(number))
    return iter(received.get, None)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        raise Failure(str(error)) from None
