"""The job that backfills and trains some series of one chunk. It leaves the result for the API."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from adesn.core import DataError, Model, Series, fit_each
from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes, covered, matching
from adesn.service.jobs.run import Run
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.rows.records import ROW, Records
from adesn.service.watches.spec import TARGET, WatchSpec
from adesn.service.watches.state import history, journal
from adesn.service.watches.state.fleet import CHUNK
from adesn.service.watches.store import report, report_lost
from adesn.service.watches.tables import trainings, watches
from adesn.service.watches.upkeep.result import OUTCOME, TrainingResult
from adesn.service.watches.upkeep.wants import wants_backfill, wants_model

# A challenger is tried on the latest rows, which it has not been trained on.
TRIAL_SHARE, MOST_TRIAL_ROWS = 0.25, 512
# It must cut the error by this much, since a swap for nothing only loses what has been learnt.
MARGIN = 0.01
FITTED_TOGETHER = 32


@dataclass
class _Trainee:
    slot: int
    key: bytes
    state: Any
    rows: Records
    backfill: Records | None = None
    tried: bool = False
    errors: tuple[float, float] = (np.nan, np.nan)
    model: Model | None = None
    failure: str = ""

    @property
    def trial_rows(self) -> int:
        """0 for a model that has no rival. Otherwise, rows that are new to the incumbent too."""
        if not self.state["version"] or self.state["outdated"]:
            return 0
        fresh = int(self.state["rows"] - self.state["tried_rows"])
        return max(min(int(len(self.rows) * TRIAL_SHARE), MOST_TRIAL_ROWS, fresh), 1)

    @property
    def first_index(self) -> int:
        return int(self.rows["index"][0] if len(self.rows) else self.state["index"] + 1)


def train_fleet(database: Database, mutes: Mutes, settings: Settings, run: Run) -> None:
    order = sa.select(trainings, watches.c.spec).join(watches).where(trainings.c.job == run.id)
    lost: history.Lost = []
    with database.read() as connection:
        found = connection.execute(order).mappings().first()
        if found is not None:
            spec = WatchSpec.model_validate(found["spec"])
            trainees = _gather(Sql.within(connection), found, spec, lost)
    if found is None:
        run.fail("The watch was deleted.")
        return
    wanting = [each for each in trainees if wants_backfill(each.state, spec)]
    problem = _backfill(settings, spec, wanting, run.report)
    ready = [each for each in trainees if wants_model(each.state, spec, time.time())]
    for each in ready:
        windows = matching(mutes.rules(), {"watch": spec.name} | orjson.loads(each.key))
        times = each.rows["index"] * spec.step_seconds + each.state["phase"]
        each.rows = each.rows[~(each.rows["muted"] | covered(windows, times))]
    for start in range(0, len(ready), FITTED_TOGETHER):
        run.report(start / len(ready))
        _fit(spec, ready[start : start + FITTED_TOGETHER])
    result = _pack(spec, trainees)
    with database.write() as connection:
        report_lost(connection, found["watch"], spec, lost)
        if wanting:
            report(connection, found["watch"], "backfill", problem)
        connection.execute(
            trainings.update().where(trainings.c.job == run.id).values(result=result)
        )
        run.succeed(connection)


def _gather(sql: Sql, order: sa.RowMapping, spec: WatchSpec, lost: history.Lost) -> list[_Trainee]:
    _, snapshot = journal.read_snapshot(sql, order["watch"], order["chunk"])
    states = {slot: snapshot.series[slot % CHUNK] for slot in order["slots"]}
    states = {slot: state for slot, state in states.items() if state["serial"]}
    wanted = {int(one["serial"]): history.latest(one, spec.history) for one in states.values()}
    rows = history.read(sql, order["watch"], order["chunk"], wanted, lost)
    return [
        _Trainee(slot, snapshot.keys[slot % CHUNK], state, rows[int(state["serial"])])
        for slot, state in states.items()
    ]


def _backfill(
    settings: Settings,
    spec: WatchSpec,
    trainees: list[_Trainee],
    progress: Callable[[float], None],
) -> str | None:
    """Fetch the rows from before each series' first. Return what went wrong, if anything."""
    from adesn.service.metrics import prometheus
    from adesn.service.watches.upkeep.backfill import Wanted, fetch

    if settings.prometheus_url is None or not trainees:
        for each in trainees:
            _prepend(each, np.empty(0, ROW))
        return None
    wanted = [
        Wanted(
            each.key, each.state, history.latest(each.state, spec.history).start, each.first_index
        )
        for each in trainees
    ]
    try:
        for each, rows in zip(trainees, fetch(settings, spec, wanted), strict=True):
            progress(0)
            _prepend(each, rows)
    except prometheus.RemoteError as error:
        return str(error)
    return None


def _prepend(trainee: _Trainee, found: Records) -> None:
    found = found[found["index"] < trainee.first_index]
    rows = history.unanswered(len(found))
    rows["serial"], rows["index"], rows["y"] = trainee.state["serial"], found["index"], found["y"]
    trainee.backfill, trainee.rows = rows, np.concatenate([rows, trainee.rows])
    trainee.state["rows"] += len(rows)


def _fit(spec: WatchSpec, trainees: list[_Trainee]) -> None:
    parts = [each.rows[: len(each.rows) - each.trial_rows] for each in trainees]
    series = [Series({TARGET: rows["y"]}, rows["index"] * spec.step_seconds) for rows in parts]
    for each, model in zip(trainees, fit_each(spec.model_spec(), series), strict=True):
        each.tried = True
        if isinstance(model, DataError):
            each.failure = str(model)
        elif not each.trial_rows:
            each.model = model
        else:
            each.errors = trial(model, each.rows[-each.trial_rows :], spec.step_seconds)
            each.model = model if wins(*each.errors) else None


def trial(challenger: Model, rows: Records, step: float) -> tuple[float, float]:
    """The challenger's and the incumbent's mean absolute error on rows later than both trainings.

    The incumbent's forecasts are those that it really served.
    """
    steps = challenger.stream().run(rows["y"].reshape(-1, 1).copy(), rows["index"] * step)
    served = np.isfinite(rows["yhat"])
    if not served.any():
        return np.nan, np.nan
    with np.errstate(over="ignore"):
        errors = np.abs([steps.judged_against.value[:, 0], rows["yhat"]] - rows["y"])
        ours, theirs = errors[:, served].mean(axis=1).tolist()
    return ours, theirs


def wins(challenger_mae: float, incumbent_mae: float) -> bool:
    return challenger_mae < (1 - MARGIN) * incumbent_mae


def _pack(spec: WatchSpec, trainees: list[_Trainee]) -> bytes:
    outcomes = [
        (each.slot, each.state["serial"], each.backfill is not None, each.tried, *each.errors)
        for each in trainees
    ]
    backfills = [each.backfill for each in trainees if each.backfill is not None]
    return TrainingResult(
        model_digest=spec.model_digest(),
        outcomes=np.array(outcomes, OUTCOME),
        failures=[each.failure for each in trainees],
        models=[each.model for each in trainees],
        backfill=np.concatenate([history.unanswered(0), *backfills]),
    ).dump()
