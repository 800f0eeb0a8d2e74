import os
import tempfile

from adesn.service.app.sweeping import sweep
from tests.parts.jobs import NO_WORKER, imported_model

STRAYS = ["models/model_1.joblib", "datasets/ds_1.parquet", "models/model_2.joblib.ab.partial"]


def plant(folder, names, old=True):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")
    for path in folder.rglob("*") if old else ():
        os.utime(path, (0, 0))


def left(folder):
    return {path.relative_to(folder).as_posix() for path in folder.glob("[md]*/*")}


def test_old_files_with_no_record_are_removed(start_service, tmp_path, monkeypatch):
    service = start_service(NO_WORKER)
    imported_model(service.api)
    service.api.upload({"cpu": [1, 2]})
    folder, recorded = service.data_dir, left(service.data_dir)
    plant(folder, [*STRAYS, "models/notes.txt", "tmp/adesn-upload-a/upload"])
    plant(folder, ["models/model_3.joblib", "tmp/adesn-upload-b/upload"], old=False)
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp"))
    sweep(service.services.database, service.services.files)
    assert left(folder) == recorded | {"models/notes.txt", "models/model_3.joblib"}
    assert [path.name for path in (folder / "tmp").iterdir()] == ["adesn-upload-b"]


def test_files_that_another_database_may_own_are_kept(start_service, tmp_path):
    plant(tmp_path / "store", STRAYS)
    service = start_service(NO_WORKER | {"ADESN_FILES_URL": str(tmp_path / "store")})
    for _ in range(2):
        sweep(service.services.database, service.services.files)
        assert left(tmp_path / "store") & set(STRAYS) == set(STRAYS[:2])
        imported_model(service.api)
