"""Data folders written by earlier releases open, and go on predicting what they did then."""

import json
import shutil

import pytest

from tests.fixtures.generate import ENV, STORED, carry_on
from tests.parts.jobs import NO_WORKER

# Processors differ in the last bits of single precision. The series' noise is 0.5.
TOLERANCE = 0.005


def assert_holds(found, expected, where="reply"):
    """A later release may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for index, (one, other) in enumerate(zip(found, expected, strict=True)):
            assert_holds(one, other, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=TOLERANCE), where
    else:
        assert found == expected, where


def test_every_stored_folder_opens_and_carries_on(start_service, tmp_path):
    releases = sorted(STORED.glob("*/recorded.json"))
    assert releases, "Write one with `python -m tests.fixtures.generate`."
    for file in releases:
        release, recorded = file.parent.name, json.loads(file.read_text())
        shutil.copytree(file.parent / "data", tmp_path / release / "data")
        api = start_service(ENV | NO_WORKER, folder=release).api
        assert_holds(carry_on(api, recorded["given"]), recorded["expected"], release)
