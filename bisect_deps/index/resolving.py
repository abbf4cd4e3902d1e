"""Has uv resolve requirements, as of an instant."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from bisect_deps.index.editables import WithoutEditables, lacks_editable_builds
from bisect_deps.index.handing_on import Table
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.pip_only import Translator
from bisect_deps.index.replies import Reply
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, Package, normalise

# As in "`my_lib-1.0-py3-none-any.whl` is missing an upload date". An sdist's name may have hyphens.
_UNDATED = re.compile(r"`([\w.]+?|[\w.-]+?)-\d[^`]*` is missing an upload date")
_TOO_NEW = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer")
_ADVICE_ON_UVS_OPTION = re.compile(r" Consider (using|removing|increasing|updating) [^\n]*")


class Unresolvable(BisectError):
    """The requirements have no solution at that instant."""

    def __init__(self, message: str, too_new: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.too_new = too_new  # the packages whose later releases might have given one


@dataclass(frozen=True)
class Wanted:
    files: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # as uv's --group takes them: NAME, or FILE:NAME
    indexes: Indexes = field(default_factory=Indexes)
    all_extras: bool = False
    prerelease: str | None = None  # as uv's --prerelease takes it
    no_deps: bool = False
    preferred: tuple[Package, ...] = ()  # releases that stay wherever they fit, as installed ones do
    logins_of: tuple[Indexes, ...] = ()  # other indexes, whose files the constraints name by URL
    steps: tuple[Step, ...] = ()  # a script's commands, which come first; `compile_lock` does not take them


@dataclass(frozen=True)
class Step:
    """One command of a script that changes what is installed."""

    place: str  # as FILE:LINE
    wanted: Wanted = Wanted()
    folders: tuple[Path, ...] = ()  # the local projects that it builds
    removes: frozenset[str] = frozenset()
    removes_the_rest: bool = False  # as `uv pip sync` does
    # An installed release stays if it fits, unless one of these says otherwise.
    upgrades: frozenset[str] = frozenset()
    upgrades_named: bool = False
    upgrades_all: bool = False


@dataclass(frozen=True)
class InstallScript:
    steps: tuple[Step, ...]
    notes: tuple[str, ...]  # on the lines that were guessed at or left out


def compile_lock(
    uv: Uv,
    interpreter: Interpreter,
    wanted: Wanted,
    instant: datetime | None,
    requirements_of: Callable[[Package], Sequence[str]] = lambda package: (),
    cutoffs: Mapping[str, datetime] | None = None,
) -> str:
    """Return the resolution as the text of a pylock.toml.

    A release that no longer builds is a finding, and no reason to stop, so `requirements_of` stands in for its build.
    `cutoffs` gives single packages an instant of their own.
    """
    unbuildable: dict[Package, Sequence[str]] = {}
    editables = True
    while True:
        reply = _compile(uv, interpreter, wanted, instant, unbuildable, cutoffs or {}, editables=editables)
        undated = {normalise(name) for name in _UNDATED.findall(reply.log)}
        name, _, version = (reply.failed_build or "").partition("==")
        if not undated <= uv.undated:
            uv.undated |= undated
        elif reply.ok:
            return reply.stdout
        elif editables and lacks_editable_builds(reply.message):
            editables = False
        elif version and Package(name, version) not in unbuildable:
            unbuildable[Package(name, version)] = requirements_of(Package(name, version, indexes=wanted.indexes))
        else:
            when = f" as of {timestamp(instant)}" if instant else ""
            what = " ".join([*wanted.files, *wanted.lines[:5]])
            too_new = sorted({normalise(name) for name in _TOO_NEW.findall(reply.own_words)})
            message = reply.message
            if too_new:
                message = _ADVICE_ON_UVS_OPTION.sub("", message)
            raise Unresolvable(f"cannot resolve {what}{when}:\n{message}", too_new)


def _compile(
    uv: Uv,
    interpreter: Interpreter,
    wanted: Wanted,
    instant: datetime | None,
    unbuildable: Mapping[Package, Sequence[str]],
    cutoffs: Mapping[str, datetime],
    *,
    editables: bool,
) -> Reply:
    arguments = ["pip", "compile", "-", "-p", interpreter.executable]
    arguments += ["--format", "pylock.toml", "--no-header"]
    arguments += [f"--group={group}" for group in wanted.groups]
    if wanted.all_extras:
        arguments.append("--all-extras")
    else:
        arguments += [f"--extra={extra}" for extra in wanted.extras]
    if wanted.no_deps:
        arguments.append("--no-deps")
    if instant:
        arguments += ["--exclude-newer", timestamp(instant)]
        arguments += [f"--exclude-newer-package={name}=false" for name in sorted(uv.undated)]
        arguments += [f"--exclude-newer-package={name}={timestamp(cutoff)}" for name, cutoff in cutoffs.items()]
    with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
        translator = Translator(Path(scratch))
        lines = "\n".join(wanted.lines)
        if not editables:
            translator = WithoutEditables(Path(scratch))
            lines = translator.plain(lines)
        arguments += [str(translator.readable(Path(os.path.abspath(file)))) for file in wanted.files]
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("\n".join(wanted.constraints))
        for file in (constraints, *map(Path, wanted.constraint_files)):
            arguments.append(f"--constraints={translator.readable(file.absolute()).as_uri()}")
        arguments += translator.prerelease_arguments(wanted.prerelease)
        indexes = uv.access.indexes_for(wanted.indexes)
        if wanted.preferred:
            arguments.append(f"--output-file={_write_preferences(wanted.preferred, Path(scratch))}")
        others = [uv.access.indexes_for(other) for other in wanted.logins_of]
        reply = uv.run(arguments, indexes, lines, settings=_needing(unbuildable), logins_of=others)
        if wanted.preferred:
            reply = replace(reply, stdout=_with_absolute_paths(reply.stdout, scratch))
        if isinstance(translator, WithoutEditables):
            reply = replace(reply, stdout=translator.restore(reply.stdout))
        return reply


def _write_preferences(packages: Sequence[Package], folder: Path) -> Path:
    """Write a lock with these releases. uv prefers those that its output file already has."""
    entries = [{"name": package.name, "version": package.version} for package in packages]
    file = folder / "pylock.toml"
    import tomlkit  # slow to import, and a diff of two locks never gets here

    file.write_text(tomlkit.dumps({"lock-version": "1.0", "created-by": "bisect-deps", "packages": entries}))
    return file


def _with_absolute_paths(lock: str, folder: str) -> str:
    """uv counts a lock's paths from the folder of its output file, which is about to go."""
    import tomlkit  # slow to import, and a diff of two locks never gets here

    document = tomlkit.parse(lock).unwrap()
    for package in document.get("packages", []):
        sources = [package.get(kind, {}) for kind in ("directory", "archive", "sdist", "vcs")]
        for source in (*sources, *package.get("wheels", [])):
            if "path" in source:
                source["path"] = os.path.normpath(os.path.join(folder, source["path"]))
    return tomlkit.dumps(document)


def needing_nothing(packages: Sequence[Package]) -> Table:
    """Return the settings with which uv takes these releases as having no dependencies, and builds none of them."""
    return _needing(dict.fromkeys(packages, ()))


def _needing(requirements: Mapping[Package, Sequence[str]]) -> Table:
    entries = [
        {"name": package.name, "version": package.version, "requires-dist": list(lines)}
        for package, lines in requirements.items()
    ]
    return {"dependency-metadata": entries}
