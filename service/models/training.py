"""The job that trains a version."""

from adesn.core import fit
from adesn.service.datasets.store import Datasets
from adesn.service.jobs.run import Run
from adesn.service.models.schemas import Source
from adesn.service.models.store import Models


def train(datasets: Datasets, models: Models, run: Run) -> None:
    spec = models.get(run.model).spec
    used = [datasets.get(each) for each in run.request["datasets"]]
    model = fit(spec, [datasets.series(each, spec.columns) for each in used], run.report)
    sources = [Source(id=each.id, name=each.name, rows=each.rows) for each in used]
    # The version and the job's success commit together, so a job that runs twice adds one version.
    with models.adding_version(run.model, model, sources) as (connection, version):
        run.succeed(connection, version=version)
