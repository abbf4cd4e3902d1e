"""uv.lock, written by our own uv with the user's settings."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.index.replies import Reply
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Indexes
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.tools.interface import OTHER_INDEX, Locker, Relocked, as_url
from bisect_deps.snapshots.document import Table
from bisect_deps.textfile import parse_toml, read_text

_REGISTRY = re.compile(r'source = \{ registry = "([^"]+?)/?" \}')
_REVISION = re.compile(r"^revision = \d+\n", re.MULTILINE)
_UPLOAD_TIME = re.compile(r', upload[-_]time = "[^"]*"')
_REQUIRED_VERSION = re.compile(r"^[ \t]*(tool\.)?(uv\.)?required-version\s*=.*$", re.MULTILINE)
_FLAG_FOR_OPTION = {
    "resolution-mode": "--resolution",
    "prerelease-mode": "--prerelease",
    "fork-strategy": "--fork-strategy",
}


@dataclass(frozen=True)
class UvLock(Locker):
    name = "uv"

    project: Project  # the workspace's root

    def relock(self, upgrade: Collection[str]) -> Relocked:
        old = self.read_copy()
        arguments = ["lock", *_recorded_options(parse_toml(old, str(self.lock)).get("options", {}))]
        arguments += [f"--upgrade-package={name}" for name in sorted(upgrade)]
        note = None
        reply = self._run(arguments, old)
        if not reply.ok and "Required uv version" in reply.message:
            note = (
                "the project requires another version of uv than the one that comes with bisect-deps, with which the "
                "edit was checked"
            )
            with self.workshop.scratch.overlaid(self._without_required_version()):
                reply = self._run(arguments, old)
        if not reply.ok:
            reason = self.workshop.scratch.as_the_users(reply.message.removeprefix("error: "))
            raise Unresolvable(f"uv cannot lock the project: {reason}")

        new = self.read_copy()
        before, after = set(_REGISTRY.findall(old)), set(_REGISTRY.findall(new))
        if before - after and after - before:
            return Relocked(new, unfit=OTHER_INDEX, note=note)
        return Relocked(_in_the_format_of(old, new), note=note)

    def _run(self, arguments: list[str], old: str) -> Reply:
        workshop = self.workshop
        asked = workshop.uv.access.asked
        arguments = [*arguments, *(f"--find-links={as_url(link)}" for link in asked.find_links)]
        if asked.no_index:
            arguments.append("--no-index")
        environ = {**workshop.environ, **self._index_variables(old)}
        python = ["--python", workshop.python.executable]
        reply = workshop.uv.run_with_settings([*arguments, *python], self.copy.parent, environ)
        if not reply.ok and "incompatible with the project's Python requirement" in reply.message:
            return workshop.uv.run_with_settings(arguments, self.copy.parent, environ)
        return reply

    def _index_variables(self, old: str) -> dict[str, str]:
        """Name the indexes that uv would not find in its own settings."""
        access = self.workshop.uv.access
        known = access.plain_indexes_for(self.project.indexes)
        variables = {}
        registries = set(_REGISTRY.findall(old))
        if known.index_url and (access.asked.index_url or not self.project.indexes.index_url):
            variables["UV_DEFAULT_INDEX"] = known.index_url
        elif known == Indexes() and len(registries) == 1 and not self.project.settings("uv").get("index"):
            variables["UV_DEFAULT_INDEX"] = registries.pop()  # the lock was made with an option that names it
        if access.asked.extra_index_urls:
            asked = known.extra_index_urls[: len(access.asked.extra_index_urls)]
            variables["UV_INDEX"] = " ".join([*asked, self.workshop.environ.get("UV_INDEX", "")]).strip()
        if "://" not in variables.get("UV_DEFAULT_INDEX", "://"):  # a folder, which the project's settings name
            del variables["UV_DEFAULT_INDEX"]
        return variables

    def _without_required_version(self) -> dict[Path, bytes]:
        contents = {}
        for path in self.project.pyproject, self.project.folder / "uv.toml":
            copy = self.workshop.scratch.copy_of(path)
            if copy.is_file():
                contents[path] = _REQUIRED_VERSION.sub("", read_text(copy)).encode()
        return contents


def _recorded_options(options: Table) -> list[str]:
    """Return the options that a lock was made with. Without them, uv would start from nothing."""
    arguments = [f"{flag}={options[key]}" for key, flag in _FLAG_FOR_OPTION.items() if key in options]
    if cutoff := options.get("exclude-newer-span") or options.get("exclude-newer"):
        arguments.append(f"--exclude-newer={cutoff}")
    for name, cutoff in options.get("exclude-newer-package", {}).items():
        if isinstance(cutoff, dict):
            cutoff = cutoff.get("span") or cutoff["timestamp"]
        arguments.append(f"--exclude-newer-package={name}={cutoff or 'false'}")
    return arguments


def _in_the_format_of(old: str, new: str) -> str:
    """Take out what a newer uv adds to every lock, so that the patch shows only what moved."""
    revision = _REVISION.search(old)
    if not revision:
        return new
    if revision[0] == "revision = 1\n":
        new = _UPLOAD_TIME.sub("", new)
    return _REVISION.sub(revision[0], new, count=1)
