"""Learns what a source release requires when it does not build at the instant that is being resolved."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from bisect_deps.index.releases import Releases
from bisect_deps.installs.installer import Installer, Order
from bisect_deps.model.packages import Package

_AFTER_UPLOAD = timedelta(days=1)


class OtherBuilds:
    def __init__(self, releases: Releases) -> None:
        self._releases = releases
        self._requirements: dict[Package, list[str]] = {}

    def requirements_of(self, package: Package, earlier: Sequence[datetime]) -> list[str]:
        """Build it with the tools of another time: an earlier side's, today's or its own. If none can, return none."""
        if package not in self._requirements:
            uploads = [file.uploaded for file in self._releases.files_of(package) if file.uploaded]
            own_time = [upload + _AFTER_UPLOAD for upload in uploads[:1]]
            self._requirements[package] = self._of_first_build(package, [*earlier, None, *own_time])
        return self._requirements[package]

    def _of_first_build(self, package: Package, instants: Sequence[datetime | None]) -> list[str]:
        with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
            installer = Installer(self._releases.uv, self._releases.interpreter.executable, Path(scratch))
            for instant in instants:
                attempt = installer.install([Order(replace(package, as_of=instant))], thorough=False)
                if attempt.reply.ok:
                    metadata = attempt.installed()[package.name].metadata
                    return [str(line) for line in metadata.get_all("Requires-Dist") or []]
        return []
