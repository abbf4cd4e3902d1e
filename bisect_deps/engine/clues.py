"""Reads a failing run for clues about each change. By kind, never by any package's name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from bisect_deps.engine.needs import Needs
from bisect_deps.engine.runner import Runner
from bisect_deps.evidence import clues as kinds
from bisect_deps.evidence.failures import Frame, Raised, exception_chain, last_words
from bisect_deps.evidence.symbols import count_marks, marks_in, telling_mark
from bisect_deps.installs.contents import Contents
from bisect_deps.model.clues import Clue
from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Change, Mix, Package, normalise
from bisect_deps.model.results import Consumer
from bisect_deps.trials.journal.fingerprint import named_paths

_DOTTED = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")


class Scene:
    """One failing run, beside the run of GOOD."""

    def __init__(self, runner: Runner, needs: Needs, failing: Mix) -> None:
        self.runner, self.needs, self.failing = runner, needs, failing
        self.seen, self.on_good = runner.last(failing, failing=True), runner.last(runner.good)
        self.installed, self.before = runner.plans.contents(failing), runner.plans.contents(runner.good)
        output = self.seen.output if self.seen and self.seen.exit_code != 0 else ""
        self.chain = exception_chain(output) or [Raised("", last_words(output))]
        self.message = "\n".join(each.message for each in self.chain)
        self.marks = marks_in(self.chain)

    def _owner(self, frame: Frame) -> tuple[str, str] | None:
        path = frame.file.rpartition("site-packages/")[2]
        owners = (name for name, contents in self.installed.items() if path in contents.files)
        return next(((name, path) for name in owners), None) if "site-packages/" in frame.file else None

    @cached_property
    def _last_frames(self) -> list[Frame]:
        """Where each exception of the chain left the code of the user or a package."""
        stdlib = self.runner.bench.interpreter.stdlib
        own = [
            [
                frame
                for frame in raised.frames
                if "-packages/" in frame.file or not frame.file.startswith(("<frozen", stdlib))
            ]
            for raised in self.chain
        ]
        return [frames[-1] for frames in own if frames]

    def clues(self, changes: Sequence[Change]) -> dict[str, set[Clue]]:
        in_frames = {owner[0] for raised in self.chain for frame in raised.frames if (owner := self._owner(frame))}
        raisers = {owner[0] for frame in self._last_frames if (owner := self._owner(frame))}
        beneath = {
            need.name for name in raisers for need in self.needs.of(self.failing.by_key[name], self.installed[name])
        }
        found = {}
        for change in changes:
            by_place = {kinds.RAISED: raisers, kinds.IN_FRAMES: in_frames - raisers, kinds.NEEDED_BY_RAISER: beneath}
            clues = {clue for clue, names in by_place.items() if change.key in names} | set(self._by_name(change))
            unloaded = (
                None if clues - {kinds.NEEDED_BY_RAISER, kinds.IN_CANARY, kinds.WARNED} else self._unloaded(change)
            )
            found[change.key] = clues | ({unloaded} if unloaded else set(self._by_source(change)))
        return found

    def _by_name(self, change: Change) -> Iterator[Clue]:
        sides = [each for each in (self.before.get(change.key), self.installed.get(change.key)) if each]

        def owns(names: Collection[str]) -> bool:
            return any(f"{name}.".startswith(f"{top}.") for each in sides for top in each.top_modules for name in names)

        quoted = re.findall(r"""['"`]([A-Za-z_][\w.]*)['"`]""", self.message)
        modules = [name for name in _DOTTED.findall(self.message) if "." in name] + quoted
        libraries = set(re.findall(r"[\w.+-]+\.(?:so|dylib)\b[.\d]*", self.message))
        words = set(map(normalise, re.findall(r"[A-Za-z][\w-]{2,}", re.sub(r"\S*/\S*", "", self.message))))
        if self.seen and self.seen.stage is Stage.INSTALL:
            words |= {*re.findall("[a-z]+", self.message.lower()), self.seen.output.partition("==")[0]}
        ships = libraries and any(os.path.basename(path) in libraries for each in sides for path in each.files)
        if owns(modules) or ships or change.either.name in words:
            yield kinds.NAMED
        elif owns([each.kind for each in self.chain]):
            yield kinds.DEFINES
        if owns([name for frame in self._last_frames for name in _DOTTED.findall(frame.line)]):
            yield kinds.IN_FAILING_LINE
        if owns(self._canary_names):
            yield kinds.IN_CANARY
        if owns(self._warned_names):
            yield kinds.WARNED

    def _by_source(self, change: Change) -> Iterator[Clue]:
        before, after = self.before.get(change.key), self.installed.get(change.key)
        if mark := telling_mark(before, after, self.marks):
            yield kinds.NEW_MESSAGE if mark[0] == "phrase" else kinds.LOST_NAME
        if any(count_marks(after, self.marks)["defined", name] for name in self.marks.subjects):
            yield kinds.DEFINES

    def _unloaded(self, change: Change) -> Clue | None:
        on_bad, on_good = (seen.loaded if seen else None for seen in (self.seen, self.on_good))
        contents = self.installed.get(change.key) or self.before.get(change.key)
        # A package of libraries or data is used without being imported.
        if (
            not contents
            or on_good is None
            or not contents.modules
            or any(".so." in path for path in contents.files if ".libs/" not in path)
        ):
            return None
        if change.key in (on_good if on_bad is None or not change.bad else on_bad):
            return None
        if change.key not in on_good:
            return kinds.NEVER_LOADED
        # A module whose import fails is forgotten by Python, and only a traceback would show that it was this one.
        return kinds.LOADED_LATER if self._last_frames else None

    @cached_property
    def _canary_names(self) -> set[str]:
        """What the canary's own code uses. Importing a module counts for less than calling into it."""
        texts = [self.runner.check.command]
        for path in named_paths(self.runner.check.command):
            with suppress(OSError), open(path, errors="replace") as stream:
                texts.append(stream.read(200_000) if path.endswith((".py", ".sh")) else "")
        text = "\n".join(texts)
        aliases = {alias: name for name, alias in re.findall(r"import ([\w.]+) as (\w+)", text)}
        used = {aliases.get(name.split(".")[0], name) for name in _DOTTED.findall(text) if "." in name}
        return used | set(re.findall(r"\bfrom ([\w.]+) import", text))

    @cached_property
    def _warned_names(self) -> set[str]:
        lines = re.findall(
            r"(?m)^.*(?:Deprecat|Future|Removed)\w*Warning.*$", self.on_good.output if self.on_good else ""
        )
        return {
            name for line in lines for name in _DOTTED.findall(line.rpartition("site-packages/")[2].replace("/", "."))
        }

    def locate(self, packages: Sequence[Package]) -> int | None:
        """Halve the releases by their files alone, which costs downloads and no runs."""

        def contents(position: int) -> Contents | None:
            fetched = self.runner.bench.store.fetch([packages[position]]).get(packages[position])
            return fetched if isinstance(fetched, Contents) else None

        low, high = 0, len(packages) - 1
        first, last = contents(low), contents(high)
        if not first or not last or not (mark := telling_mark(first, last, self.marks)):
            return None
        good, bad = (count_marks(each, self.marks)[mark] for each in (first, last))
        while high - low > 1:
            if not (middle := contents((low + high) // 2)):
                return None
            found = count_marks(middle, self.marks)[mark]
            low, high = ((low + high) // 2, high) if abs(found - good) < abs(found - bad) else (low, (low + high) // 2)
        return high

    def consumer(self, culprits: Collection[str]) -> Consumer | None:
        """The package in the last frame outside the culprit, unless that frame is the user's own."""
        stdlib = self.runner.bench.interpreter.stdlib
        for frame in reversed(self.chain[0].frames):
            owner = self._owner(frame)
            if owner and owner[0] not in culprits:
                return Consumer(owner[0], self.installed[owner[0]].version, owner[1])
            if not owner and not frame.file.startswith(("<frozen", stdlib)):
                break
        return None
