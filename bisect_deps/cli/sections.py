"""`--help` with the options under the headings of their sections."""

from __future__ import annotations

import click

from bisect_deps.cli.options import DeclaredOption
from bisect_deps.model.declarations import Section


class SectionedCommand(click.Command):
    """A command whose help lists its options section by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(self, ctx, formatter)


def write_sections(command: click.Command, ctx: click.Context, formatter: click.HelpFormatter) -> None:
    """Write each section in which the command has an option."""
    options = [each for each in command.params if isinstance(each, DeclaredOption)]
    for section in Section:
        records = [option.get_help_record(ctx) for option in options if option.section is section]
        rows = [record for record in records if record is not None]
        if rows:
            with formatter.section(section.value):
                formatter.write_dl(rows)
