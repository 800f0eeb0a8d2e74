"""Options that several commands share."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from adesn.service.cli.client import Client, Exit, Failure

DEFAULT_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="ADESN_URL", help="The server.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
DataFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False, readable=True)]
ReadPairs = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="OPTION=VALUE", help="How to read the file: date_order=dmy."),
]
SetPairs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Any other field of the request: seed=1."),
]


def connect(url: str) -> Client:
    # Not an option: a key on the command line shows in `ps` and in the shell's history.
    return Client(url, os.environ.get("ADESN_API_KEY"))


def text_pairs(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise Failure(f"Expected NAME=VALUE, not {pair!r}.", Exit.USAGE)
    return dict(pair.split("=", 1) for pair in pairs or ())


def json_pairs(pairs: list[str] | None) -> dict[str, Any]:
    """Values are JSON where they can be, and text otherwise."""

    def value(text: str) -> Any:
        try:
            return json.loads(text, parse_constant=str)
        except ValueError:
            return text

    return {name: value(text) for name, text in text_pairs(pairs).items()}
