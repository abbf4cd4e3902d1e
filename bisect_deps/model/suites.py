"""What the test runners of one trial reported."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FailedTest:
    id: str  # as its runner takes it. For a file or module that could not be collected, that of the file or module.
    kind: str  # the exception's class, without its module. Of an exception group, that of its first leaf.
    error: str  # that exception in one line
    traceback: str = ""  # as Python prints it. Of many tests with one error, only the first few have it.


@dataclass(frozen=True)
class Suite:
    """The journal stores these fields by name. A test in neither list did not run to its end."""

    failed: list[FailedTest] = field(default_factory=list)  # sorted by id, with each id once
    passed: list[str] = field(default_factory=list)  # skips and expected failures too
    collected: list[str] = field(default_factory=list)  # the files, modules and classes that loaded without an error
    finished: bool = True  # every runner that started came to its regular end
