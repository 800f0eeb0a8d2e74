"""Data written by earlier releases opens, and goes on predicting what it did then."""

import json
import shutil

import pytest

from tests.fixtures import backup, killed
from tests.fixtures.clients import ENV, NO_WORKER
from tests.fixtures.records import STORED, assert_as_recorded, assert_holds, read_record

# Processors differ in the last bits of single precision. The series' noise is 0.5.
TOLERANCE = {"abs": 0.005}


def each_release(part):
    folders = sorted(STORED.glob(f"*/{part}"))
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.parent.name)


@each_release("data")
def test_a_backup_opens_and_carries_on(folder, start_server, tmp_path):
    record = json.loads((folder.parent / "recorded.json").read_text())
    shutil.copytree(folder, tmp_path / "server" / "data")
    found = backup.carry_on(start_server(ENV | NO_WORKER).api, record["given"])
    assert_holds(found, record["expected"], TOLERANCE, "reply")


@each_release("sqlite")
def test_a_killed_servers_folder_opens_and_carries_on(folder, start_server, tmp_path):
    record = read_record(folder)
    server = start_server(killed.unpack(folder, tmp_path / "server" / "data"))
    assert_as_recorded(killed.carry_on(server, record["given"]), record)


@each_release("postgresql")
def test_a_killed_servers_database_opens_and_carries_on(folder, start_server, postgres, tmp_path):
    record = read_record(folder)
    server = start_server(killed.unpack(folder, tmp_path / "server" / "data", postgres))
    assert_as_recorded(killed.carry_on(server, record["given"]), record)
