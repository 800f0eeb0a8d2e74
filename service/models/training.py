"""The job that trains a version."""

from adesn.core import fit
from adesn.service.datasets.store import Datasets
from adesn.service.jobs.run import Run
from adesn.service.models.store import Models


def train(datasets: Datasets, models: Models, run: Run) -> None:
    spec = models.get(run.model).spec
    ids = run.request["datasets"]
    series = [datasets.series(datasets.get(each), spec.columns) for each in ids]
    model = fit(spec, series, run.report)
    # The version and the job's success commit together, so a job that runs twice adds one version.
    with models.adding_version(run.model, model, ids) as (connection, version):
        run.succeed(connection, version=version)
