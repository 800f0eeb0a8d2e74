import pytest

from adesn.service.app import backup
from adesn.service.app.backup import back_up
from adesn.service.base.errors import StartupError
from adesn.service.base.settings import Settings


def test_a_file_deleted_during_a_backup_is_not_taken_for_a_lost_one(
    sqlite_server, tmp_path, monkeypatch
):
    api = sqlite_server.api
    deleted, lost = (api.upload({"cpu": [1, 2, 3]}) for _ in range(2))
    (sqlite_server.data_dir / "datasets" / f"{lost}.parquet").unlink()
    snapshot = backup._snapshot

    def snapshot_then_delete(*paths):
        names = snapshot(*paths)
        api.delete(f"/v1/datasets/{deleted}")
        return names

    monkeypatch.setattr(backup, "_snapshot", snapshot_then_delete)
    missing = back_up(Settings(data_dir=sqlite_server.data_dir), tmp_path)
    api.ok("DELETE", f"/v1/datasets/{lost}")
    assert missing == [f"datasets/{lost}.parquet"]
    assert deleted.encode() not in (tmp_path / "adesn.sqlite").read_bytes()


def test_a_backup_overwrites_nothing_and_needs_a_database(sqlite_server, tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(StartupError, match="not empty"):
        back_up(Settings(data_dir=sqlite_server.data_dir), tmp_path)
    with pytest.raises(StartupError, match="no database"):
        back_up(Settings(data_dir=tmp_path), tmp_path / "copy")
    with pytest.raises(StartupError, match="pg_dump"):
        back_up(Settings(database_url="postgresql://adesn@127.0.0.1/adesn"), tmp_path / "copy")
