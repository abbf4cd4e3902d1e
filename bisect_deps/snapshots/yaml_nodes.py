"""YAML as nodes, which know their lines and expand no aliases."""

from __future__ import annotations

from typing import Any

from bisect_deps.snapshots.document import Document

Node = Any  # of PyYAML, which is slow to import


def compose(document: Document) -> Node:
    import yaml

    try:
        return yaml.compose(document.text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise document.error(f"not valid YAML: {error.problem}", line) from None
    except yaml.YAMLError as error:
        raise document.error(f"not valid YAML: {error}") from None


def children(mapping: Node) -> dict[str, Node]:
    """Return a mapping's nodes by key. Of two with one key, the first counts."""
    by_key: dict[str, Node] = {}
    for key, child in mapping.value:
        if isinstance(key.value, str):
            by_key.setdefault(key.value, child)
    return by_key
