"""`conda env export`. Its pip part is searched; its conda packages can only be shown."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.packages import Snapshot
from bisect_deps.snapshots import requirements
from bisect_deps.snapshots.reading import Document, Target


def looks_like(text: str) -> bool:
    return bool(re.search(r"^dependencies:\s*(#.*)?$", text, re.MULTILINE))


def read(document: Document, target: Target) -> Snapshot:
    import yaml

    try:
        root = yaml.compose(document.text, Loader=yaml.SafeLoader)  # nodes know their lines, and expand no aliases
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise document.error(f"not valid YAML: {getattr(error, 'problem', error)}", mark and mark.line + 1) from None
    assert root
    conda_packages = {}
    facts, lines = {}, [""] * (document.text.count("\n") + 1)
    for item in next(value.value for key, value in root.value if key.value == "dependencies"):
        if isinstance(item, yaml.ScalarNode):
            name, version = re.findall(r"(?:\S*::)?([^=<>!~\s]*)\s*=*(.*)", item.value)[0]
            if name == "python":
                facts["Python"] = version.split("=")[0]
            else:
                conda_packages[name] = version
            continue
        for node in next((value.value for key, value in item.value if key.value == "pip"), []):
            number = node.start_mark.line
            lines[number] += ("\n" if lines[number] else "") + node.value
    snapshot = requirements.read(replace(document, text="\n".join(lines)), target)
    note = f"{document.name}: only the pip part is installed in trials; --base-env can supply the conda packages"
    return replace(snapshot, facts=facts, conda_packages=conda_packages, notes=(*snapshot.notes, note))
