"""Builds a wheel of any commit, with uv."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from bisect_deps.commits.clones import Clone
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.explanations import short
from bisect_deps.model.packages import Package, normalise
from bisect_deps.snapshots.projects import PROJECT_FILES, is_project, project_name

_FOLDERS_OF_SAMPLES = frozenset({"test", "tests", "testing", "example", "examples", "docs", "fixtures"})


class DoesNotBuild(BisectError):
    pass


@dataclass(eq=False)
class Builder:
    clone: Clone
    release: Package  # of which the commits are other versions
    published: datetime | None
    uv: Uv
    python: str
    folder: Path  # for the wheels
    listener: Listener

    def __post_init__(self) -> None:
        self._built: dict[str, Package | None] = {}

    def wheel_of(self, commit: str) -> Package | None:
        """Return the commit's wheel, or None if it does not build."""
        if commit not in self._built:
            self._built[commit] = None
            with suppress(DoesNotBuild):
                self.build(commit)
        return self._built[commit]

    @property
    def failures(self) -> int:
        return list(self._built.values()).count(None)

    def build(self, commit: str) -> None:
        """Build the commit, or raise `DoesNotBuild` with the reason."""
        name = self.release.name
        self.listener.working(f"building {name} at commit {short(commit)}")
        self.clone.check_out(commit)
        subdirectory = self.subdirectory()
        advice = f"if {name} is in another folder, end --commits with #subdirectory=FOLDER"
        if not is_project(self.clone.folder / subdirectory):
            raise DoesNotBuild(f"there is no Python project in {subdirectory}/; {advice}")
        wheel = self._make_wheel(self.clone.folder / subdirectory, self.folder / commit)
        built_name = normalise(wheel.name.partition("-")[0])
        if built_name != name:
            raise DoesNotBuild(f"it builds {built_name}, not {name}; {advice}")
        # With no version, since what a commit calls itself is no reason for its neighbours to object.
        self._built[commit] = Package(
            name, url=wheel.as_uri(), indexes=self.release.indexes, extras=self.release.extras, commit=commit
        )

    def subdirectory(self) -> PurePosixPath:
        """Return the package's folder in the work tree. It is looked for each time, since it may have moved."""
        if given := self.clone.repository.subdirectory:
            return PurePosixPath(given)
        files = [PurePosixPath(path) for path in self.clone.git("ls-files", "-z").split("\0")]
        folders = {file.parent for file in files if file.name in PROJECT_FILES}
        for folder in sorted(folders, key=lambda folder: (len(folder.parts), folder)):
            if not _FOLDERS_OF_SAMPLES.isdisjoint(folder.parts):
                continue
            with suppress(BisectError):  # its files cannot be read
                if project_name(self.clone.folder / folder) == self.release.name:
                    return folder
        return PurePosixPath()

    def _make_wheel(self, project: Path, output: Path) -> Path:
        """Build with the tools of the release's day. Today's come second, since an index may give no upload times."""
        arguments: list[str | Path] = ["build", "--wheel", "--python", self.python, "--out-dir", output, project]
        attempts = [arguments]
        if self.published:
            attempts.insert(0, [*arguments, "--exclude-newer", timestamp(self.published)])
        for attempt in attempts:
            reply = self.uv.run(attempt, self.uv.access.indexes_for(self.release.indexes))
            if reply.ok:
                return next(output.glob("*.whl"))
        raise DoesNotBuild(_last_words(reply.log))


def _last_words(log: str) -> str:
    """Return the build's own last line, or else uv's complaint."""
    of_the_build, _, complaint = log.rpartition("error: ")
    lines = [line.strip() for line in of_the_build.splitlines() if line.strip() and "Building wheel" not in line]
    if lines and "build backend" in complaint.lower():
        return lines[-1]
    return " ".join((complaint or log).split())
