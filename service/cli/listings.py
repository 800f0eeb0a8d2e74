"""`adesn list`."""

from enum import StrEnum

from adesn.service.cli.display import say, show_json, show_table
from adesn.service.cli.options import DEFAULT_URL, AsJson, Url, connect


class Kind(StrEnum):
    DATASETS = "datasets"
    MODELS = "models"
    JOBS = "jobs"
    SESSIONS = "sessions"
    WATCHES = "watches"


FIELDS = {
    Kind.DATASETS: ("id", "name", "rows", "step_seconds", "created_at"),
    Kind.MODELS: ("name", "version", "targets", "inputs", "profile", "created_at"),
    Kind.JOBS: ("id", "kind", "model", "version", "state", "progress", "error"),
    Kind.SESSIONS: ("id", "model", "version", "seq", "anomaly_score", "alert", "stepped_at"),
    Kind.WATCHES: ("name", "configured", "samples", "status"),
}


def list_records(kind: Kind, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List what the server holds."""
    items = list(connect(url).every(f"/v1/{kind}"))
    if as_json:
        show_json(items)
    elif items:
        show_table(FIELDS[kind], ([item[field] for field in FIELDS[kind]] for item in items))
    else:
        say(f"There are no {kind}.", stderr=True)
