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

_RUNNERS = {".py": "python", ".sh": "sh"}  # by a recipe's suffix
_USAGE = re.compile(r"Usage: (\S+)")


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
        """Its name in the trial's directory, where a plain `triton.py` would hide the real module."""
        return f"recipe-{self.name}{self.suffix}"

    def command(self, argument: str) -> str:
        """Return the canary that runs this recipe. `argument` is empty for a recipe that takes none."""
        takes_argument = ":" in self.usage
        if takes_argument != bool(argument):
            raise BisectError(f"the recipe is used as --recipe {self.usage}")
        words = [_RUNNERS[self.suffix], f'"$BISECT_DEPS_TRIAL_DIR/{self.file}"']
        if argument:
            words.append(shlex.quote(argument))
        return " ".join(words)


def all_recipes() -> list[Recipe]:
    return [_read(path) for path in sorted(_recipes_folder().iterdir()) if path.suffix in _RUNNERS]


def find_recipe(name: str) -> Recipe:
    """Return the recipe of this name, or raise a BisectError that lists them all."""
    recipes = {recipe.name: recipe for recipe in all_recipes()}
    if name not in recipes:
        raise BisectError(f"there is no recipe {name!r}; there are: {', '.join(recipes)}")
    return recipes[name]


def _recipes_folder() -> Path:
    """Return the folder, which is inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    if (package / "recipes").is_dir():
        return package / "recipes"
    return package.parent / "recipes"


def _read(path: Path) -> Recipe:
    source = path.read_text("utf-8")
    first_line = source.partition("\n")[0]
    usage = path.stem
    if match := _USAGE.search(source):
        usage = match[1]
    return Recipe(name=path.stem, usage=usage, summary=first_line.strip('#" '), source=source, suffix=path.suffix)
