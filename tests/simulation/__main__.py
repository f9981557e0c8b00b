import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.databases import PostgresSchema, SqliteFile
from tests.simulation.run import SeedFailed, simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    options = parser.parse_args()
    counts, failed = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        is_file = options.database == "sqlite"
        database = SqliteFile(Path(folder, "perdure.db")) if is_file else PostgresSchema()
        began = time.process_time()
        for seed in range(options.first, options.first + options.seeds):
            try:
                counts += simulate(seed, database).counts
            except SeedFailed as failure:
                failed.append(seed)
                if options.seeds == 1:
                    traceback.print_exc()
                print(failure, flush=True)
        each = (time.process_time() - began) / max(options.seeds, 1)
    for name, count in sorted(counts.items()):
        print(f"{count:>10,} {name}")
    print(f"{options.seeds:,} seeds, {each * 1000:.0f} ms of CPU each; failed: {failed or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
