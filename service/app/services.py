"""The service's parts, built once in each process. Each is handed the others that it needs."""

from adesn.service.app.config import Config
from adesn.service.app.errands import Errands
from adesn.service.base.instruments import Instruments
from adesn.service.base.lifecycle import Lifecycle
from adesn.service.datasets.store import Datasets
from adesn.service.incidents.mutes import Mutes
from adesn.service.incidents.store import Incidents
from adesn.service.jobs.store import Jobs
from adesn.service.metrics.exposition import Exposition
from adesn.service.models.store import Models
from adesn.service.sessions.dependants import SessionsOfModels
from adesn.service.sessions.incidents import SessionIncidents
from adesn.service.sessions.stepping import Stepper
from adesn.service.sessions.store import Sessions
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files
from adesn.service.watches.incidents import WatchIncidents
from adesn.service.watches.monitor import Monitor
from adesn.service.watches.store import Watches
from adesn.service.web.uploads import Uploads


class Services:
    def __init__(self, settings: Config) -> None:
        self.settings = settings
        self.limits = limits = settings.limits
        self.lifecycle = Lifecycle()
        self.instruments = Instruments()
        self.database = database = Database(settings)
        self.files = Files(settings)
        self.uploads = Uploads(limits)
        self.exposition = Exposition()
        self.errands = Errands()

        self.datasets = Datasets(database, self.files)
        self.jobs = Jobs(database, settings, self.datasets.delete_made_by)
        self.models = Models(database, self.files, SessionsOfModels(database, limits), limits)
        self.sessions = Sessions(database, self.models, limits)
        self.mutes = mutes = Mutes(database, limits)
        self.stepper = Stepper(
            database, self.models, mutes, self.instruments, settings, self.lifecycle
        )
        watches = Watches(database, settings)
        self.monitor = Monitor(database, watches, self.jobs, mutes, settings)
        sources = (
            SessionIncidents(database, self.models, limits),
            WatchIncidents(database, self.monitor),
        )
        self.incidents = Incidents(database, mutes, *sources, limits)

    def by_class(self) -> dict[type, object]:
        """What routes can ask for as `Wired`."""
        return {type(part): part for part in (self, *vars(self).values())}
