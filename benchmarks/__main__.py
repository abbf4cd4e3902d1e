"""Prints the tables of docs/benchmarks.md."""

import argparse
from pathlib import Path

from benchmarks import honesty, runs, speed

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=["runs", "honesty", "speed"])
parser.add_argument("--incidents", type=Path, default=Path(__file__).with_name("incidents"), help="a folder of cases")
parser.add_argument("--searches", type=int, default=12_000)
parser.add_argument("--plot", type=Path, help="where to draw the runs")

if __name__ == "__main__":
    options = parser.parse_args()
    tables = {
        "runs": lambda: runs.report(options.incidents, options.plot),
        "honesty": lambda: honesty.report(options.searches),
        "speed": speed.report,
    }
    for name in [options.only] if options.only else tables:
        print(f"\n## {name}\n")
        for line in tables[name]():
            print(line, flush=True)
