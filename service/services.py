"""The service's parts, built once in each process and handed to whatever needs them."""

import asyncio

from adesn.service.datasets.store import Datasets
from adesn.service.health.metrics import Metrics
from adesn.service.jobs.store import Jobs
from adesn.service.models.store import Models
from adesn.service.monitoring.monitor import Monitor
from adesn.service.sessions.stepping import Stepper
from adesn.service.sessions.store import Sessions
from adesn.service.settings import Settings
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.database = Database(settings)
        self.files = Files(settings)
        self.metrics = Metrics()
        # Set once the kernel is loaded. Calling it sooner would block the event loop.
        self.warm = asyncio.Event()
        # Set at SIGTERM, so that long waits end and the server can drain.
        self.stopping = asyncio.Event()
        # Reading a file takes several times its size in memory, so uploads take turns.
        self.reading_slots = asyncio.Semaphore(2)

        self.datasets = Datasets(self.database, self.files)
        self.jobs = Jobs(self.database, self.datasets, settings)
        self.models = Models(self.database, self.files)
        self.sessions = Sessions(self.database, self.models, self.limits)
        self.stepper = Stepper(self.database, self.models, self.metrics, settings, self.warm)
        self.monitor = Monitor(self.database, settings)
