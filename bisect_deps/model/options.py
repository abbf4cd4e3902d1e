"""Everything that the user can ask for, under the names of the command line."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any, TypedDict

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes

PathLike = str | PurePath
Many = PathLike | Sequence[PathLike]


class OptionValues(TypedDict, total=False):
    """The keyword arguments of the Python API. A repeatable option takes one value or several."""

    canary: str | None
    recipe: str | None
    setup: str | None
    timeout: float | None
    expect: str | None
    skip_on: str | None
    fail_on_leak: bool
    metric: str | None
    flaky: bool
    python: PathLike | None
    requirements: Many
    extra: Many
    group: Many
    project: PathLike | None
    index_url: str | None
    extra_index_url: Many
    find_links: Many
    no_index: bool
    torch_backend: str | None
    base_env: PathLike | None
    as_of: str | None
    no_wheel_libs: bool
    by: str | None
    quick: bool
    include_yanked: bool
    hold: Many
    together: Many
    jobs: int | None
    gpus: str | None
    gpus_per_trial: int | None
    backend: str | None
    state_dir: PathLike | None
    fresh: bool
    json: PathLike | None
    markdown: PathLike | None
    patch: PathLike | None
    pin_in: Many
    needed_by: str | None
    apply: bool
    env: PathLike | None


@dataclass(frozen=True, eq=False, repr=False)  # its repr would show logins
class Options:
    canary: str | None = None
    recipe: str | None = None
    setup: str | None = None
    timeout: float | None = None
    expect: str | None = None
    skip_on: str | None = None
    fail_on_leak: bool = False
    metric: str | None = None
    flaky: bool = False
    python: str | None = None
    requirements: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    project: str | None = None
    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    torch_backend: str | None = None
    base_env: str | None = None
    as_of: str | None = None
    no_wheel_libs: bool = False
    by: str | None = None
    quick: bool = False
    include_yanked: bool = False
    hold: tuple[str, ...] = ()
    together: tuple[str, ...] = ()
    jobs: int | None = None
    gpus: str | None = None
    gpus_per_trial: int | None = None
    backend: str | None = None
    state_dir: str | None = None
    fresh: bool = False
    json: str | None = None
    markdown: str | None = None
    patch: str | None = None
    pin_in: tuple[str, ...] = ()
    needed_by: str | None = None
    apply: bool = False
    env: str | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Options:
        defaults = {each.name: each.default for each in fields(cls)}
        tidy: dict[str, Any] = {}
        for name, value in values.items():
            if name not in defaults:
                raise TypeError(f"unknown option {name!r}")
            if value is None:
                continue
            if defaults[name] == ():
                value = tuple(map(str, [value] if isinstance(value, PathLike) else value))
            tidy[name] = str(value) if isinstance(value, PurePath) else value
        return cls(**tidy)

    def __post_init__(self) -> None:
        for name in "expect", "skip_on", "metric":
            try:
                pattern = re.compile(getattr(self, name) or "()")
            except re.error as error:
                raise BisectError(f"{flag(name)} is not a regular expression: {error}") from None
            if name == "metric" and not pattern.groups:
                raise BisectError("--metric needs a group around the number, as in 'accuracy=([0-9.]+)'")
        for name in "timeout", "jobs", "gpus_per_trial":
            if getattr(self, name) is not None and not 0 < getattr(self, name) < 1e9:
                raise BisectError(f"{flag(name)} must be a positive number")
        for name, choices in ("by", ("packages", "time")), ("backend", ("local", "ray")):
            if getattr(self, name) not in (None, *choices):
                raise BisectError(f"{flag(name)} must be {' or '.join(choices)}")
        if self.canary and self.recipe:
            raise BisectError("give --canary or --recipe, not both")
        if [self.json, self.markdown, self.patch].count("-") > 1:
            raise BisectError("only one of --json, --markdown and --patch can go to stdout")

    @property
    def indexes(self) -> Indexes:
        return Indexes(self.index_url, self.extra_index_url, self.find_links, self.no_index)

    @property
    def gpus_in_a_trial(self) -> int:
        return self.gpus_per_trial or int(bool(self.gpus))

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {each.name: (getattr(self, each.name), each.default) for each in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
