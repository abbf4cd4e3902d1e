"""A run with the files that it had, and what the text of a failed one says."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from bisect_deps.evidence.failures import Frame, Raised, exception_chain, last_words
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.names import PACKAGES_FOLDER, words_in
from bisect_deps.evidence.symbols import SearchTerms, search_terms
from bisect_deps.model.observations import Observation, Stage

# The failure may come from another machine, whose interpreter is elsewhere.
_ANY_STDLIB = re.compile(r"/(?:lib(?:64)?/(?:python|pypy)3\.\d+t?|Lib)/(?!(?:site|dist)-packages/)")


@dataclass(frozen=True)
class RunWithFiles:
    observation: Observation | None  # None if the mix has not run
    listings: Mapping[str, Listing]  # by the name of each installed package

    @property
    def output(self) -> str:
        if self.observation is None:
            return ""
        return self.observation.output

    @property
    def loaded(self) -> list[str] | None:
        """The packages that it imported, or None if that is not known."""
        if self.observation is None:
            return None
        return self.observation.loaded


@dataclass(frozen=True)
class PackageFile:
    package: str
    path: str  # relative to site-packages


@dataclass(frozen=True)
class FailedRun(RunWithFiles):
    stdlib: str  # the folder of the interpreter's standard library
    usual: frozenset[str] = frozenset()  # the marks of the errors that GOOD prints too

    @cached_property
    def chain(self) -> list[Raised]:
        """The exception, led by its causes. Where there is none, the last words stand in for one."""
        output = self.output
        if self.observation and self.observation.exit_code == 0:
            output = ""  # it failed by a metric, say, and survived any error that it printed
        return exception_chain(output, self.usual) or [Raised("", last_words(output, self.usual))]

    @cached_property
    def message(self) -> str:
        return "\n".join(message for raised in self.chain for message in raised.messages)

    @cached_property
    def terms(self) -> SearchTerms:
        return search_terms(self.chain)

    @cached_property
    def words(self) -> set[str]:
        """The words of the error that might be the name of a package."""
        words = words_in(self.message)
        if self.observation and self.observation.stage is Stage.INSTALL:
            # A build may name its tool in a path or in a longer word, and its output starts with `name==version`.
            words.update(re.findall("[a-z]+", self.message.lower()))
            words.add(self.output.partition("==")[0])
        return words

    @cached_property
    def last_frames(self) -> list[Frame]:
        """Where each exception of the chain left the code of the user or a package."""
        last_frames = []
        for raised in self.chain:
            # site-packages may lie inside the standard library's folder.
            frames = [frame for frame in raised.frames if "-packages/" in frame.file or not self.is_under_stdlib(frame)]
            if frames:
                last_frames.append(frames[-1])
        return last_frames

    @cached_property
    def raisers(self) -> set[str]:
        """The packages that own a last frame."""
        return self._owners(self.last_frames)

    @cached_property
    def packages_in_frames(self) -> set[str]:
        return self._owners(frame for raised in self.chain for frame in raised.frames)

    def only_an_assertion_failed(self, culprits: Collection[str]) -> bool:
        """Whether a check found a wrong result. Its line then shows the symptom, and not what uses the culprits."""
        is_assertion = self.chain[0].class_name in ("AssertionError", "Failed")
        return is_assertion and self.packages_in_frames.isdisjoint(culprits)

    def asks_too_much_of(self, package: str) -> bool:
        """Whether the error is about a module that would be this package's, as when a plugin needs a newer host."""
        listing = self.listings.get(package)
        if not listing or not self.terms.missing:
            return False
        return self.terms.missing[0].startswith(tuple(f"{module}." for module in listing.top_modules))

    def is_under_stdlib(self, frame: Frame) -> bool:
        return frame.file.startswith(("<frozen", self.stdlib)) or bool(_ANY_STDLIB.search(frame.file))

    def package_file(self, frame: Frame) -> PackageFile | None:
        """Return the frame's file, if an installed package owns it."""
        *folders, path = PACKAGES_FOLDER.split(frame.file)
        if not folders:
            return None
        for name, listing in self.listings.items():
            if path in listing.files:
                return PackageFile(name, path)
        return None

    def owner_of(self, frame: Frame) -> str | None:
        """Return the package whose code the frame shows."""
        if file := self.package_file(frame):
            return file.package
        # A compiled module gives the path of its source as it was at the build.
        if frame.file.endswith(".pyx"):
            module = frame.file.removeprefix("src/").removesuffix(".pyx").replace("/", ".")
            for name, listing in self.listings.items():
                if module in listing.modules:
                    return name
        return None

    def _owners(self, frames: Iterable[Frame]) -> set[str]:
        return {owner for frame in frames if (owner := self.owner_of(frame))}
