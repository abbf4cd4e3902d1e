"""How a guard reaches the environment that an install filled."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bisect_deps.pins.shell.installs import Install, Option
from bisect_deps.pins.shell.script import Command
from bisect_deps.pins.shell.variables import Variables, assigned_names, names_in
from bisect_deps.pins.shell.words import ASSIGNMENT, Word

CHANGES_FOLDER = ("cd", "pushd", "popd", "WORKDIR")

_CHOOSES_PYTHON = {"VIRTUAL_ENV", "CONDA_PREFIX", "UV_PYTHON", "PYENV_VERSION", "PYTHONUSERBASE", "PYTHONHOME", "HOME"}
_ACTIVATES = re.compile(r"(\.|source) .*activate|deactivate|(\w*conda|\w*mamba|pyenv) (de)?activate|workon |pyenv ")
_PIP_IN_FILE_NAME = re.compile(r"""pip(?P<version>[\d.]*)(?=['"]?$)""")
# Programs that run the rest of their command in the same environment, with any options of their own.
_TRANSPARENT = re.compile(r"(time|command|exec|nice|timeout|xargs|\w*retry\w*|run|run_\w+)( -\S+| \d+\w?)*( |$)")
# Programs that choose an environment, and will choose it again for the guard.
_REPEATABLE = re.compile(r"(sudo|(\S*/)?(\w*conda|\w*mamba|poetry|pdm|pipenv|pixi|uv) run)( .*)?")


class NoGuard(Exception):
    """No guard would be right. The message says why, and follows "the install"."""


@dataclass(frozen=True)
class Environment:
    python: str  # the command that starts its interpreter
    search_path: str = ""  # the command that makes it see a `--target` or `--prefix`
    depends_on_folder: bool = False
    is_guess: bool = False  # so a guard must pass if it does not find the package

    def is_changed_by(self, command: Command) -> bool:
        """Say whether the same words may mean another environment, or none, after this command."""
        used = f"{self.python} {self.search_path}"
        if command.name in CHANGES_FOLDER:
            return self.depends_on_folder
        if assigned_names(command) & (names_in(used) - {"PYTHONPATH"}):
            return True
        if command.name in ("rm", "mv"):
            paths = [word.value.rstrip("/") for word in command.call[1:] if not word.raw.startswith("-")]
            return any(path and re.search(rf"""(^|[ ="]){re.escape(path)}([/" ]|$)""", used) for path in paths)
        is_found_on_path = "/" not in self.python or " run " in self.python
        return is_found_on_path and chooses_python(command)


def chooses_python(command: Command) -> bool:
    names = assigned_names(command)
    if "PATH" in names and re.search(r"env|conda|python", command.spelling.partition("PATH")[2], re.IGNORECASE):
        return True
    return bool(names & _CHOOSES_PYTHON or _ACTIVATES.match(command.spelling))


def environment_of(install: Install, variables: Variables) -> Environment:
    if install.verb != "install":
        raise NoGuard("only collects wheels")
    program = list(install.program)
    pip = program.pop()
    is_guess = False
    chosen = _last(install, "--python")
    if program and program[-1].value == "-m":
        program.pop()
        while program and program[-1].value.startswith("-"):
            program.pop()
        python = program.pop().spelling if program else "python3"
    elif program and re.search(r"\buv\b", program[-1].value, re.IGNORECASE):
        uv = program.pop().spelling
        if len(program) > 1 and program[-1].value == "-m":
            program.pop()
            python = program.pop().spelling
        else:
            python = _python_of_uv(uv, install, chosen)
            chosen = None
    elif _PIP_IN_FILE_NAME.search(pip.spelling) and "/.local/" not in pip.value:
        python = _PIP_IN_FILE_NAME.sub(lambda name: "python" + (name["version"] or "3"), pip.spelling)
    else:
        values = variables.arguments(pip, install.command)
        if "/.local/" not in pip.value and any(not value.is_known or "/" in value.text for value in values):
            raise NoGuard(f"runs {pip.spelling}, whose interpreter the script does not tell")
        python, is_guess = "python3", True
    if chosen:
        python = _python_at(chosen)
    python = " ".join([*_launcher(install.command, program), python])
    search_path, folder = _search_path(install)
    is_relative = " run " in python or _is_relative(folder) or ("/" in python and _is_relative(python.split()[-1]))
    return Environment(python, search_path, is_relative, is_guess)


def _last(install: Install, name: str) -> Option | None:
    options = [option for option in install.options if option.name == name and option.value]
    if len({option.spelling for option in options if option.value and not option.value.is_certain}) > 1:
        raise NoGuard(f"has a {name} that depends on how the script runs")
    return options[-1] if options else None


def _python_of_uv(uv: str, install: Install, chosen: Option | None) -> str:
    is_system = install.has("--system") or install.has("--system-python")
    if not chosen or not chosen.value:
        return "python3" if is_system else f"{uv} run --no-project python"
    request = chosen.value.text
    if "/" in request and chosen.value.is_known:
        return _python_at(chosen)
    if is_system and re.fullmatch(r"(python)?3[.\d]*", request):
        return "python" + ".".join(request.removeprefix("python").split(".")[:2])
    return f"{uv} run --no-project --python {chosen.spelling} python"


def _python_at(chosen: Option) -> str:
    """Return the interpreter that `--python` names, which may be given as its venv."""
    assert chosen.value
    if re.search(r"(^|/)(python|pypy)[\d.]*$", chosen.value.text):
        return chosen.spelling
    if not chosen.value.is_known:
        raise NoGuard(f"goes to {chosen.spelling}, which may be an interpreter or a folder")
    return f"{chosen.spelling}/bin/python"


def _launcher(command: Command, before: Sequence[Word]) -> list[str]:
    """Return those of the words before the interpreter that the guard has to repeat."""
    settings = []
    for word in command.words:
        assigned = ASSIGNMENT.match(word.raw)
        if assigned and assigned["name"] in (*_CHOOSES_PYTHON, "PATH"):
            settings.append(word.spelling)
    text = " ".join(word.spelling for word in before if not ASSIGNMENT.match(word.raw) and word.raw != "env")
    while transparent := _TRANSPARENT.match(text):
        text = text[transparent.end() :]
    if not text:
        return settings
    if _REPEATABLE.fullmatch(text) or re.fullmatch(r"\$\{?SUDO\w*\}?", text):
        return [*settings, text]
    raise NoGuard(f"runs through {text.split()[0]}, perhaps in another environment")


def _search_path(install: Install) -> tuple[str, str]:
    """Return the command that shows Python a folder that was installed into, and that folder."""
    if target := _last(install, "--target"):
        return f'export PYTHONPATH={target.spelling}:"${{PYTHONPATH-}}"', target.spelling
    if root := _last(install, "--root") or _last(install, "--prefix"):
        # Where packages go under a prefix differs between systems and installers.
        found = f"find -H {root.spelling} -name '*-packages' -prune | tr '\\n' :"
        return f'export PYTHONPATH="$({found})${{PYTHONPATH-}}"', root.spelling
    return "", ""


def _is_relative(spelling: str) -> bool:
    return bool(spelling) and not re.match(r"""["']?(/|~|\$\{?HOME\b)""", spelling)
