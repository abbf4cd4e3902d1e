"""What is left of uv's settings once we have taken away those that would change a trial's versions or its place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Table = dict[str, Any]

_CHANGE_VERSIONS = {
    "build-constraint-dependencies",
    "constraint-dependencies",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "fork-strategy",
    "override-dependencies",
    "reinstall",
    "reinstall-package",
    "resolution",
    "upgrade",
    "upgrade-package",
}
# A trial's environment is ours to lay out, and so is the choice of uv and of Python.
_CHANGE_THE_ENVIRONMENT = {
    "compile-bytecode",
    "link-mode",
    "no-build-isolation",
    "no-build-isolation-package",
    "python-preference",
    "required-version",
}
# uv refuses these outside a pyproject.toml.
_DESCRIBE_THE_PROJECT = {
    "build-backend",
    "conflicts",
    "default-groups",
    "dependency-groups",
    "dev-dependencies",
    "environments",
    "managed",
    "minimum-libc-version",
    "package",
    "required-environments",
    "sources",
    "workspace",
}
# These are combined with what a side and the command line say, and reach uv after that.
_COMBINED_BY_US = {
    "extra-index-url",
    "find-links",
    "index",
    "index-url",
    "no-binary",
    "no-binary-package",
    "no-build",
    "no-build-package",
    "no-index",
    "pip",
    "prerelease",
    "torch-backend",
}
_TAKEN_AWAY = _CHANGE_VERSIONS | _CHANGE_THE_ENVIRONMENT | _DESCRIBE_THE_PROJECT | _COMBINED_BY_US

# With these, one source archive gives other files.
BUILD_SETTINGS = ("config-settings", "config-settings-package", "extra-build-dependencies", "extra-build-variables")
# The rest of the `pip` table is about one command's input, output and target.
_KEPT_OF_PIP_TABLE = (*BUILD_SETTINGS, "dependency-metadata", "no-sources", "no-sources-package")

_NOT_APPLIED = {
    "build-constraint-dependencies": "a build may get other tools than yours",
    "no-build-isolation": "every build is isolated; extra-build-dependencies can give it what it needs",
    "no-build-isolation-package": "every build is isolated; extra-build-dependencies can give it what it needs",
}


def handed_on(table: Mapping[str, Any]) -> Table:
    """Return the settings of one file that uv gets as they are."""
    kept = {key: value for key, value in table.items() if key not in _TAKEN_AWAY}
    pip = {key: value for key, value in table.get("pip", {}).items() if key in _KEPT_OF_PIP_TABLE}
    kept = combine(pip, kept)
    if extra := kept.get("extra-build-dependencies"):
        kept["extra-build-dependencies"] = {name: list(map(_unmatched, needs)) for name, needs in extra.items()}
    return kept


def notes_on(table: Mapping[str, Any]) -> list[str]:
    """Say which of a file's settings would change a build, and do not reach ours."""
    table = {**table, **table.get("pip", {})}
    notes = [f"uv's {key} is not applied: {effect}" for key, effect in _NOT_APPLIED.items() if table.get(key)]
    for package, needs in table.get("extra-build-dependencies", {}).items():
        for need in needs:
            if isinstance(need, dict) and need.get("match-runtime"):
                tool = need["requirement"]
                notes.append(f"uv's match-runtime is not applied: {package} may be built with another {tool}")
    return notes


def combine(first: Mapping[str, Any], second: Mapping[str, Any]) -> Table:
    """Merge settings as uv does: tables by key, lists end to end, and of two plain values the first."""
    combined = dict(first)
    for key, value in second.items():
        earlier = combined.setdefault(key, value)
        if isinstance(earlier, dict) and isinstance(value, dict):
            combined[key] = combine(earlier, value)
        elif isinstance(earlier, list) and isinstance(value, list):
            combined[key] = earlier + [item for item in value if item not in earlier]
    return combined


def _unmatched(need: str | Table) -> str:
    """Drop `match-runtime`. uv refuses it in an install without that package, and we install each release apart."""
    if isinstance(need, dict):
        return str(need["requirement"])
    return need
