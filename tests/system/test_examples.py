"""The manual's examples run.

Blocks marked `sh` or `python` run in order, in an empty folder, beside a server. Commands that
cannot run here, such as those that start a server or need Docker, are marked `console`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import program
from tests.test_docs import PAGES


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("sh")
def test_shell_examples_run(page, sqlite_server, tmp_path):
    bash, _, _ = map(program, ("bash", "curl", "jq"))
    script = "\n".join(blocks(page, "sh"))
    script = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{sqlite_server.port}", script)
    strict = 'set -eo pipefail; curl() { command curl --noproxy "*" --fail-with-body "$@"; }\n'
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"ADESN_URL": sqlite_server.url, "PATH": path}
    command = [bash, "-c", strict + script]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    assert '"failed"' not in done.stdout


@pages_with("python")
def test_python_examples_run(page, tmp_path):
    command = [sys.executable, "-W", "error", "-c", "\n".join(blocks(page, "python"))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
