"""What each kind of job does."""

from functools import partial

from adesn.service.app.services import Services
from adesn.service.backtests.job import replay
from adesn.service.jobs.execute import Handlers
from adesn.service.models.training import train
from adesn.service.watches.upkeep.result import JOB_KIND
from adesn.service.watches.upkeep.training import train_fleet


def handlers(services: Services) -> Handlers:
    return {
        "train": partial(train, services.datasets, services.models, services.mutes),
        "backtest": partial(replay, services.datasets, services.models, services.database),
        JOB_KIND: partial(train_fleet, services.database, services.mutes, services.settings),
    }
