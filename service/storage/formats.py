"""The blobs in the database: each kind's versions, and the way from each version to the next.

To change one, append a migration to its Format at the end of this file. What stands here describes
released data: it names none of today's records, and is never edited. The models and streams inside
these blobs have formats of their own, in `core.state.migrations`.
"""

import io
import zipfile
import zlib
from itertools import pairwise

import numpy as np
import orjson

from adesn.core.state.codec import Format, share_headers
from adesn.core.state.fields import Document, rename


def logged_row(version: int, columns: int, targets: int) -> np.dtype[np.void]:
    """A row of a session's log. Its blobs are too small to carry these names themselves."""
    parts = [
        (
            part,
            [(name, "<f8") for name in names.split()],
            (targets,) if part in ("prediction", "judged") else (),
        )
        for part, names in _LOGGED_ANSWERS[version].items()
    ]
    return np.dtype([("time", "<f8"), ("values", "<f8", (columns,)), *parts])


_FIRST_ANSWER = {
    "verdict": "accepted time ready score alert reason",
    "prediction": "value lower upper",
}
_LOGGED_ANSWERS = {
    1: _FIRST_ANSWER,
    2: _FIRST_ANSWER
    | {"judged": "value lower upper expected", "blame": "severity target value muted"},
}
CRITICAL = 2  # Version 1 had no severities, and every alert paged.


def upgrade_logged(version: int, rows: Document) -> None:
    """In a flat document of a session's log, derive what its version lacks. The rest is NaN."""
    if version == 1:
        alert = rows["rows.verdict.alert"]
        rows |= {"rows.blame.severity": CRITICAL * alert, "rows.blame.target": 0 * alert}
        rows["rows.blame.muted"] = 0 * alert


def _read_bare(blob: bytes) -> Document:
    """Version 1 of a session's log was the rows alone.

    A later blob whose start is damaged is no whole number of rows, so it cannot pass for one.
    """
    return {"body": blob}


def _read_archive(blob: bytes) -> Document | None:
    """Version 1 of all that watches store was a `.npz`, with byte strings joined end to end."""
    if not blob.startswith(b"PK"):
        return None
    try:
        with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
            document: Document = dict(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(error) from error
    for name in [key.removesuffix("_ends") for key in document if key.endswith("_ends")]:
        joined, ends = document[name].tobytes(), document.pop(f"{name}_ends").tolist()
        document[name] = [joined[start:end] for start, end in pairwise([0, *ends])]
    return document | {"version": int(document.pop("format"))}


def _only_sealed(_: Document) -> None:
    """Version 2 added a header and a checksum."""


def _name_entry(entry: Document) -> None:
    entry["received_at"] = float(entry.pop("at"))
    entry["new"], entry["told"] = entry["new"].T, np.empty((0, 2), np.int64)
    entry |= {"listening_since": 0.0, "mutes": [], "commands": [], "levels.y": np.empty(0)}
    entry.setdefault("new_keys", [])


def _name_snapshot(snapshot: Document) -> None:
    about = orjson.loads(snapshot.pop("about")[0])
    snapshot["revision"], snapshot["model_digest"], snapshot["failures"] = about
    snapshot["selector_digest"] = 0
    coming = snapshot.pop("series.next")
    for place, name in enumerate(("next_yhat", "next_lower", "next_upper")):
        snapshot[f"series.{name}"] = coming[:, place]
    snapshot["series.severity"] = CRITICAL * snapshot["series.alert"].astype("u1")
    snapshot |= share_headers("streams", snapshot.pop("streams"))


def _share_model_headers(models: Document) -> None:
    models |= share_headers("exports", models.pop("exports", []))


def _name_history(block: Document) -> None:
    for name in ("serial", "index", "y", "yhat", "lower", "upper", "score", "alert", "reason"):
        rename(block, name, f"rows.{name}")
    block["rows.severity"] = CRITICAL * block["rows.alert"].astype("u1")


def _name_training(result: Document) -> None:
    result["model_digest"] = int(result.pop("recipe"))
    result.setdefault("failures", [])


SESSION_LOG = Format("session's log", b"ADESNl", [_only_sealed], _read_bare)
WATCH_LOG = Format("log of samples", b"ADESNw", [_name_entry], _read_archive)
WATCH_SNAPSHOT = Format("snapshot", b"ADESNc", [_name_snapshot], _read_archive)
WATCH_MODELS = Format("set of models", b"ADESNf", [_share_model_headers], _read_archive)
WATCH_HISTORY = Format("block of history", b"ADESNh", [_name_history], _read_archive)
INCIDENT_ROWS = Format("incident's rows", b"ADESNi")
WATCH_TRAINING = Format("training's result", b"ADESNt", [_name_training], _read_archive)
