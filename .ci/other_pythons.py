"""Prints the path of Python 3.10 and of the newest Python on this machine, unless that is the one running."""

import sys

from bisect_deps.engine.bench import Bench
from bisect_deps.model.options import Options

find = Bench(Options()).find_python
oldest, newest = find("3.10"), next(filter(None, (find(f"3.{minor}") for minor in range(16, 10, -1))), None)
if not oldest:
    print("Python 3.10 is not here, and is not tested", file=sys.stderr)
for python in filter(None, (oldest, newest)):
    if python.executable != sys.executable:
        print(python.executable)
