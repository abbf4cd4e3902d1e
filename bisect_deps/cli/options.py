"""Click options, built from the declarations in `model/options.py`."""

from __future__ import annotations

from typing import Any

import click

from bisect_deps.model.declarations import Command, Declaration, Family, Kind
from bisect_deps.model.options import DECLARATIONS


class DeclaredOption(click.Option):
    """A declared option on the command line. It is also read from the variable BISECT_DEPS_NAME."""

    def __init__(self, declaration: Declaration) -> None:
        spellings = [declaration.flag]
        if declaration.short:
            spellings.insert(0, declaration.short)
        super().__init__(
            spellings,
            metavar=declaration.metavar,
            help=declaration.help,
            type=click_type(declaration),
            is_flag=declaration.kind is Kind.FLAG,
            multiple=declaration.many,
            envvar=f"BISECT_DEPS_{declaration.name.upper()}",
        )
        self.section = declaration.section


def options_of(command: Command) -> list[click.Parameter]:
    """Build the options that this command takes."""
    return [DeclaredOption(each) for each in DECLARATIONS.values() if command in each.commands]


def click_type(declaration: Declaration) -> click.ParamType[Any]:
    """Choose the type that turns the user's text into this option's value."""
    if declaration.choices:
        return click.Choice(declaration.choices)
    if declaration.kind is Kind.FLAG:
        return click.BOOL
    if declaration.kind is Kind.NUMBER:
        return click.FLOAT
    if declaration.kind is Kind.COUNT:
        return click.INT
    if declaration.family is Family.INDEX:
        # It may be a URL, and click splits a variable that holds paths at every colon.
        return click.STRING
    if declaration.kind in (Kind.PATH, Kind.OUTPUT):
        return click.Path()
    return click.STRING
