"""Kill servers and workers during steps, samples, trainings and promotions.

python -m benchmarks.kills [--kills 100] [--database sqlite|postgresql]
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.kills.trial import Tally, trial
from tests.harness import Postgres


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    names = [name.replace("_", " ") for name in vars(Tally())]
    print("| database | replicas | kills |", " | ".join(names), "|")
    print("| --- " * (3 + len(names)) + "|", flush=True)
    faults = 0
    for database in options.database or ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            env, replicas = {}, 1
            if database == "postgresql":
                env = {"ADESN_DATABASE_URL": stack.enter_context(Postgres()).new_database()}
                replicas = 2
            tally = trial(folder, env, replicas, options.kills, options.seed)
        cells = [replicas, options.kills, *vars(tally).values()]
        print(f"| {database} |", " | ".join(f"{cell:,}" for cell in cells), "|", flush=True)
        faults += tally.faults
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
