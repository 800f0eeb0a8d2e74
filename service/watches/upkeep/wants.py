"""Which series want a training job."""

from adesn.service.watches.rows.records import Records
from adesn.service.watches.spec import WatchSpec


def wants_model(series: Records, spec: WatchSpec, now: float) -> Records:
    """A first model, one with new options, or a challenger."""
    fresh = series["rows"] - series["tried_rows"]
    wanted = (series["version"] == 0) | series["outdated"]
    if spec.retrain_seconds is not None:
        # A young model has seen little, so it is challenged whenever its history has doubled.
        doubled = (fresh >= series["tried_rows"]) & (series["tried_rows"] < spec.history)
        scheduled = series["tried_at"] < now - spec.retrain_seconds
        wanted |= doubled | scheduled | series["drifting"]
    due: Records = wanted & (fresh >= spec.min_history)
    return due


def wants_backfill(series: Records, spec: WatchSpec) -> Records:
    due: Records = ~series["backfilled"] & (series["samples"] > 0) & (series["rows"] < spec.history)
    return due


def wants_training(series: Records, spec: WatchSpec, backfills: bool, now: float) -> Records:
    wanted = wants_model(series, spec, now)
    if backfills:
        wanted |= wants_backfill(series, spec) & (series["backfill_at"] <= now)
    due: Records = wanted & (series["retry_at"] <= now) & ~series["unmatched"] & ~series["ended"]
    return due
