"""Takes out of a message whatever differs between two runs that fail in the same way."""

from __future__ import annotations

import re

from bisect_deps.evidence.failures.orders import with_sorted_lists
from bisect_deps.evidence.failures.paths import with_steady_paths

_TIME = re.compile(
    r"""
      \d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z-]*   # 2026-01-01T10:00:00Z
    | \b\d\d?:\d\d:\d\d[\d.,]*                  # 10:11:12.5
    """,
    re.VERBOSE,
)
_ID = re.compile(
    r"""
      \b0x[0-9a-f]+                     # an address
    | \b[0-9a-f]{8}-[0-9a-f-]{27}       # a UUID
    | \b(?=[a-f]*\d)[0-9a-f]{8,}\b      # a hash, which has a digit where a word has none
    | \btmp\w{6,}                       # a temporary name
    | \?[\w-]+=[^\s'"]*                 # a URL's query
    """,
    re.VERBOSE | re.IGNORECASE,
)
# For example `pid=41` or `rank [3]`.
_LABELLED_NUMBER = re.compile(
    r"\b(?P<label>(?:pid|process|thread|worker|rank|port|line|gpu|device|cuda|trial|attempt)[\s=:#(\[-]*)\d+",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(?<![\w.])\d+(\.\d+)?[ ]?(ns|us|ms|s|sec|seconds|minutes)\b")
# Other short whole numbers stay: a 404 is not a 500.
_NUMBER = re.compile(
    r"""
      -?\d+(\.\d+)+\w*(\.(post|dev)\d+)*([+-]\w+)?    # a version or a measurement: 2.1.0+cu12, 3.02
    | \d{4,}
    """,
    re.VERBOSE,
)


def steady(text: str) -> str:
    """Return the text without its addresses, temporary names, pids, times, versions, measurements and sets' order."""
    return with_sorted_lists(_NUMBER.sub("<n>", steady_but_for_numbers(text)))


def steady_but_for_numbers(text: str) -> str:
    """Keep the measurements: `error 0.9` is news after `error 0.001`."""
    text = _TIME.sub("<time>", text)
    text = with_steady_paths(text)
    text = _ID.sub("<id>", text)
    text = _LABELLED_NUMBER.sub(r"\g<label><n>", text)
    text = _DURATION.sub("<n>", text)
    return " ".join(text.split())
