"""The `adesn` command."""

from collections.abc import Callable

import typer

from adesn.service.cli import demo, listings, processes, streaming, training
from adesn.service.cli.client import reporting


def main() -> None:
    app = typer.Typer(
        help="Streaming forecasts, bands and alerts from an Adaptive Deep Echo State Network.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    commands: dict[str, Callable[..., None]] = {
        "serve": processes.serve,
        "worker": processes.worker,
        "backup": processes.backup,
        "demo": demo.demo,
        "train": training.train,
        "stream": streaming.stream,
        "backtest": training.backtest,
        "list": listings.list_records,
    }
    for name, command in commands.items():
        app.command(name)(reporting(command))
    app()
