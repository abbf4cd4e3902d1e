"""The commands. Their docstrings are their help."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from bisect_deps import __version__, api
from bisect_deps.cli.defaults import defaults_by_command
from bisect_deps.cli.options import DeclaredOption, options_of
from bisect_deps.cli.sections import SectionedCommand, write_sections
from bisect_deps.model.declarations import Command, Family, Kind
from bisect_deps.model.events import Listener
from bisect_deps.model.options import DECLARATIONS
from bisect_deps.model.results import Recheck, Result
from bisect_deps.report.cache_table import cache_table
from bisect_deps.report.diff_table import diff_table
from bisect_deps.report.suspects_table import suspects_table

# \b tells click not to wrap the paragraph that follows.
EXAMPLES = """\b
Examples:
  bisect-deps --canary pytest
  bisect-deps good.lock bad.lock --canary "python -c 'import app'"
  bisect-deps HEAD~1:uv.lock uv.lock --recipe pytest:tests/smoke --apply
  bisect-deps green.log red.log --gpus all --recipe cuda-ipc
  bisect-deps 2026-09-09 now -r requirements.in --canary ./check.sh
  bisect-deps suspects green.log red.log
  bisect-deps recheck requirements.in

\b
Exit codes: 0 found, 1 inconclusive, 2 bad usage or input, 3 nothing to
search, 130 interrupted (the same command resumes).
"""
HELP_FLAGS = ["-h", "--help"]
# The shell completes file names for it, and click checks nothing: it need not be a file, and our errors say more.
UNCHECKED_PATH = click.Path(readable=False)


class RunByDefault(click.Group):
    """A group that takes `run` as the command when none is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *HELP_FLAGS, "--version"):
            args = [Command.RUN.value, *args]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(run, ctx, formatter)
        super().format_options(ctx, formatter)


@click.group(
    cls=RunByDefault,
    epilog=EXAMPLES,
    options_metavar="",
    subcommand_metavar="[GOOD [BAD]] --canary CMD [OPTIONS]",
    context_settings={"help_option_names": HELP_FLAGS, "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def program(ctx: click.Context) -> None:
    """Find the one dependency release that broke the canary, prove it, and pin it.

    A side, GOOD or BAD, is a lockfile, a git revision or REV:path, a CI log, a venv's folder, a date, or pkg==version.
    Given GOOD alone, BAD is the working tree. Given neither, both are found in the repository.
    """
    if ctx.invoked_subcommand != recipes.name:  # it has no options, so a mistake in the defaults need not stop it
        ctx.default_map = defaults_by_command()


@program.command(cls=SectionedCommand, params=options_of(Command.RUN), epilog=EXAMPLES)
@click.argument("good", type=UNCHECKED_PATH, required=False)
@click.argument("bad", type=UNCHECKED_PATH, required=False)
@click.pass_context
def run(ctx: click.Context, /, good: str | None, bad: str | None, **values: Any) -> None:
    """Find the culprit. This is the default command."""
    for name in _outranked(ctx, Family.CHECK):
        values[name] = None
    _answer_and_exit(lambda listener: api.bisect(good, bad, listener=listener, **values), values)


@program.command(cls=SectionedCommand, params=options_of(Command.DIFF))
@click.argument("good", type=UNCHECKED_PATH, required=False)
@click.argument("bad", type=UNCHECKED_PATH, required=False)
def diff(good: str | None, bad: str | None, **values: Any) -> None:
    """List what changed. Installs nothing."""
    click.echo(diff_table(api.diff(good, bad, **values)), err=_stdout_is_taken(values))


@program.command(cls=SectionedCommand, params=options_of(Command.SUSPECTS))
@click.argument("good", type=UNCHECKED_PATH, required=False)
@click.argument("bad", type=UNCHECKED_PATH, required=False)
def suspects(good: str | None, bad: str | None, **values: Any) -> None:
    """Rank the changes from the failure's text. Runs nothing.

    The failure is read from BAD's log, or from --error. A --canary is read for clues, and is not run. The ranking is a
    guess, and proves nothing.
    """
    from bisect_deps.report.progress import live_progress  # which imports rich

    with live_progress() as listener:
        ranking = api.suspects(good, bad, listener=listener, **values)
    click.echo(suspects_table(ranking), err=_stdout_is_taken(values))


@program.command(cls=SectionedCommand, params=options_of(Command.RECHECK))
@click.argument("files", nargs=-1, required=True, type=UNCHECKED_PATH)
def recheck(files: tuple[str, ...], **values: Any) -> None:
    """Test whether pins are still needed.

    Runs the canary that each pin's comment records; options override the recorded ones. With --canary, caps written
    by hand are tested too. Exit 0: all are needed; 1: one can go; 2: could not tell.
    """
    _answer_and_exit(lambda listener: api.recheck(*files, listener=listener, **values), values)


@program.command(cls=SectionedCommand, params=options_of(Command.UPGRADE))
@click.pass_context
def upgrade(ctx: click.Context, /, **values: Any) -> None:
    """Upgrade the lock, holding back only what breaks.

    Nothing is written without --apply or --patch. Exit 0: there is a lock that passes; 1: none was found; 3: the
    canary fails on the old lock too.
    """
    for name in _outranked(ctx, Family.CHECK):
        values[name] = None
    _answer_and_exit(lambda listener: api.upgrade(listener=listener, **values), values)


@program.command()
@click.argument("name", required=False)
def recipes(name: str | None) -> None:
    """List the ready canaries, or show one."""
    for recipe in api.recipes(name):
        if name:
            click.echo(recipe.source.rstrip())
        else:
            click.echo(f"{recipe.usage:18}{recipe.summary}")


@program.command(params=[DeclaredOption(DECLARATIONS["state_dir"])])
@click.option("--clear", is_flag=True, help="Remove all of it that no running search may use.")
def cache(state_dir: str | None, clear: bool) -> None:
    """Show or clear what we keep on disk."""
    click.echo(cache_table(api.cache(clear=clear, state_dir=state_dir)))


def _outranked(ctx: click.Context, family: Family) -> set[str]:
    """Name the options of this family that give way to one that was typed on the command line.

    Without this, `--recipe` would clash with a `canary` from the project's defaults or from a variable.
    """
    members = {each.name for each in DECLARATIONS.values() if each.family is family}
    typed = {name for name in members if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    if not typed:
        return set()
    return members - typed


def _stdout_is_taken(values: Mapping[str, Any]) -> bool:
    """Tell whether an output such as `--json -` goes to stdout. The answer for people then goes to stderr."""
    return any(value == "-" and DECLARATIONS[name].kind is Kind.OUTPUT for name, value in values.items())


def _answer_and_exit(work: Callable[[Listener], Result | Recheck], values: Mapping[str, Any]) -> NoReturn:
    """Do the work while showing its progress, then show the answer and exit with its code."""
    # These import rich, which `diff` and `--help` do without.
    from bisect_deps.report.progress import live_progress
    from bisect_deps.report.terminal import show

    with live_progress() as listener:
        answer = work(listener)
    show(answer, to_stderr=_stdout_is_taken(values))
    sys.exit(answer.exit_code)
