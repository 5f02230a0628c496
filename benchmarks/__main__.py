"""Run the benchmarks, print their tables and save them in benchmarks/results."""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from benchmarks.runner import MeasurementError, Workspace, describe_machine, report_table
from benchmarks.scenarios import SCENARIOS
from benchmarks.sections import DEFAULT_SECTIONS, SECTIONS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"sections ({', '.join(SECTIONS)}) and scenarios (A.III, 'C.*'); "
        "by default every scenario, and every section but forms",
    )
    names = parser.parse_args().names
    patterns = [name for name in names if name not in SECTIONS]
    for pattern in patterns:
        if not any(fnmatchcase(scenario, pattern) for scenario in SCENARIOS):
            parser.error(f"{pattern!r} is neither a section nor a scenario; see --help")
    selected = [s for s in SCENARIOS if any(fnmatchcase(s, p) for p in patterns or ["*"])]

    report_table("machine", describe_machine())
    with tempfile.TemporaryDirectory() as directory:  # untimed: writes the bytecode
        Workspace(Path(directory)).create_caches().run_task("by_hand.time_imports")
    has_failed = False
    for section in [name for name in names if name in SECTIONS] or DEFAULT_SECTIONS:
        start, tables = time.perf_counter(), defaultdict(list)
        print(f"\n{section}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as directory:
            try:
                for name, row in SECTIONS[section](Workspace(Path(directory)), selected):
                    tables[name].append(row)
            except MeasurementError as error:  # keep what was measured, and the other sections
                print(error, file=sys.stderr)
                has_failed = True
        for name, rows in tables.items():
            report_table(name, pd.DataFrame(rows), merge=bool(patterns) and "scenario" in rows[0])
        print(f"\n{section} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
