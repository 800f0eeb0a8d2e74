"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa
import structlog

from adesn.service.base.errors import StartupError, Unavailable
from adesn.service.base.settings import Settings

log = structlog.get_logger(__name__)

LOCK_WAIT_SECONDS = 15
LEAST_SQLITE = (3, 35, 0)  # for RETURNING
# They keep a frozen replica from holding locks for ever. They are set for each transaction, since
# behind a pooler the next may run on another connection.
TIMEOUTS = (
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';"
    " SET LOCAL idle_in_transaction_session_timeout = '60s'"
)
SQLITE_FILE = "adesn.sqlite"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = open_engine(self.url)
        driver = self.engine.dialect.loaded_dbapi
        self.failures: tuple[type[Exception], ...] = (
            sa.exc.OperationalError,
            sa.exc.InterfaceError,
            sa.exc.TimeoutError,
            # Among them a PostgreSQL that has turned read-only, as it does in a failover.
            sa.exc.InternalError,
            driver.InternalError,
            driver.OperationalError,
            driver.InterfaceError,
        )

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one moment of the database."""
        with self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ").begin()
            yield connection

    @contextmanager
    def write(self, fsync: bool = True) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends.

        SQLite makes steps wait while it syncs, so what a power cut may lose goes without.
        """
        with self._connect() as connection, connection.begin():
            if self.is_sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if fsync else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def now(self) -> sa.ColumnElement[float]:
        """Epoch seconds by the one clock that every machine sees."""
        if self.is_sqlite:
            return sa.literal(time.time())
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)

    def checkpoint(self) -> None:
        try:
            checkpoint(self.engine)
        except self.failures as error:
            raise self.unavailable(error) from error

    def unavailable(self, error: Exception) -> Unavailable:
        cause = str(getattr(error, "orig", None) or error)
        log.warning("database unavailable", cause=cause)
        # PostgreSQL's messages name hosts and users, so only the log gets them.
        why = f" ({cause})" if self.is_sqlite else ""
        return Unavailable(f"The database is unavailable{why}. Try again shortly.")

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except self.failures as error:
            raise self.unavailable(error) from error


class Sql:
    """Plain SQL with `?` parameters, for paths where SQLAlchemy would cost more than the query."""

    def __init__(self, driver_connection: Any) -> None:
        self._cursor = driver_connection.cursor()
        self._era: object = None
        self.is_sqlite = isinstance(driver_connection, sqlite3.Connection)
        # SQLite has no row locks: a writer holds the whole database.
        self.for_update = "" if self.is_sqlite else " FOR UPDATE"

    @classmethod
    def within(cls, connection: sa.Connection) -> "Sql":
        return cls(connection.connection.driver_connection)

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        self._cursor.execute(self._styled(statement), parameters)

    def run_many(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(self._styled(statement), parameters)

    def rows(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        self.run(statement, parameters)
        found: list[tuple[Any, ...]] = self._cursor.fetchall()
        return found

    def rows_among(self, query: str, column: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Run a query whose `{}` stands for the test that `column` is one of `values`."""
        if len(values) == 1:
            return self.rows(query.format(f"{column} = ?"), values)
        if self.is_sqlite:
            test = f"{column} IN (SELECT value FROM json_each(?))"
            return self.rows(query.format(test), (orjson.dumps(values).decode(),))
        return self.rows(query.format(f"{column} = ANY(?)"), (list(values),))

    def json(self, stored: Any) -> Any:
        """The value in a JSON column, which SQLite gives as text."""
        return orjson.loads(stored) if self.is_sqlite and stored is not None else stored

    def era(self) -> object:
        """The same object for as long as no other connection can have changed anything."""
        if not self.is_sqlite:
            return object()
        version = self.rows("PRAGMA data_version")
        if version != self._era:
            self._era = version
        return self._era

    def _styled(self, statement: str) -> str:
        return statement if self.is_sqlite else statement.replace("?", "%s")


def open_engine(url: sa.URL) -> sa.Engine:
    return _sqlite_engine(url) if url.get_backend_name() == "sqlite" else _postgresql_engine(url)


def checkpoint(engine: sa.Engine) -> None:
    """Move SQLite's write-ahead log into its file. No connection does so by itself.

    Before 3.51.3, a checkpoint that races a commit can lose it (sqlite.org/wal.html, "the
    WAL-reset bug"). So one connection holds the write lock while another checkpoints.
    """
    if engine.dialect.name == "sqlite":
        with engine.connect() as holder, engine.connect() as mover:
            holder.exec_driver_sql("BEGIN IMMEDIATE")
            mover.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < LEAST_SQLITE:
        found, least = (".".join(map(str, v)) for v in (sqlite3.sqlite_version_info, LEAST_SQLITE))
        raise StartupError(
            f"This Python has SQLite {found}, and ADESN needs {least} or later. "
            "Use a newer Python, the container, or PostgreSQL."
        )
    engine = sa.create_engine(
        url, connect_args={"timeout": LOCK_WAIT_SECONDS}, max_overflow=-1, hide_parameters=True
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        _use_wal(connection)
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA wal_autocheckpoint=0")
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute(f"PRAGMA journal_size_limit={64 * 2**20}")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    # Switching a new database to WAL does not wait for its lock as other statements do.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def is_busy(error: Exception) -> bool:
    """Whether another SQLite connection holds the lock."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    # These keep a cut cable from holding requests for ever.
    defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
    engine = sa.create_engine(
        url.update_query_dict({**defaults, **url.query}),
        connect_args={"prepare_threshold": None},  # A pooler would lose prepared statements.
        pool_pre_ping=True,
        pool_timeout=LOCK_WAIT_SECONDS,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "begin")
    def limit(connection: sa.Connection) -> None:
        driver: Any = connection.connection.driver_connection
        if not driver.autocommit:
            driver.execute(TIMEOUTS)

    return engine


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / SQLITE_FILE))
    expected = "ADESN_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        raise StartupError(expected) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise StartupError(expected)
