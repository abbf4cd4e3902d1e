"""Runs resolvers on the scratch copy, once for each question and each content of the edited files."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.pins.checking.compiling import Compiled, Compiler, Install
from bisect_deps.pins.checking.scratch import Scratch
from bisect_deps.pins.checking.tools.interface import Locker, Relocked
from bisect_deps.textfile import decode, read_bytes

Contents = Mapping[Path, bytes]  # of the edited files
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Runs:
    scratch: Scratch
    compiler: Compiler
    _answers: dict[str, Any] = field(default_factory=dict)

    def compile(self, contents: Contents, install: Install, preferred: Mapping[str, str]) -> Compiled:
        wanted = install.wanted
        for file in *wanted.files, *wanted.constraint_files:
            self.scratch.add(Path(file))
        self.scratch.add_mentioned("\n".join(wanted.lines), install.folder)
        question = (wanted, install.folder, install.settings, install.oldest_python, sorted(preferred.items()))
        return self._once(question, contents, lambda: self.compiler.compile(install, preferred))

    def relock(self, contents: Contents, locker: Locker, upgrade: Collection[str]) -> Relocked:
        """Relock from the user's own lock, and leave the copy as it was."""

        def relock() -> Relocked:
            if locker.lock.is_file():
                with self.scratch.overlaid({locker.lock: read_bytes(locker.lock)}):
                    return locker.relock(upgrade)
            try:
                return locker.relock(upgrade)
            finally:
                locker.copy.unlink(missing_ok=True)

        others = {path: content for path, content in contents.items() if path != locker.lock.resolve()}
        return self._once((locker.name, locker.lock, sorted(upgrade)), others, relock)

    def _once(self, question: object, contents: Contents, run: Callable[[], Answer]) -> Answer:
        key = repr((question, sorted(contents.items())))
        if key not in self._answers:
            for path, content in contents.items():
                self.scratch.add_mentioned(decode(content), path.parent)
            try:
                with self.scratch.overlaid(contents):
                    self._answers[key] = run()
            except Unresolvable as refusal:
                self._answers[key] = refusal
        answer: Answer = self._answers[key]
        if isinstance(answer, Unresolvable):
            raise answer
        return answer
