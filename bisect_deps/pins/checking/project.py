"""A project as it is once the edits are made."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.model.packages import normalise
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.document import Table
from bisect_deps.snapshots.layout import Layout
from bisect_deps.textfile import decode, parse_toml


@dataclass(frozen=True)
class Project(Layout):
    edits: Edits

    @property
    def extras(self) -> list[str]:
        """The extras, with those that an editor can read in a setup.py or setup.cfg."""
        names = super().extras
        if self.file.name != "pyproject.toml":
            names += [entry.group for entry in self.edits.open(self.file).entries() if entry.group]
        return sorted(set(map(normalise, names)))

    def _read_pyproject(self) -> Table:
        for editor in self.edits.changed:
            if editor.path.resolve() == self.pyproject.resolve():
                return parse_toml(decode(editor.content), str(self.pyproject))
        return super()._read_pyproject()
