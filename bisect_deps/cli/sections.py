"""The layout of `--help`: examples, the few options that most people need, and then the rest by section."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from bisect_deps.cli.options import DeclaredOption
from bisect_deps.model.declarations import Section


class SectionedCommand(click.Command):
    """A command whose help leads with its examples, and with the options that `most_needed` names."""

    def __init__(self, *arguments: Any, examples: Sequence[str], most_needed: Sequence[str], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._examples = examples
        options = {each.name: each for each in self.params if isinstance(each, DeclaredOption)}
        self._most_needed = [options[name] for name in most_needed]
        self._others = [option for name, option in options.items() if name not in most_needed]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.write_opening(ctx, formatter)
        self.write_sections(ctx, formatter)

    def write_opening(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self._examples:
                formatter.write(f"  {example}\n")  # unwrapped, so that it can be copied
        write_options("Most people need", self._most_needed, ctx, formatter)

    def write_sections(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in Section:
            write_options(section.value, [each for each in self._others if each.section is section], ctx, formatter)


def write_options(
    heading: str, options: Sequence[click.Parameter], ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    """Write the options under the heading, or nothing if there are none."""
    records = [option.get_help_record(ctx) for option in options]
    rows = [record for record in records if record is not None]
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows)
