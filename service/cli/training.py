"""`adesn train` and `adesn backtest`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from adesn.service.cli.client import Client, Document, Exit, Failure, resource
from adesn.service.cli.display import follow, show_json, show_notes
from adesn.service.cli.options import (
    DEFAULT_URL,
    AsJson,
    DataFile,
    ReadPairs,
    SetPairs,
    Url,
    connect,
    json_pairs,
    text_pairs,
)
from adesn.service.cli.reports import show_backtest, show_training


def train(
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, readable=True)],
    target: Annotated[
        list[str] | None, typer.Option(help="A column to predict. Needless if there is only one.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", help="A column to see. The targets by default.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The first target's name by default.")] = None,
    settings: SetPairs = None,
    read: ReadPairs = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Upload one or more files and train a model, or the next version of one."""
    client = connect(url)
    spec = json_pairs(settings) | ({"inputs": inputs} if inputs else {})
    datasets = [client.upload(file, text_pairs(read)) for file in files]
    for dataset in datasets:
        show_notes(dataset)
    targets = target or _only_column(datasets[0])
    name = name or re.sub(r"[^A-Za-z0-9_.-]+", "-", targets[0]).strip("-.")[:100] or "model"
    report = train_model(client, name, {"targets": targets, **spec}, [d["id"] for d in datasets])
    (show_json if as_json else show_training)(report)


def backtest(
    model: str,
    file: DataFile,
    settings: SetPairs = None,
    read: ReadPairs = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Replay a file through a trained model, and report its error, coverage and alerts."""
    client, path = connect(url), resource("models", model)
    client.call("GET", path)  # An unknown model should fail before a long upload.
    dataset = client.upload(file, text_pairs(read))
    show_notes(dataset)
    body = {"dataset": dataset["id"], **json_pairs(settings)}
    job = follow(client, client.call("POST", f"{path}/backtest", body), "Replaying")
    (show_json if as_json else show_backtest)(job["result"])


def train_model(client: Client, name: str, spec: Document, datasets: list[str]) -> Document:
    """Train a version, creating the model if need be, and return its report."""
    path = resource("models", name)
    existing = client.find(path)
    if existing is None:
        client.call("POST", "/v1/models", {"name": name, **spec})
    elif different := [field for field, value in spec.items() if existing.get(field) != value]:
        raise Failure(
            f"A model named {name!r} exists with another value of {', '.join(different)}. "
            "Choose a name with --name."
        )
    try:
        job = follow(
            client, client.call("POST", f"{path}/train", {"datasets": datasets}), "Training"
        )
    except Failure as failure:
        # An untrained leftover would refuse the corrected command for having other settings.
        if existing is None and failure.code is Exit.REFUSED:
            client.call("DELETE", path)
        raise
    return client.call("GET", f"{path}/versions/{job['version']}")


def _only_column(dataset: Document) -> list[str]:
    names = [column["name"] for column in dataset["columns"]]
    if len(names) > 1:
        raise Failure(f"Choose a column with --target: {', '.join(map(repr, names))}.", Exit.USAGE)
    return names
