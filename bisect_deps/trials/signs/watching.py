"""Our side of the witness: installs it, asks it to take notes, and reads them."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bisect_deps.installs.contents import Contents
from bisect_deps.model.observations import Observation
from bisect_deps.redaction import Redactor
from bisect_deps.trials.jobs import Job
from bisect_deps.trials.signs import witness
from bisect_deps.trials.signs.opened import OpenWatch
from bisect_deps.trials.signs.source_lines import with_source_lines

_WITNESS_MODULE = "_bisect_deps_witness"
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_PLUGIN = re.compile(r"^(?P<group>.*)\t\s*(?P<module>[\w.]+)", re.MULTILINE)
# The journal stores all of this for each run.
_MOST_DUMPS = 8
_LONGEST_DUMP = 100_000
_MOST_FILES_OF_A_PACKAGE = 300


def install_witness(site_packages: str) -> None:
    """Make every Python that uses this site-packages import the witness as it starts."""
    shutil.copyfile(witness.__file__, f"{site_packages}/{_WITNESS_MODULE}.py")
    Path(site_packages, f"{_WITNESS_MODULE}.pth").write_text(f"import {_WITNESS_MODULE}\n")


class SignWatch:
    """Watches one run of the canary. Make it just before the run, and use it as a context manager."""

    def __init__(self, job: Job, trial_folder: Path, site_packages: str, packages: Mapping[str, Contents]) -> None:
        self._directory = job.check.directory
        self._folder = trial_folder / witness.FOLDER
        (self._folder / witness.STACKS).mkdir(parents=True)
        # The signal may wake native code that hangs, and what that prints must not decide a verdict.
        if not (job.check.expect or job.check.skip_on or job.check.metric):
            (self._folder / witness.STACKS_AT_TIMEOUT).touch()
        self._files = [set(_files_besides_source(packages[name])) for name in packages if name in job.searched]
        self._opened = OpenWatch(site_packages, set().union(*self._files))

    def __enter__(self) -> SignWatch:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.finish()

    def added_to(self, seen: Observation, redactor: Redactor) -> Observation:
        """Return the run's observation with its stacks, opened files and plugins."""
        all_opened = self._opened.finish()
        opened = []
        for files in self._files:
            opened += sorted(files.intersection(all_opened))[:_MOST_FILES_OF_A_PACKAGE]
        return replace(seen, stacks=redactor(self._stacks()), opened=sorted(opened), plugins=self._plugins())

    def _stacks(self) -> str:
        dumps = filter(None, map(_read, sorted((self._folder / witness.STACKS).glob("*"))))
        kept = list(dumps)[:_MOST_DUMPS]
        return "\n".join(with_source_lines(dump[:_LONGEST_DUMP], self._directory) for dump in kept)

    def _plugins(self) -> list[str]:
        loaded = _PLUGIN.finditer(_read(self._folder / witness.PLUGINS))
        return sorted({plugin["module"] for plugin in loaded if plugin["group"] not in _SCRIPT_GROUPS})


def _files_besides_source(contents: Contents) -> Iterator[str]:
    for path in contents.files:
        if not path.startswith(("..", contents.metadata_folder)) and not path.endswith((".py", ".pyc")):
            yield path


def _read(file: Path) -> str:
    with suppress(OSError):  # it was never written, or the canary removed it
        return file.read_text("utf-8", "replace")
    return ""
