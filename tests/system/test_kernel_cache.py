"""Compiled kernels are kept exactly as long as their source stands, wherever there is room."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.core.test_fingerprint import PARTS

KERNEL = """
from adesn.core.numeric.jit import entry
from package.deep import parts

@entry
def kernel(x):
    return parts.scaled(x)
"""

RUN = "from package.main import kernel; print(kernel(5), len(kernel.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package" / "deep").mkdir(parents=True)
    (tmp_path / "package" / "main.py").write_text(KERNEL)
    (tmp_path / "package" / "deep" / "parts.py").write_text(PARTS)
    return tmp_path / "package"


def run(package, script=RUN, **env):
    """The kernel's result in a new process, and whether it came from the cache."""
    inherited = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", script]
    output = subprocess.check_output(command, cwd=package.parent, env=inherited | env)
    result, hits = map(int, output.split())
    return result, bool(hits)


def test_a_change_in_a_subfolder_is_compiled_and_a_comment_is_not(package):
    parts = package / "deep" / "parts.py"
    assert run(package) == (10, False)
    parts.write_text(f"# A comment.\n{PARTS}")
    (package / "main.py").write_text(f"# Another.\n{KERNEL}")
    assert run(package) == (10, True)
    parts.write_text(PARTS.replace("FACTOR = 2", "FACTOR = 3"))
    assert run(package) == (15, False)


@pytest.fixture
def homeless(package, tmp_path):
    """Variables under which only the temporary folder can be written, even by root."""
    blocked = package / "__pycache__"
    blocked.touch()
    (tmp_path / "tmp").mkdir()
    return {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(tmp_path / "tmp")}


def test_a_read_only_install_with_no_home_caches_in_a_private_folder(package, homeless):
    assert [run(package, **homeless) for _ in range(2)] == [(10, False), (10, True)]
    [folder] = Path(homeless["TMPDIR"]).iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    folder.chmod(0o777)  # Now anyone could have put code there, and no folder is left.
    assert run(package, **homeless) == (10, False)
