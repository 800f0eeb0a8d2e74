"""The job that trains a version."""

import numpy as np

from adesn.core import Series, fit
from adesn.core.state.clock import from_wall_clock, zone_table
from adesn.service.datasets.store import Datasets
from adesn.service.incidents.mutes import Mutes, covered, matching
from adesn.service.incidents.windows import Window
from adesn.service.jobs.run import Run
from adesn.service.metrics.labels import NAME, metric_name
from adesn.service.models.schemas import Source
from adesn.service.models.store import Models


def train(datasets: Datasets, models: Models, mutes: Mutes, run: Run) -> None:
    spec = models.get(run.model).spec
    used = [datasets.get(each) for each in run.request["datasets"]]
    labels = ({NAME: metric_name(name), "model": run.model} for name in spec.targets)
    windows = matching(mutes.rules(), *labels)
    series = [
        _unmuted(datasets.series(each, spec.columns), windows, spec.timezone) for each in used
    ]
    model = fit(spec, series, run.report)
    sources = [Source(id=each.id, name=each.name, rows=each.rows) for each in used]
    # The version and the job's success commit together, so a job that runs twice adds one version.
    with models.adding_version(run.model, model, sources) as (connection, version):
        run.succeed(connection, version=version)


def _unmuted(series: Series, windows: list[Window], timezone: str) -> Series:
    if not windows or series.time is None:
        return series
    times = from_wall_clock(series.time, zone_table(timezone)) if series.wall_clock else series.time
    muted = covered(windows, times)
    values = {name: np.where(muted, np.nan, column) for name, column in series.values.items()}
    return Series(values, series.time, series.wall_clock)
