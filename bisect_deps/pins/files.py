"""Which file a pin belongs in, and which editor understands it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.pyproject import PyprojectEditor
from bisect_deps.pins.requirements import RequirementsEditor
from bisect_deps.pins.script import ScriptEditor, is_dockerfile
from bisect_deps.textfile import read_text

_LOCKS = (
    (r"(?m)^lock-version\s*=.*\n(.*\n)*?created-by", "the export that wrote it"),
    (r"(?m)^content-hash\s*=", "poetry lock"),
    (r"(?m)^lock_version\s*=", "pdm lock"),
    (r"(?m)^version = \d+\n(revision = \d+\n)?requires-python", "uv lock"),
    (r'"_meta"\s*:', "pipenv lock"),
)
_USUAL = ("requirements.in", "pyproject.toml", "requirements.txt", "requirements/*.in", "constraints.txt")
_SCRIPTS = ("Dockerfile", "install*.sh", "*/install*.sh", "*.sh")


def relock_command(path: Path) -> str | None:
    """For a generated lock, the command that generates it; for any other file, None."""
    text = read_text(path) if path.is_file() else ""
    if header := re.search(r"(?m)^#\s+((?:uv pip compile|uv export|pip-compile)\b.*)", text[:2000]):
        return " ".join("".join(each for each in header[1] if each.isprintable()).split())
    if re.search(r"(?m)^\s+# via\b|^[^#]*--hash=|^#.*(?:auto|@)generated", text) and not re.search(
        r"(?m)^\[|^#!|^FROM ", text
    ):
        return "the command that compiled it (pip-compile, or uv pip compile)"
    return next((command for pattern, command in _LOCKS if re.search(pattern, text)), None)


def open_editor(path: Path) -> Editor:
    if command := relock_command(path):
        cause = f"it is a generated lock; name its source with --pin-in, and then relock with: {command}"
        raise input_error(str(path), None, cause)
    text = read_text(path) if path.exists() else ""
    if (
        re.search(r"(?m)^\s*\[(project|tool\.[\w.-]+|tool|build-system|dependency-groups)\]", text)
        or path.suffix == ".toml"
    ):
        return PyprojectEditor(path)
    runs_pip = re.search(r"(?m)^[^#\n]*\bpip[\d.]*['\"]? +(\S+ +)*install\b", text)
    if text.startswith("#!") or is_dockerfile(text) or runs_pip or path.suffix in (".sh", ".bash"):
        if path.suffix in (".yml", ".yaml") or path.name == "Makefile":
            raise input_error(str(path), None, "pins go in requirements, pyproject.toml, shell scripts and Dockerfiles")
        return ScriptEditor(path)
    return RequirementsEditor(path)


def choose(requirements: Sequence[str], bad_side: str) -> Path:
    """The project's source of requirements. With none, a new constraints file."""
    for path in _candidates(requirements, Path(bad_side)):
        if path.is_file() and not relock_command(path) and _can_hold_pins(open_editor(path)):
            return path
    return Path("constraints.txt")


def _candidates(requirements: Sequence[str], bad_side: Path) -> Iterator[Path]:
    yield from map(Path, requirements)
    if bad_side.is_file() and bad_side.stat().st_size < 1 << 26 and (command := relock_command(bad_side)):
        words = shlex.split(command.replace("'", " ").replace('"', " "))
        sources = [word for word in words if word.endswith((".in", ".toml"))] or [
            f"{bad_side.stem}.in",
            "pyproject.toml",
        ]
        inside = (folder / name for name in sources for folder in (Path(), bad_side.parent))
        yield from (path for path in inside if path.resolve().is_relative_to(Path.cwd().resolve()))
    for pattern in _USUAL + _SCRIPTS:
        yield from sorted(Path().glob(pattern))


def _can_hold_pins(editor: Editor) -> bool:
    if isinstance(editor, ScriptEditor):
        return bool(editor.installs())
    return not isinstance(editor, PyprojectEditor) or bool(editor.entries())


def for_build_constraints(path: Path) -> Path:
    """A requirement does not reach a build's own environment, so most files cannot hold this kind of pin."""
    editor = open_editor(path)
    if isinstance(editor, PyprojectEditor) and editor.tool == "uv":
        return path
    return (
        path
        if "constraint" in path.name.lower() and "build" in path.name.lower()
        else path.with_name("build-constraints.txt")
    )


def locks_beside(path: Path) -> Iterator[tuple[Path, str]]:
    """The generated locks that this file is the source of, with the commands that relock them."""
    names = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml") if path.suffix == ".toml" else ()
    for lock in [*map(path.with_name, names), path.with_suffix(".txt"), path.with_suffix(".lock")]:
        if lock != path and (command := relock_command(lock)):
            yield lock, command
