"""Training and backtest reports, for reading."""

from adesn.service.cli.client import Document
from adesn.service.cli.display import say, show_table


def show_training(report: Document) -> None:
    say(f"Trained {report['model']}, version {report['version']}, with η = {report['eta']:g}.")
    print()
    show_table(
        ("target", "validation MAE", "last-value MAE", "ratio"),
        (
            (
                name,
                error["mae"],
                error["last_value_mae"],
                ratio(error["mae"], error["last_value_mae"]),
            )
            for name, error in report["validation"].items()
        ),
    )
    print()
    show_table(
        ("η", "validation RMSE", ""),
        (
            (entry["eta"], entry["rmse"], "chosen" if entry["eta"] == report["eta"] else "")
            for entry in report["search"]
        ),
    )
    print()
    fields = ("gains", "saturated_before", "saturated_after", "readout_weight")
    layers = zip(*(report[field] for field in fields), strict=False)
    show_table(
        ("layer", "gain", "saturated before", "after", "readout weight"),
        ((number, *layer) for number, layer in enumerate(layers, 1)),
    )
    for note in report["notes"]:
        say(note)


def show_backtest(report: Document) -> None:
    say(report["verdict"])


def ratio(error: float | None, baseline: float | None) -> float | None:
    return round(error / baseline, 2) if error is not None and baseline else None
