"""Data written by earlier releases opens, and goes on predicting what it did then."""

import json
import shutil

from tests.fixtures import backup
from tests.fixtures.clients import ENV
from tests.fixtures.records import assert_holds, each_release
from tests.parts.jobs import NO_WORKER

# Processors differ in the last bits of single precision. The series' noise is 0.5.
TOLERANCE = {"abs": 0.005}


@each_release("data")
def test_a_backup_opens_and_carries_on(folder, start_service, tmp_path):
    record = json.loads((folder.parent / "recorded.json").read_text())
    shutil.copytree(folder, tmp_path / "server" / "data")
    found = backup.carry_on(start_service(ENV | NO_WORKER).api, record["given"])
    assert_holds(found, record["expected"], TOLERANCE, "reply")
