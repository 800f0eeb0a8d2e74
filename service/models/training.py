"""The job that trains a version."""

from adesn.core import fit
from adesn.service.jobs.run import Run
from adesn.service.services import Services


def train(services: Services, run: Run) -> None:
    spec = services.models.get(run.model).spec
    ids = run.request["datasets"]
    series = [services.datasets.series(services.datasets.get(each), spec.columns) for each in ids]
    model = fit(spec, series, run.report)
    # The version and the job's success commit together, so a job that runs twice adds one version.
    with services.models.adding_version(run.model, model, ids) as (connection, version):
        run.succeed(connection, version=version)
