"""What each kind of job does. A handler ends by calling `run.succeed`, and may be run again."""

from collections.abc import Callable, Mapping

from adesn.service.backtests.job import replay
from adesn.service.jobs.run import Run
from adesn.service.models.training import train
from adesn.service.monitoring.tending import JOB_KIND
from adesn.service.monitoring.training import train_fleet
from adesn.service.services import Services

HANDLERS: Mapping[str, Callable[[Services, Run], None]] = {
    "train": train,
    "backtest": replay,
    JOB_KIND: train_fleet,
}
