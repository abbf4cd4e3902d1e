"""`conda env export`. Its pip part is searched; its conda packages can only be shown."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format, requirements
from bisect_deps.snapshots.syntax import HEAD, Syntax
from bisect_deps.snapshots.target import Target
from bisect_deps.snapshots.yaml_nodes import Node, children, compose

ONLY_THE_PIP_PART = "only the pip part is installed in trials; --base-env can supply the conda packages"

_OPENS_WITH_A_KEY = re.compile(r"(#.*\n|---\n|[^\S\n]*\n)*\w+:")  # after any comments and blank lines
_DEPENDENCIES_KEY = re.compile(r"^dependencies:[^\S\n]*(#.*)?$", re.MULTILINE)
_CONDA_PACKAGE = re.compile(r"(?:\S*::)?([^=<>!~\s]*)\s*=*(.*)")  # channel::zlib=1.3=h2, as its name and all the rest


def recognises(document: Document) -> bool:
    head = document.text[:HEAD]
    return bool(_DEPENDENCIES_KEY.search(head) and _OPENS_WITH_A_KEY.match(head))


def read(document: Document, target: Target) -> Snapshot:
    document = document.uncoloured
    facts, conda_packages = {}, {}
    pip_nodes: list[Node] = []
    for item in children(compose(document))["dependencies"].value:
        if isinstance(item.value, str):
            name, version = _CONDA_PACKAGE.findall(item.value)[0]
            if name == "python":
                facts["Python"] = version.split("=")[0]
            else:
                conda_packages[name] = version
        elif pip := children(item).get("pip"):
            pip_nodes += pip.value
    snapshot = requirements.read_requirements(_pip_part(document, pip_nodes), target)
    note = f"{document.name}: {ONLY_THE_PIP_PART}"
    return replace(snapshot, facts=facts, conda_packages=conda_packages, notes=(*snapshot.notes, note))


def _pip_part(document: Document, nodes: list[Node]) -> Document:
    """Return pip's requirements as a file of their own. Each keeps its line, so that errors point at it."""
    lines = [""] * (document.text.count("\n") + 1)
    for node in nodes:
        number = node.start_mark.line
        if lines[number]:  # pip: [a==1, b==2]
            lines[number] += "\n"
        lines[number] += node.value
    return replace(document, text="\n".join(lines))


FORMAT = Format(name="conda export", rank=70, syntax=Syntax.TEXT, recognises=recognises, read=read)
