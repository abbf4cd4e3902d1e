"""Answers the search's questions about the files that a trial of a mix would hold."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisect_deps.installs.clashes import with_other_winners
from bisect_deps.installs.plans import Planner
from bisect_deps.model.packages import Mix
from bisect_deps.trials.environment.variables import wheel_libraries


@dataclass(frozen=True)
class TrialFiles:
    planner: Planner
    users_library_path: str

    def winners(self, mix: Mix) -> Mapping[str, str]:
        return self.planner.winners(mix)

    def with_other_winners(self, mix: Mix) -> Sequence[Mix]:
        return with_other_winners(mix, self.planner.winners(mix), self.planner.contents(mix))

    def ships_libraries(self, mix: Mix) -> bool:
        return bool(self._libraries(mix))

    def hides_users_libraries(self, mix: Mix) -> bool:
        shipped = self._libraries(mix)
        folders = [folder for folder in self.users_library_path.split(os.pathsep) if os.path.isdir(folder)]
        return any(shipped.intersection(os.listdir(folder)) for folder in folders)

    def _libraries(self, mix: Mix) -> set[str]:
        """Return the names of the files that a trial puts on the library path."""
        packages = self.planner.contents_with_base(mix).values()
        folders = set(wheel_libraries(packages))
        names = set()
        for contents in packages:
            for path in contents.files:
                folder, _, name = path.rpartition("/")
                if folder in folders:
                    names.add(name)
        return names


class RemoteFiles(TrialFiles):
    """With --remote we choose neither who wins a clash nor the library path, so there is nothing to vary."""

    def with_other_winners(self, mix: Mix) -> Sequence[Mix]:
        return []

    def _libraries(self, mix: Mix) -> set[str]:
        return set()
