"""A slot's venv, brought to exactly one set of files before each trial."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from bisect_deps.index.uv import Uv
from bisect_deps.installs.contents import Contents
from bisect_deps.model.errors import BisectError
from bisect_deps.trials.workspace import remove_tree

Stamp = tuple[int, int, int, int]
_PYTHON_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#![^\n]*python[^\n]*\n")
# Whatever a script was told, these reach the active venv: the trial's.
_UV = """#!/bin/sh
[ "$1" = pip ] || exec {uv} "$@"
for word do shift; case $word in --system | --user) ;; *) set -- "$@" "$word" ;; esac; done
case $2 in install | sync) set -- "$@" {index_options} ;; esac
exec {uv} "$@"
"""
_PIP = """#!/bin/sh
for word do
  shift
  case $word in
    -y | --yes | --no-input | --no-warn-* | --disable-pip-version-check | --prefer-binary | --root-user-action=*) ;;
    *) set -- "$@" "$word" ;;
  esac
done
exec {shim} pip "$@"
"""


class Source(NamedTuple):
    """Where a file comes from: a path to copy or link, or else the text itself."""

    path: str = ""
    linked: bool = False
    text: str = ""


class Venv:
    def __init__(self, uv: Uv, python: str, folder: Path) -> None:
        self.uv, self.base_python = uv, python
        self.root, self.bytecode = str(folder / "venv"), str(folder / "bytecode")
        self.python = f"{self.root}/bin/python"
        self.site = ""
        self._skeleton: dict[str, Stamp] = {}
        self._placed: dict[str, tuple[Source, Stamp]] = {}
        self._sources: dict[Contents, dict[str, Source]] = {}

    def sync(
        self, packages: Mapping[str, Contents], winners: Iterable[tuple[str, str]], loose: Mapping[str, str]
    ) -> None:
        """Undo whatever the last trial did, and swap what differs. A file whose inode is untouched stays."""
        try:
            found, folders = self.scan()
        except OSError:
            found, folders = {}, []
        if not self._skeleton or any(found.get(path) != stamp for path, stamp in self._skeleton.items()):
            found, folders = self._create()
        wanted = self._layout(packages, winners, loose)
        stale = [
            path
            for path, stamp in found.items()
            if path not in self._skeleton and self._placed.get(path) != (wanted.get(path), stamp)
        ]
        for path in stale:
            os.unlink(f"{self.root}/{path}")
            del found[path]
        self._drop_bytecode([*stale, *(self._placed.keys() - found.keys())])
        self._placed = {path: placed for path, placed in self._placed.items() if path in found}
        needed = {path.rpartition("/")[0] for path in [*wanted, *self._skeleton]}
        for folder in sorted(set(folders) - needed, reverse=True):  # an empty folder is an importable package
            if not os.listdir(f"{self.root}/{folder}"):
                os.rmdir(f"{self.root}/{folder}")
        missing = wanted.keys() - found.keys()
        for folder in {path.rpartition("/")[0] for path in missing}:
            os.makedirs(f"{self.root}/{folder}", exist_ok=True)
        for path in missing:
            self._place(path, wanted[path])

    def scan(self) -> tuple[dict[str, Stamp], list[str]]:
        """Every file with its stamp, and every folder. No write can leave a file's ctime as it was."""
        files, folders, queue = {}, [], [""]
        while queue:
            prefix = queue.pop()
            with os.scandir(f"{self.root}/{prefix}") as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(prefix + entry.name)
                        queue.append(f"{prefix}{entry.name}/")
                    else:
                        files[prefix + entry.name] = _stamp(entry.stat(follow_symlinks=False))
        return files, folders

    def edits(self) -> list[str]:
        """The files in site-packages that were changed or removed since `sync`."""
        found, inside = self.scan()[0], os.path.relpath(self.site, self.root) + "/"
        changed = [path for path, (_, stamp) in self._placed.items() if found.get(path) != stamp]
        return sorted(path.removeprefix(inside) for path in changed if path.startswith(inside))

    def _create(self) -> tuple[dict[str, Stamp], list[str]]:
        remove_tree(self.root)
        remove_tree(self.bytecode)
        self.uv.must(["venv", "--no-project", "-p", self.base_python, self.root], "create a venv")
        self.site = str(next(Path(self.root).glob("lib/*/site-packages")))
        shutil.copyfile(Path(__file__).with_name("tracer.py"), f"{self.site}/_bisect_deps_tracer.py")
        Path(self.site, "_bisect_deps_tracer.pth").write_text("import _bisect_deps_tracer\n")
        found, folders = self.scan()
        self._skeleton, self._placed = dict(found), {}
        return found, folders

    def _layout(
        self, packages: Mapping[str, Contents], winners: Iterable[tuple[str, str]], loose: Mapping[str, str]
    ) -> dict[str, Source]:
        wanted = {self._inside(path): Source(f"{site}/{path}", linked=True) for path, site in loose.items()}
        asked = self.uv.access.asked
        options = shlex.join(["--no-index"] * asked.no_index + [f"--find-links={link}" for link in asked.find_links])
        wanted["bin/uv"] = wanted["bin/.uv"] = Source(
            text=_UV.format(uv=shlex.quote(self.uv.executable), index_options=options)
        )
        wanted["bin/pip"] = wanted["bin/pip3"] = Source(text=_PIP.format(shim=shlex.quote(f"{self.root}/bin/.uv")))
        wanted[f"bin/pip{Path(self.site).parent.name.removeprefix('python')}"] = wanted["bin/pip"]
        for name in sorted(packages):
            wanted.update(self._sources_of(packages[name]))
        for path, name in winners:
            if name in packages and (inside := self._inside(path)) in self._sources_of(packages[name]):
                wanted[inside] = self._sources_of(packages[name])[inside]
        return {path: source for path, source in wanted.items() if path not in self._skeleton}

    def _inside(self, path: str) -> str:
        inside = f"{self.site[len(self.root) + 1 :]}/{path}"
        return os.path.normpath(inside) if ".." in path else inside

    def _sources_of(self, contents: Contents) -> dict[str, Source]:
        if contents not in self._sources:
            sources = {}
            for path in contents.files:
                inside, origin = self._inside(path), os.path.join(contents.site, path)
                if not inside.startswith("..") and not os.path.isabs(path) and os.path.exists(origin):
                    sources[inside] = Source(origin, contents.linked)
            # The base's own scripts would start the base's interpreter, and test nothing.
            scripts = PathDistribution(Path(contents.site, contents.info)).entry_points if contents.linked else ()
            for entry in scripts:
                if entry.group == "console_scripts" and entry.attr:
                    call = f"import sys\nfrom {entry.module} import {entry.attr.split('.')[0]}\n"
                    call += f"if __name__ == '__main__':\n    sys.exit({entry.attr}())\n"
                    sources[f"bin/{entry.name}"] = Source(text=self._launcher() + call)
            self._sources[contents] = sources
        return self._sources[contents]

    def _launcher(self) -> str:
        """A shebang that survives spaces and long paths."""
        return f"#!/bin/sh\n'''exec' {shlex.quote(self.python)} \"$0\" \"$@\"\n' '''\n"

    def _place(self, path: str, source: Source) -> None:
        target = f"{self.root}/{path}"
        script = source.text.encode() or (self._relocated(source.path) if path.startswith("bin/") else None)
        if script:
            Path(target).write_bytes(script)
            os.chmod(target, 0o755)
        elif source.linked:
            os.symlink(source.path, target)
        else:
            _copy(source.path, target)
        self._placed[path] = source, _stamp(os.lstat(target))

    def _relocated(self, script: str) -> bytes | None:
        with open(script, "rb") as stream:
            head = stream.read(4096)
            shebang = _PYTHON_SHEBANG.match(head)
            return self._launcher().encode() + head[shebang.end() :] + stream.read() if shebang else None

    def _drop_bytecode(self, paths: Iterable[str]) -> None:
        """Python would trust the old bytecode of a new file with the same size and second."""
        stems: dict[str, set[str]] = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            stems.setdefault(f"{self.bytecode}{self.root}/{folder}", set()).add(name.split(".")[0])
        for folder, names in stems.items():
            for cached in os.listdir(folder) if os.path.isdir(folder) else ():
                if cached.endswith(".pyc") and cached.split(".")[0] in names:
                    os.unlink(f"{folder}/{cached}")

    def sweep_bytecode(self, stdlib: str) -> list[str]:
        """Drop the bytecode of files that we do not control, and return those files: some Python imported them."""
        imported = []
        for folder, subfolders, files in os.walk(self.bytecode):
            origin = folder[len(self.bytecode) :]
            subfolders[:] = [name for name in subfolders if f"{origin}/{name}" != self.root]
            if f"{origin}/".startswith(f"{stdlib}/") and "-packages" not in origin:
                continue
            for name in files:
                imported.append(f"{origin}/{name.split('.')[0]}.py")
                os.unlink(f"{folder}/{name}")
        return imported

    def check_base_is_intact(self, since_ns: int) -> None:
        for source, _ in self._placed.values():
            if source.linked and os.path.exists(source.path) and os.stat(source.path).st_mtime_ns > since_ns:
                raise BisectError(f"a trial wrote to {source.path}, in the base environment; restore that file")


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _copy(source: str, target: str) -> None:
    """Shares blocks where the file system can clone them."""
    with open(source, "rb", buffering=0) as reader:
        mode = os.fstat(reader.fileno()).st_mode & 0o777 | 0o200
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as writer:
            try:
                while os.copy_file_range(reader.fileno(), writer.fileno(), 1 << 30):
                    pass
            except (AttributeError, OSError):  # not Linux, or across file systems
                shutil.copyfileobj(reader, writer)
