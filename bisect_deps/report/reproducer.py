"""Writes a canary as a PEP 723 script, which installs its own packages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.model.packages import Change, Package

LONGEST = 4500  # characters, so that a bug report has room for all of it

_RUN_WITH_PYTEST = """

if __name__ == "__main__":
    import pytest

    raise SystemExit(pytest.main([__file__]))
"""


@dataclass(frozen=True)
class Reproducer:
    source: str
    python: str  # as "3.12"
    packages: Sequence[Package]  # as the failing mix has them
    changes: Sequence[Change]  # from the passing mix: the culprit's, and then its companions'
    is_for_pytest: bool = False
    is_from_default_index: bool = True

    def script(self) -> str | None:
        """Return the script, unless it is too long for a bug report."""
        comments = "".join(f"# {line}\n" for line in self._header())
        remarks = "".join(f"# {line}\n" for line in self._remarks())
        script = f"{comments}\n{remarks}\n{self.source}\n"
        if self.is_for_pytest:
            script += _RUN_WITH_PYTEST
        return script if len(script) <= LONGEST else None

    def _header(self) -> Iterator[str]:
        yield "/// script"
        yield f'requires-python = "=={self.python}.*"'
        yield "dependencies = ["
        for package in self.packages:
            yield f'    "{package.requirement}",'
        yield "]"
        yield "///"

    def _remarks(self) -> Iterator[str]:
        put_in = [change.good.requirement for change in self.changes if change.good]
        taken_out = [change.key.name for change in self.changes if not change.good]
        remedy = f"put in {', '.join(put_in)}"
        if taken_out:
            remedy += f", and take out {', '.join(taken_out)}"
        yield f"Run it with `uv run`. For it to pass, {remedy}."
        if not self.is_from_default_index:
            yield "These releases came from a mirror, or from another index than the default one."
