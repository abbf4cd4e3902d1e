"""Defaults from `[tool.bisect-deps]` in the nearest pyproject.toml."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from bisect_deps.cli.options import options
from bisect_deps.model.errors import input_error
from bisect_deps.textfile import parse_toml, read_text


def project_defaults() -> dict[str, Any]:
    nearby = (folder / "pyproject.toml" for folder in [Path.cwd(), *Path.cwd().parents])
    path = next((each for each in nearby if each.is_file()), None)
    text = read_text(path) if path else ""
    if "bisect-deps" not in text:
        return {}
    known = {each.name: each for each in options()}
    defaults = {}
    for key, value in parse_toml(text, str(path)).get("tool", {}).get("bisect-deps", {}).items():
        line = next(
            (number for number, each in enumerate(text.split("\n"), 1) if each.lstrip(" \"'").startswith(key)), 1
        )
        if not (option := known.get(key.replace("-", "_"))):
            raise input_error(str(path), line, f"[tool.bisect-deps] has no option {key!r}")
        values = value if isinstance(value, list) and option.multiple else [value]
        try:
            if any(isinstance(each, list | dict) for each in values):
                raise click.BadParameter("it takes one plain value")
            converted = [option.type.convert(str(each), option, None) for each in values]
        except click.BadParameter as error:
            raise input_error(str(path), line, f"{key}: {error.message}") from None
        defaults[str(option.name)] = converted if option.multiple else converted[0]
    return defaults
