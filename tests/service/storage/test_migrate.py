import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from adesn.service.app import services  # noqa: F401 - declares every feature's tables.
from adesn.service.base.errors import StartupError
from adesn.service.base.settings import Settings
from adesn.service.storage.database import Database
from adesn.service.storage.migrate import migrate
from adesn.service.storage.tables import metadata


@pytest.fixture
def database(tmp_path, new_database):
    url = new_database().get("ADESN_DATABASE_URL")
    opened = Database(Settings(data_dir=tmp_path, database_url=url))
    yield opened
    opened.engine.dispose()


def test_migrations_build_the_declared_tables(database):
    migrate(database)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_second_replica_waits_for_the_first_ones_migration(database):
    migrating, waiting = threading.Event(), threading.Event()

    @sa.event.listens_for(database.engine, "before_cursor_execute")
    def hold_the_first(connection, cursor, statement, *_):
        if "CREATE TABLE models" in statement:
            assert not migrating.is_set(), "both replicas ran the migration"
            migrating.set()
            assert waiting.wait(60)
        elif migrating.is_set() and ("IMMEDIATE" in statement or "advisory" in statement):
            waiting.set()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(migrate, database)
        assert migrating.wait(60)
        migrate(database)
        first.result()


def test_an_interrupted_migration_leaves_nothing_behind(database):
    def interrupt(connection, cursor, statement, *_):
        if "CREATE TABLE sessions" in statement:
            raise KeyboardInterrupt

    sa.event.listen(database.engine, "before_cursor_execute", interrupt)
    with pytest.raises(KeyboardInterrupt):
        migrate(database)
    sa.event.remove(database.engine, "before_cursor_execute", interrupt)
    assert sa.inspect(database.engine).get_table_names() == []
    migrate(database)


def test_a_newer_database_is_refused(database):
    migrate(database)
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StartupError, match=r"newer ADESN \(schema 9999"):
        migrate(database)
