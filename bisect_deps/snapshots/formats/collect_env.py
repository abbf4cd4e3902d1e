"""The report of `collect_env`, from PyTorch or vLLM. It lists only the packages that its authors care about."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.conda_rows import row_in_columns
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.mentions import VERSION
from bisect_deps.snapshots.pasted import (
    Line,
    ListCollector,
    all_lines,
    without_comment,
)
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_TAG = re.compile(r"\[(pip3?|conda)\]\s")
_SIGN = re.compile(r"\[(?:pip3?|conda)\]\s+(?:Could not collect|No relevant packages|[\w.-]+(?:==|\s+\(?)\d)")
_NOTHING = ("Could not collect", "No relevant packages")
_NEXT_SECTION = re.compile(r"ROCM Version|```|</details>")  # older vLLM prints no newline after the last package
_PIN = re.compile(r"(?P<name>[^\s=]+)(?:===?|\s+\(?)(?P<version>[^\s()]+)\)?")  # lib==1.0, or once `lib (1.0)`
_VLLM = re.compile(rf"vLLM Version\s*:\s*({VERSION})")
_FACTS = {
    "Python": re.compile(r"Python version\s*:\s*(\d+\.\d+(?:\.\d+)?)"),
    "PyTorch's CUDA": re.compile(r"CUDA used to build PyTorch\s*:\s*(\d[\d.]*)"),
    "CUDA runtime": re.compile(r"CUDA runtime version\s*:\s*(\d[\d.]*)"),
    "NVIDIA driver": re.compile(r"Nvidia driver version\s*:\s*(\d[\d.]*)"),
}


def recognises(document: Document) -> bool:
    if "[pip" not in document.text and "[conda]" not in document.text:
        return False
    return any(_SIGN.search(without_comment(line.text)) for line in all_lines(document))


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    found.mark_partial("collect_env shows only some libraries")
    tagged = list(_tagged(document))
    for tag, line in tagged:
        if tag != "conda":
            _add_pin(found, line)
    # conda may speak of another environment than the one that ran the report, so pip's word counts where there is one.
    pip_spoke = bool(found.packages)
    for tag, line in tagged:
        if tag == "conda":
            _add_conda(found, line, pip_spoke=pip_spoke)
    _add_headings(found, document)
    return found.snapshot()


def _tagged(document: Document) -> Iterator[tuple[str, Line]]:
    """Yield each entry with its tag. A report that was pasted without a code fence has them all on one line."""
    for line in all_lines(document):
        _, *parts = _TAG.split(without_comment(line.text))
        for tag, rest in zip(parts[::2], parts[1::2], strict=True):
            text = _NEXT_SECTION.split(rest, maxsplit=1)[0].strip()
            if not text.startswith(_NOTHING):
                yield tag, replace(line, text=text)


def _add_pin(found: ListCollector, line: Line) -> None:
    pin = _PIN.fullmatch(line.text)
    if not pin:
        raise line.is_not("a package as collect_env prints it: `[pip3] name==version`")
    found.add(Package(pin["name"], pin["version"]), line.place)


def _add_conda(found: ListCollector, line: Line, *, pip_spoke: bool) -> None:
    row = row_in_columns(line.text)
    if not row:
        raise line.is_not("a package as collect_env prints it: `[conda] name version build`")
    if not row.is_from_pip:
        found.facts[f"conda package {row.name}"] = row.label  # a fact is compared only if both sides show it
    elif not pip_spoke:
        found.add(Package(row.name, row.version), line.place)


def _add_headings(found: ListCollector, document: Document) -> None:
    """Add what the report says outside its list, which includes vLLM's own version."""
    listed = set(found.packages)
    for line in all_lines(document):
        for what, pattern in _FACTS.items():
            if fact := pattern.search(line.text):
                found.facts[what] = fact[1]
        if "vllm" not in listed and (vllm := _VLLM.search(line.text)):
            found.add(Package("vllm", vllm[1]), line.place)


FORMAT = Format(name="collect_env", rank=81, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True)
