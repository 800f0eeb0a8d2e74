import io

import numpy as np
import pytest

from adesn.core import Series
from adesn.service.base.errors import Conflict, Damaged, StartupError, Unavailable
from adesn.service.base.settings import Settings
from adesn.service.datasets import parquet
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    files = Files(Settings(data_dir=tmp_path))
    files.write("a", b"old")

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(Unavailable, match="No space left"):
        files.write("a", b"new")
    assert files.read("a") == b"old"
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_file_whose_record_is_refused_is_removed(tmp_path):
    settings = Settings(data_dir=tmp_path)
    files = Files(settings)
    with pytest.raises(Conflict), files.storing("a", b"content", Database(settings)):
        raise Conflict("refused")
    with pytest.raises(Damaged, match="missing"):
        files.read("a")


def test_an_unknown_kind_of_store_is_named():
    with pytest.raises(StartupError, match="ADESN_FILES_URL"):
        Files(Settings(files_url="nonsense://place"))


def test_a_dataset_from_a_newer_release_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(parquet, "FORMAT", parquet.FORMAT + 1)
        content = parquet.encode(Series({"cpu": np.arange(3.0)}))
    with pytest.raises(Damaged, match="newer ADESN"):
        parquet.decode(io.BytesIO(content), ["cpu"], 0, 3)
