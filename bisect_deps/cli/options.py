"""The options, in the groups that `--help` shows."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import click


class Option(click.Option):
    """Also read from BISECT_DEPS_NAME."""

    def __init__(self, section: str, names: str, metavar: str | None, text: str, **more: Any) -> None:
        declared = names.split()
        variable = "BISECT_DEPS_" + declared[-1].lstrip("-").replace("-", "_").upper()
        super().__init__(declared, metavar=metavar, help=text, is_flag=metavar is None, envvar=variable, **more)
        self.section = section


_PATH = click.Path()
_MANY_PATHS = {"multiple": True, "type": _PATH}
_SECTIONS: dict[str, list[tuple[str, str | None, str, dict[str, Any]]]] = {
    "The check": [
        ("--canary", "CMD", "Exit 0 passes, 125 cannot tell, anything else fails.", {}),
        ("--recipe", "NAME[:ARG]", "A ready canary; see `bisect-deps recipes`.", {}),
        ("--setup", "CMD", "Runs after each install, before the canary.", {}),
    ],
    "The verdict": [
        ("--timeout", "SECONDS", "A longer run is a failure of its own kind.", {"type": float}),
        ("--expect", "REGEX", "Output that matches is the failure to look for.", {}),
        ("--skip-on", "REGEX", "Output that matches means the machine failed: try again.", {}),
        ("--fail-on-leak", None, "A process that outlives the canary is a failure.", {}),
        ("--metric", "REGEX", "Judge by the number in the first group.", {}),
        ("--flaky", None, "Repeat runs until the answer is sure.", {}),
    ],
    "The environment": [
        ("--python", "PYTHON", "A version or path for the trials.", {}),
        ("-r --requirements", "FILE", "What to resolve when a side is a date or a release.", _MANY_PATHS),
        ("--extra", "NAME", "An extra to install from a universal lock.", {"multiple": True}),
        ("--group", "NAME", "A dependency group, besides the default ones.", {"multiple": True}),
        ("--project", "PATH", "Install this project into each trial.", {"type": _PATH}),
        ("--index-url", "URL", "The index, in place of the default one.", {}),
        ("--extra-index-url", "URL", "Another index, which is asked first.", {"multiple": True}),
        ("--find-links", "PLACE", "A folder or page of wheels.", {"multiple": True}),
        ("--no-index", None, "Use --find-links alone.", {}),
        ("--torch-backend", "NAME", "Passed to uv, such as cu128 or auto.", {}),
        ("--base-env", "PYTHON", "Layer trials over this environment.", {"type": _PATH}),
        ("--as-of", "INSTANT", "Resolve pkg==version sides as of this instant.", {}),
        ("--no-wheel-libs", None, "Leave LD_LIBRARY_PATH as it is.", {}),
    ],
    "The search": [
        (
            "--by",
            "packages|time",
            "Search changes (the default) or upload times.",
            {"type": click.Choice(["packages", "time"])},
        ),
        ("--quick", None, "Stop at the package.", {}),
        ("--include-yanked", None, "Try yanked releases too.", {}),
        ("--hold", "PKG", "Keep it at BAD's version, out of the search.", {"multiple": True}),
        ("--together", "A,B", "These move as one, though no metadata says so.", {"multiple": True}),
        ("--jobs", "N", "Trials at once. Default: one for each GPU slot.", {"type": int}),
        ("--gpus", "0,1|all", "The devices to share out between trials.", {}),
        ("--gpus-per-trial", "N", "Devices in a slot. Default: 1.", {"type": int}),
        ("--backend", "local|ray", "Where trials run.", {"type": click.Choice(["local", "ray"])}),
    ],
    "State": [
        ("--state-dir", "DIR", "For the journal and logs. Default: your cache directory.", {"type": _PATH}),
        ("--fresh", None, "Ignore the journal.", {}),
    ],
    "Output": [
        ("--json", "FILE", "The report as JSON; - is stdout.", {"type": _PATH}),
        ("--markdown", "FILE", "The report as a pull request's body.", {"type": _PATH}),
        ("--patch", "FILE", "The edits, for `git apply`.", {"type": _PATH}),
        ("--pin-in", "FILE", "Where the pin goes. Default: the project's requirements.", _MANY_PATHS),
        ("--needed-by", "PKG", "The package that relies on the old behaviour.", {}),
        ("--apply", None, "Make the edits in place.", {}),
    ],
    "Recheck": [("--env", "SIDE", "The environment to test in, where the files do not say.", {"type": _PATH})],
}


def options(*, only: Collection[str] = (), without: Collection[str] = ()) -> list[click.Parameter]:
    every = [Option(section, *row[:3], **row[3]) for section, rows in _SECTIONS.items() for row in rows]
    return [each for each in every if each.name not in without and (not only or each.name in only)]


class GroupedHelp(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(self, ctx, formatter)


def write_sections(command: click.Command, ctx: click.Context, formatter: click.HelpFormatter) -> None:
    for section in _SECTIONS:
        members = [each for each in command.params if isinstance(each, Option) and each.section == section]
        if rows := [row for each in members if (row := each.get_help_record(ctx))]:
            with formatter.section(section):
                formatter.write_dl(rows)
