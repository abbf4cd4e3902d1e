"""Defaults from `[tool.bisect-deps]` in the nearest pyproject.toml."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from bisect_deps.cli.options import click_type
from bisect_deps.model.declarations import Command, Declaration, Section
from bisect_deps.model.errors import input_error
from bisect_deps.model.options import DECLARATIONS
from bisect_deps.textfile import parse_toml, read_text

# A pin's comment records its own check, which a project's default must not silently replace.
_SECTIONS_THAT_RECHECK_IGNORES = (Section.CHECK, Section.VERDICT)


def defaults_by_command() -> dict[str, dict[str, Any]]:
    """Read the project's defaults, in the form of click's `default_map`."""
    defaults = _read_defaults()
    for_recheck = {}
    for name, value in defaults.items():
        if DECLARATIONS[name].section not in _SECTIONS_THAT_RECHECK_IGNORES:
            for_recheck[name] = value
    by_command = {command.value: defaults for command in Command}
    return {**by_command, "cache": defaults, Command.RECHECK.value: for_recheck}


def _read_defaults() -> dict[str, Any]:
    """Return the value of each option that the table sets, by the option's name."""
    path = _nearest_pyproject()
    if path is None:
        return {}
    text = read_text(path)
    if "bisect-deps" not in text:  # a file that says nothing to us need not even be valid
        return {}
    source = str(path)
    table = parse_toml(text, source).get("tool", {}).get("bisect-deps", {})

    defaults = {}
    for key, value in table.items():
        declaration = DECLARATIONS.get(key.replace("-", "_"))
        if declaration is None:
            raise input_error(
                source, _line_of(key, text), f"[tool.bisect-deps] has no option {key!r}; --help lists them"
            )
        try:
            defaults[declaration.name] = _convert(declaration, value)
        except click.BadParameter as error:
            raise input_error(source, _line_of(key, text), f"{key}: {error.message}") from None
    return defaults


def _nearest_pyproject() -> Path | None:
    here = Path.cwd()
    for folder in (here, *here.parents):
        path = folder / "pyproject.toml"
        if path.is_file():
            return path
    return None


def _line_of(key: str, text: str) -> int:
    """Return the number of the first line that starts with this key, quoted or not, or else 1."""
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip(" \"'").startswith(key):
            return number
    return 1


def _convert(declaration: Declaration, value: object) -> object:
    """Convert a TOML value as if it had been typed. A repeatable option takes one value, or a list of them."""
    if not declaration.many:
        return _convert_one(declaration, value)
    if isinstance(value, list):
        return [_convert_one(declaration, each) for each in value]
    return [_convert_one(declaration, value)]


def _convert_one(declaration: Declaration, value: object) -> object:
    if isinstance(value, list | dict):
        raise click.BadParameter("it takes one plain value")
    return click_type(declaration).convert(str(value), None, None)
