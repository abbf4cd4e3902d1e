"""The line that stops an install script when a pin did not hold."""

from __future__ import annotations

import shlex

from bisect_deps.pins.editor import Entry

TAG = "# bisect-deps guard:"
_CHECK = (
    "import re, sys, importlib.metadata as m; name, wanted, file = sys.argv[1:]; "
    'found = next((d.version for d in m.distributions(name=name)), "none"); '
    'key = lambda v: [int(n) for n in re.findall("[0-9]+", v.split("+")[0])]; '
    'key(found) {operator} key(wanted) or sys.exit("found %s %s, but %s%s is needed: install that, and see the comment '
    'above its pin in %s" % (name, found, name, wanted, file))'
)


def guard_command(python: str, entry: Entry, file: str) -> str | None:
    """`|| exit 1` stops the script with or without `set -e`."""
    clause = next(iter(entry.requirement.specifier), None)
    if not clause:
        return None
    words = shlex.join(["-c", _CHECK.format(operator=clause.operator), entry.name, str(clause), " ".join(file.split())])
    return f"{python} {words} || exit 1  {TAG} {entry.name}"
