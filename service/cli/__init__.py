"""The `adesn` command."""

from collections.abc import Callable

import typer

from adesn.service.cli import demo, incidents, listings, processes, streaming, training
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
        "incidents": incidents.list_incidents,
        "feedback": incidents.give_feedback,
    }
    for name, command in commands.items():
        app.command(name)(reporting(command))
    mutes = typer.Typer(help="List, add and remove mutes.", no_args_is_help=True)
    mutes.command("list")(reporting(incidents.list_mutes))
    mutes.command("add")(reporting(incidents.add_mute))
    mutes.command("remove")(reporting(incidents.remove_mute))
    app.add_typer(mutes, name="mutes")
    app()
