"""Training and backtest reports, for reading."""

from datetime import UTC, datetime, timedelta

from adesn.service.cli.client import Document
from adesn.service.cli.display import say, show_table

MOST_INCIDENTS = 20
_ERRORS = ("rows", "mae", "last_value_mae", "seasonal_mae")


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
    print()
    show_table(
        ("target", "rows", "MAE", "last-value MAE", "seasonal MAE", "in the band"),
        (
            (name, *(result[field] for field in _ERRORS), f"{result['coverage']:.1%}")
            for name, result in (report["unseen"] or report["targets"]).items()
        ),
    )
    if report["unseen"]:
        doubtful = report.get("doubtful_rows", 0)
        rows, was = report["trained_rows"] + doubtful, "was or may have been" if doubtful else "was"
        say(f"The table leaves out the {rows:,} rows that it {was} trained on.")
    if report["validation"]:
        say("The table is for rows that it was trained on, and so flatters it.")
    if shown := report["incidents"][:MOST_INCIDENTS]:
        print()
        show_table(("alert from", "rows", "peak score", "reason"), map(_incident, shown))
    if more := report["incident_count"] - len(shown):
        say(f"And {more:,} more; see --json.")


def _incident(incident: Document) -> tuple[object, ...]:
    first, start = incident["first_row"], incident["start"]
    when = (
        f"row {first + 1}"
        if start is None
        else datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=start)
    )
    return when, incident["last_row"] - first + 1, incident["peak_score"], incident["reason"]


def ratio(error: float | None, baseline: float | None) -> float | None:
    return round(error / baseline, 2) if error is not None and baseline else None
