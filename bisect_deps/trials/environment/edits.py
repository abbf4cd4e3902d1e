"""What --setup or the canary did to the packages of its environment."""

from __future__ import annotations

from collections.abc import Mapping

from bisect_deps.installs.contents import Contents
from bisect_deps.model.errors import BisectError
from bisect_deps.trials.environment.interface import Environment
from bisect_deps.trials.jobs import Job

MOST_PATHS_LISTED = 20


class EditWatch:
    """Compares an environment's packages with those that it had when the watch was made."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._before = environment.installed()

    def refuse_changes_to_searched(self, job: Job, actor: str) -> None:
        """Raise BisectError, and blame `actor`, if a package that is being searched came, went or changed version."""
        after = self._environment.installed()
        for name in sorted(job.searched):
            if self._before.get(name, "").lower() == after.get(name, "").lower():
                continue
            had = _release(self._before.get(name, "nothing"))
            has = _release(after.get(name, "nothing"))
            raise BisectError(
                f"{actor} changed {name}, which is under test: the trial had {had}, and now has {has}. "
                f"Take the install (such as `uv sync`) out of {actor}, or leave the package alone with --hold {name} "
                f"(not in `upgrade`). Log: {job.log}"
            )

    def describe_changes(self, mix_packages: Mapping[str, Contents]) -> list[str]:
        """Return a phrase for each package that was installed or removed, and then for the other files edited."""
        after = self._environment.installed()
        moved = sorted(name for name in self._before.keys() | after.keys() if self._before.get(name) != after.get(name))
        phrases = []
        explained_files: set[str] = set()
        for name in moved:
            if name in after:
                phrases.append(f"installed {_release(after[name])}")
            else:
                phrases.append(f"removed {name}")
            if name in mix_packages:
                explained_files.update(mix_packages[name].files)
        edited = {_shortened(path) for path in self._environment.edited_files() if path not in explained_files}
        phrases += [f"changed or removed {path}" for path in sorted(edited)[:MOST_PATHS_LISTED]]
        return phrases


def _release(metadata_folder: str) -> str:
    """Return `lib-1.0` for `lib-1.0.dist-info`."""
    return metadata_folder.removesuffix(".dist-info")


def _shortened(path: str) -> str:
    """Return `lib/data` for `lib/data/en/words.txt`, so that a deleted folder is listed once."""
    return "/".join(path.split("/")[:2])
