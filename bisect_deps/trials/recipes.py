"""Ready canaries. Each is one file in `recipes/`, which opens with a comment or docstring that describes it.

The description's first line is the summary. `Usage: NAME:ARG` says that it needs an argument, and
`Implies: --fail-on-leak` turns that option on.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.model.errors import BisectError


@dataclass(frozen=True)
class Recipe:
    name: str
    usage: str
    summary: str
    source: str
    suffix: str

    @property
    def fail_on_leak(self) -> bool:
        return "Implies: --fail-on-leak" in self.source

    @property
    def file(self) -> str:
        """Its name in the trial's directory, where `triton.py` would hide the real module."""
        return f"recipe-{self.name}{self.suffix}"

    def command(self, argument: str) -> str:
        if bool(argument) != (":" in self.usage):
            raise BisectError(f"the recipe is used as --recipe {self.usage}")
        runner = "python" if self.suffix == ".py" else "sh"
        return f'{runner} "$BISECT_DEPS_TRIAL_DIR/{self.file}" {shlex.quote(argument) if argument else ""}'.strip()


def all_recipes() -> list[Recipe]:
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"  # in a checkout
    return [_read(path) for path in sorted(folder.iterdir()) if path.suffix in (".py", ".sh")]


def _read(path: Path) -> Recipe:
    source = path.read_text("utf-8")
    usage = re.search(r"Usage: (\S+)", source)
    return Recipe(
        path.stem, usage[1] if usage else path.stem, source.partition("\n")[0].strip('#" '), source, path.suffix
    )


def find_recipe(name: str) -> Recipe:
    recipes = {recipe.name: recipe for recipe in all_recipes()}
    if name not in recipes:
        raise BisectError(f"there is no recipe {name!r}; there are: {', '.join(recipes)}")
    return recipes[name]
