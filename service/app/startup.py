"""What a server and a worker both do first."""

import time

import sqlalchemy as sa

from adesn.service.app.config import Config
from adesn.service.app.services import Services
from adesn.service.base.errors import StartupError, Unavailable
from adesn.service.base.logs import configure_logs
from adesn.service.storage.migrate import migrate

DATABASE_WAIT_SECONDS = 60


def open_services(settings: Config) -> Services:
    """Open the stores and migrate them, giving a database that starts with us time to come up."""
    configure_logs(settings.log_level)
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        why = f"Cannot use {settings.data_dir} as the data folder: {error.strerror}."
        raise StartupError(why) from None
    services = Services(settings)
    deadline = time.monotonic() + DATABASE_WAIT_SECONDS
    while True:
        try:
            migrate(services.database)
            return services
        except Unavailable as error:
            if services.database.is_sqlite or time.monotonic() > deadline:
                raise StartupError(f"Cannot open the database: {error.__cause__}") from None
            time.sleep(1)
        except sa.exc.DBAPIError as error:
            raise StartupError(f"Cannot use the database: {error.orig}") from None
