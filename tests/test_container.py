"""What can be checked of the container without building it."""

import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from adesn.service.base.settings import Settings
from tests.harness import program

ROOT = Path(__file__).parents[1]
V3 = "fpu sse4_2 avx avx2 bmi1 bmi2 f16c fma abm movbe"


def test_the_pins_satisfy_every_dependency():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["s3"]
    ):
        assert pins[needed.name] in needed.specifier, needed


@pytest.mark.parametrize(
    ("line", "levels"),
    [
        (
            f"flags : {V3} avx512f avx512bw avx512cd avx512dq avx512vl",
            "x86-64-v4 x86-64-v3 generic",
        ),
        (f"flags : {V3} avx512f avx512cd", "x86-64-v3 generic"),
        (f"flags : {V3.replace('fma', 'fma4')}", "generic"),
        ("Features : fp asimd", "generic"),
    ],
)
def test_no_kernel_is_chosen_that_the_processor_cannot_run(tmp_path, line, levels):
    (tmp_path / "cpuinfo").write_text(f"processor : 0\n{line}\n")
    command = [program("sh"), ROOT / "deploy/container/cpu-levels", tmp_path / "cpuinfo"]
    assert subprocess.check_output(command, text=True).split() == levels.split()


def test_compose_publishes_on_loopback_only_and_names_real_things():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    known = {f"ADESN_{name.upper()}" for name in Settings.model_fields} | {"ADESN_CONFIG"}
    assert services["postgres"]["network_mode"] == "none"  # It asks for no password.
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for name in service.get("environment", ()):
            assert not name.startswith("ADESN_") or name.removesuffix("_FILE") in known
        for volume in service.get("volumes", ()):
            assert not volume.startswith(".") or (ROOT / volume.partition(":")[0]).exists()
