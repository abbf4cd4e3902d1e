"""Every option, declared once. The command line, the Python API and a pin's comment all read this table."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any

from bisect_deps.model.declarations import Command, Declaration, Family, Kind, Section, flag, option
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, normalise

PathLike = str | PurePath
_WITH_DIFF = (Command.RUN, Command.RECHECK, Command.DIFF, Command.SUSPECTS, Command.UPGRADE)
_RUN_AND_UPGRADE = (Command.RUN, Command.UPGRADE)
_WITH_SUSPECTS = (Command.RUN, Command.RECHECK, Command.SUSPECTS, Command.UPGRADE)
_RUN_ONLY = (Command.RUN,)


@dataclass(frozen=True, eq=False, repr=False)  # its repr would show logins
class Options:
    canary: str | None = option(
        Section.CHECK,
        "CMD",
        "Exit 0 passes, 125 cannot tell, anything else fails.",
        commands=_WITH_SUSPECTS,
        recorded=True,
        family=Family.CHECK,
    )
    recipe: str | None = option(
        Section.CHECK, "NAME[:ARG]", "A ready canary; see `bisect-deps recipes`.", recorded=True, family=Family.CHECK
    )
    setup: str | None = option(Section.CHECK, "CMD", "Runs after each install, before the canary.", recorded=True)

    timeout: float | None = option(
        Section.VERDICT, "SECONDS", "A longer run is a failure of its own kind.", kind=Kind.NUMBER, recorded=True
    )
    expect: str | None = option(
        Section.VERDICT, "REGEX", "Output that matches is the failure to look for.", kind=Kind.PATTERN, recorded=True
    )
    skip_on: str | None = option(
        Section.VERDICT,
        "REGEX",
        "Output that matches means the machine failed: try again.",
        kind=Kind.PATTERN,
        recorded=True,
    )
    fail_on_leak: bool = flag(Section.VERDICT, "A process that outlives the canary is a failure.", recorded=True)
    metric: str | None = option(
        Section.VERDICT, "REGEX", "Judge by the number in the first group.", kind=Kind.PATTERN, recorded=True
    )
    flaky: bool = flag(Section.VERDICT, "Repeat runs until the answer is sure.", recorded=True)

    python: str | None = option(
        Section.ENVIRONMENT,
        "PYTHON",
        "A version or path for the trials.",
        kind=Kind.PATH,
        commands=_WITH_DIFF,
        recorded=True,
    )
    requirements: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "FILE",
        "What to resolve when a side is a date or a release; the lock to upgrade.",
        short="-r",
        kind=Kind.PATH,
        many=True,
        commands=_WITH_DIFF,
    )
    extra: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "NAME",
        "An extra of the project to install.",
        many=True,
        commands=_WITH_DIFF,
        recorded=True,
    )
    group: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "NAME",
        "A dependency group, besides a lock's default ones.",
        many=True,
        commands=_WITH_DIFF,
        recorded=True,
    )
    all_extras: bool = flag(Section.ENVIRONMENT, "Install every extra.", commands=_WITH_DIFF, recorded=True)
    all_groups: bool = flag(Section.ENVIRONMENT, "Install every dependency group.", commands=_WITH_DIFF, recorded=True)
    package: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "NAME",
        "A member of a uv workspace, in place of its root.",
        many=True,
        commands=_WITH_DIFF,
        recorded=True,
    )
    all_packages: bool = flag(
        Section.ENVIRONMENT, "Install every member of a uv workspace.", commands=_WITH_DIFF, recorded=True
    )
    pre: bool = flag(Section.ENVIRONMENT, "Allow pre-releases.", commands=_WITH_DIFF, recorded=True)
    project: str | None = option(
        Section.ENVIRONMENT, "PATH", "Install this project into each trial.", kind=Kind.PATH, recorded=True
    )
    index_url: str | None = option(
        Section.ENVIRONMENT,
        "URL",
        "The index, in place of the default one.",
        kind=Kind.URL,
        commands=_WITH_DIFF,
        recorded=True,
        family=Family.INDEX,
    )
    extra_index_url: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "URL",
        "Another index, which is asked first.",
        kind=Kind.URL,
        many=True,
        commands=_WITH_DIFF,
        recorded=True,
        family=Family.INDEX,
    )
    find_links: tuple[str, ...] = option(
        Section.ENVIRONMENT,
        "PLACE",
        "A folder or page of wheels.",
        kind=Kind.PATH,
        many=True,
        commands=_WITH_DIFF,
        recorded=True,
        family=Family.INDEX,
    )
    no_index: bool = flag(
        Section.ENVIRONMENT, "Use --find-links alone.", commands=_WITH_DIFF, recorded=True, family=Family.INDEX
    )
    torch_backend: str | None = option(
        Section.ENVIRONMENT, "NAME", "Passed to uv, such as cu128 or auto.", commands=_WITH_DIFF, recorded=True
    )
    base_env: str | None = option(
        Section.ENVIRONMENT, "PYTHON", "Layer trials over this environment.", kind=Kind.PATH, recorded=True
    )
    as_of: str | None = option(
        Section.ENVIRONMENT,
        "INSTANT",
        "Resolve pkg==version sides as of this instant.",
        commands=(Command.RUN, Command.RECHECK, Command.DIFF, Command.SUSPECTS),
    )
    no_wheel_libs: bool = flag(Section.ENVIRONMENT, "Leave LD_LIBRARY_PATH as it is.", recorded=True)

    by: str | None = option(
        Section.SEARCH,
        "packages|time",
        "Search changes (the default) or upload times.",
        choices=("packages", "time"),
        commands=_RUN_ONLY,
    )
    quick: bool = flag(Section.SEARCH, "Stop at the package.", commands=_RUN_ONLY)
    lean: bool = flag(Section.SEARCH, "Stop once the release is proven and the fix verified.", commands=_RUN_ONLY)
    commits: str | None = option(
        Section.SEARCH,
        "REPO|auto",
        "Go on to the culprit's commit, in this clone or URL; auto takes its metadata's.",
        commands=_RUN_ONLY,
    )
    error: str | None = option(
        Section.SEARCH,
        "FILE",
        "The failure's text, where BAD is no log.",
        kind=Kind.PATH,
        commands=(Command.RUN, Command.SUSPECTS),
    )
    whole_suite: bool = flag(Section.SEARCH, "Never narrow the canary to the failing tests.", commands=_RUN_AND_UPGRADE)
    include_yanked: bool = flag(Section.SEARCH, "Try yanked releases too.", commands=_WITH_SUSPECTS)
    hold: tuple[str, ...] = option(
        Section.SEARCH,
        "PKG",
        "Keep it at BAD's version, out of the search.",
        many=True,
        commands=(Command.RUN, Command.RECHECK),
        recorded=True,
    )
    together: tuple[str, ...] = option(
        Section.SEARCH, "A,B", "These move as one, though no metadata says so.", many=True, recorded=True
    )
    jobs: int | None = option(Section.SEARCH, "N", "Trials at once. Default: one for each GPU slot.", kind=Kind.COUNT)
    gpus: str | None = option(Section.SEARCH, "0,1|all", "The devices to share out between trials.")
    gpus_per_trial: int | None = option(
        Section.SEARCH, "N", "Devices in a slot. Default: 1.", kind=Kind.COUNT, recorded=True
    )
    backend: str | None = option(Section.SEARCH, "local|ray", "Where trials run.", choices=("local", "ray"))
    remote: bool = flag(
        Section.SEARCH, "Build no venv: the canary installs $BISECT_DEPS_LOCK itself, somewhere else.", recorded=True
    )

    state_dir: str | None = option(
        Section.STATE,
        "DIR",
        "For the journal and logs. Default: your cache directory.",
        kind=Kind.PATH,
        commands=_WITH_DIFF,
        shapes_answer=False,
    )
    fresh: bool = flag(Section.STATE, "Ignore the journal.", shapes_answer=False)

    json: str | None = option(
        Section.OUTPUT,
        "FILE",
        "The report as JSON; - is stdout.",
        kind=Kind.OUTPUT,
        commands=_WITH_DIFF,
        shapes_answer=False,
    )
    markdown: str | None = option(
        Section.OUTPUT, "FILE", "The report as a pull request's body.", kind=Kind.OUTPUT, shapes_answer=False
    )
    patch: str | None = option(
        Section.OUTPUT, "FILE", "The edits, for `git apply`.", kind=Kind.OUTPUT, shapes_answer=False
    )
    pin_in: tuple[str, ...] = option(
        Section.OUTPUT,
        "FILE",
        "Where the pin goes. Default: the project's requirements.",
        kind=Kind.PATH,
        many=True,
        commands=_RUN_AND_UPGRADE,
        shapes_answer=False,
    )
    fix: str | None = option(
        Section.OUTPUT,
        "auto|cap|exact|forward",
        "The form of the edit. Default: auto, as the file has it.",
        choices=("auto", "cap", "exact", "forward"),
        commands=_RUN_AND_UPGRADE,
    )
    relock: bool = flag(Section.OUTPUT, "Make the regenerated lock part of the edits.", shapes_answer=False)
    guard: str | None = option(
        Section.OUTPUT,
        "CMD",
        "A quick check for an edited script to run after its installs.",
        commands=_RUN_ONLY,
        shapes_answer=False,
    )
    needed_by: str | None = option(Section.OUTPUT, "PKG", "The package that relies on the old behaviour.")
    apply: bool = flag(Section.OUTPUT, "Make the edits in place.", shapes_answer=False)

    env: str | None = option(
        Section.RECHECK,
        "SIDE",
        "The environment to test in, where the files do not say.",
        kind=Kind.PATH,
        commands=(Command.RECHECK,),
    )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Options:
        """Build the options from keyword arguments. None means "not given"."""
        given: dict[str, Any] = {}
        for name, value in values.items():
            if name not in DECLARATIONS:
                raise TypeError(f"unknown option {name!r}")
            if value is not None:
                given[name] = DECLARATIONS[name].tidy(value)
        return cls(**given)

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            DECLARATIONS[name].check(value)
        if self.metric and not re.compile(self.metric).groups:
            raise BisectError("--metric needs a group around the number, as in 'accuracy=([0-9.]+)'")
        if self.canary and self.recipe:
            raise BisectError("give --canary or --recipe, not both")
        if self.package and self.all_packages:
            raise BisectError("give --package or --all-packages, not both")
        if self.outputs.count("-") > 1:
            raise BisectError("only one of --json, --markdown and --patch can go to stdout")

    def given(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        values = {name: getattr(self, name) for name in DECLARATIONS}
        return {name: value for name, value in values.items() if value != DECLARATIONS[name].default}

    @property
    def outputs(self) -> list[str]:
        """The files that the command writes. "-" is stdout."""
        return [value for name, value in self.given().items() if value and DECLARATIONS[name].kind is Kind.OUTPUT]

    @property
    def asks_for_edit(self) -> bool:
        """Whether the user wants an edit to their files, so that checking one is worth a run of the canary."""
        return bool(self.patch or self.apply or self.pin_in or self.fix or self.relock or self.guard)

    @property
    def indexes(self) -> Indexes:
        return Indexes(self.index_url, self.extra_index_url, self.find_links, self.no_index)

    @property
    def gpus_in_a_trial(self) -> int:
        if self.gpus_per_trial:
            return self.gpus_per_trial
        return 1 if self.gpus else 0

    @property
    def held(self) -> frozenset[str]:
        return frozenset(names_in(*self.hold))

    @property
    def declared_groups(self) -> tuple[frozenset[str], ...]:
        """The packages that --together ties to each other."""
        return tuple(frozenset(names_in(value)) for value in self.together)


DECLARATIONS: Mapping[str, Declaration] = {each.name: Declaration.of(each) for each in fields(Options)}


def names_in(*values: str) -> list[str]:
    """Split values such as "A, b_c" into normalised names."""
    names = [name.strip() for value in values for name in value.split(",")]
    return [normalise(name) for name in names if name]
