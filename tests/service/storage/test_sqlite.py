import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from adesn.service.base.errors import StartupError
from adesn.service.base.settings import Settings
from adesn.service.storage.database import Database
from adesn.service.storage.writer import Writer


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_steps_are_synced_by_default_and_no_commit_checkpoints(tmp_path, anyio_backend):
    settings = Settings(data_dir=tmp_path)
    writer = Writer(Database(settings), fsync=settings.fsync_steps)

    def pragmas(sql):
        return [sql.rows(f"PRAGMA {name}")[0][0] for name in ("synchronous", "wal_autocheckpoint")]

    assert await writer.transact(pragmas, brief=True) == [2, 0]  # FULL, and never
    writer.close()


def test_no_connection_can_write_during_a_checkpoint(tmp_path):
    database, refused = Database(Settings(data_dir=tmp_path)), []
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE t AS SELECT zeroblob(1000000)")

    @sa.event.listens_for(database.engine, "before_cursor_execute")
    def race(_connection, _cursor, statement, *_):
        if "wal_checkpoint" in statement:
            other = sqlite3.connect(database.url.database, timeout=0)
            with closing(other), pytest.raises(sqlite3.OperationalError) as error:
                other.execute("DELETE FROM t")
            refused.append(error)

    database.checkpoint()
    assert [str(each.value) for each in refused] == ["database is locked"]
    assert (tmp_path / "adesn.sqlite").stat().st_size > 1_000_000


def test_an_old_sqlite_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(StartupError, match=r"3\.31\.1.*3\.35"):
        Database(Settings(data_dir=tmp_path))
