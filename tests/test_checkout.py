"""A checkout is the same on every system. Git for Windows sets `core.autocrlf` by default."""

import subprocess
from pathlib import Path

import pytest

from tests.harness import program

ROOT = Path(__file__).parent.parent


def git(*args):
    return subprocess.check_output([program("git"), "-C", ROOT, *args])


def test_autocrlf_changes_no_file(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    settings = ["-c", "core.autocrlf=true", "-c", "core.symlinks=false"]
    git(*settings, "checkout-index", "--all", f"--prefix={tmp_path.as_posix()}/")
    names = git("ls-files", "-z").decode().split("\0")[:-1]
    assert "deploy/container/adesn" in names
    changed = [
        name
        for name in names
        if (tmp_path / name).read_bytes() != git("cat-file", "blob", f":{name}")
    ]
    assert not changed
