"""The job that runs a backtest, and keeps its rows as a dataset."""

from datetime import UTC, datetime

from adesn.core import StreamOptions, backtest
from adesn.service.datasets.schemas import Dataset
from adesn.service.datasets.store import Datasets, describe_columns
from adesn.service.jobs.run import Run
from adesn.service.models.store import Models
from adesn.service.storage.database import Database
from adesn.service.storage.tables import new_id


def replay(datasets: Datasets, models: Models, database: Database, run: Run) -> None:
    _, file = models.file(run.model, run.version)
    model = models.load(file)
    source = datasets.get(run.request["datasets"][0])
    series = datasets.series(source, model.spec.columns)
    options = StreamOptions(**run.request["options"])
    outcome = backtest(model, series, run.request["start"], options, run.report)

    rows = outcome.series
    dataset = Dataset(
        id=new_id("ds"),
        name=f"Backtest of {run.model}, version {run.version}",
        created_at=datetime.now(UTC),
        rows=len(rows.values["alert"]),
        columns=describe_columns(rows.values, units={}),
        time_column=None if rows.time is None else "time",
        step_seconds=model.step_seconds,
        wall_clock=rows.wall_clock,
        dropped={},
        notes=[],
    )
    datasets.add(dataset, rows, job=run.id)
    about = {"source": source.id, "dataset": dataset.id, "options": run.request["options"]}
    result = outcome.report.model_dump(mode="json") | about
    with database.write() as connection:
        run.succeed(connection, result=result)
