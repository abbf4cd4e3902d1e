"""The four commands."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

import bisect_deps
from bisect_deps.cli.options import GroupedHelp, options, write_sections

if TYPE_CHECKING:
    from bisect_deps import Listener, Recheck, Result

EXAMPLES = """\b
Examples:
  bisect-deps good.lock bad.lock --canary "python -c 'import app'"
  bisect-deps HEAD~1:uv.lock uv.lock --recipe pytest:tests/smoke --apply
  bisect-deps green.log red.log --gpus all --recipe cuda-ipc
  bisect-deps 2026-09-09 now -r requirements.in --canary ./check.sh
  bisect-deps recheck requirements.in

\b
Exit codes: 0 found, 1 inconclusive, 2 bad usage or input, 3 nothing to
search, 130 interrupted (the same command resumes).
"""


class RunByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_ours = not args or args[0] in (*self.commands, "-h", "--help", "--version")
        return super().parse_args(ctx, args if is_ours else ["run", *args])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(run, ctx, formatter)
        super().format_options(ctx, formatter)


@click.group(
    cls=RunByDefault,
    epilog=EXAMPLES,
    options_metavar="",
    subcommand_metavar="GOOD BAD --canary CMD [OPTIONS]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(bisect_deps.__version__, message="%(prog)s %(version)s")
@click.pass_context
def commands(ctx: click.Context) -> None:
    """Find the one dependency release that broke the canary, prove it, and pin it.

    A side, GOOD or BAD, is a lockfile, REV:path in git, a CI log, a venv's folder, a date (with -r), or pkg==version.
    """
    from bisect_deps.cli.defaults import project_defaults

    defaults = project_defaults() if ctx.invoked_subcommand != "recipes" else {}
    # A pin's comment records its own check, which a project's default must not silently replace.
    shaping = ("canary", "recipe", "setup", "timeout", "expect", "skip_on", "fail_on_leak", "metric", "flaky")
    for_recheck = {name: value for name, value in defaults.items() if name not in shaping}
    ctx.default_map = {"run": defaults, "diff": defaults, "recheck": for_recheck}


def _answer(ask: Callable[[Listener], Result | Recheck], values: dict[str, Any]) -> NoReturn:
    from bisect_deps.report.progress import live_progress

    with live_progress() as listener:
        answer = ask(listener)
    from bisect_deps.report.terminal import show

    show(answer, to_stderr="-" in (values["json"], values["markdown"], values["patch"]))
    sys.exit(answer.exit_code)


@commands.command(cls=GroupedHelp, params=options(without=["env"]), epilog=EXAMPLES)
@click.argument("good", type=click.Path(readable=False))
@click.argument("bad", type=click.Path(readable=False))
@click.pass_context
def run(ctx: click.Context, /, good: str, bad: str, **values: Any) -> None:
    """Find the culprit. This is the default command."""
    for given, other in ("canary", "recipe"), ("recipe", "canary"):  # the command line outranks a default
        sources = [ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE for name in (given, other)]
        if sources == [True, False]:
            values[other] = None
    _answer(lambda listener: bisect_deps.bisect(good, bad, listener=listener, **values), values)


_OF_DIFF = (
    "python requirements extra group index_url extra_index_url find_links no_index torch_backend as_of state_dir json"
)


@commands.command(cls=GroupedHelp, params=options(only=_OF_DIFF.split()))
@click.argument("good", type=click.Path(readable=False))
@click.argument("bad", type=click.Path(readable=False))
def diff(good: str, bad: str, **values: Any) -> None:
    """List what changed. Installs nothing."""
    from bisect_deps.report.text import diff_table

    click.echo(diff_table(bisect_deps.diff(good, bad, **values)), err=values["json"] == "-")


@commands.command(cls=GroupedHelp, params=options(without=["pin_in", "by", "quick"]))
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
def recheck(files: tuple[str, ...], **values: Any) -> None:
    """Test whether pins are still needed.

    Runs the canary that each pin's comment records; options override the recorded ones. With --canary, caps written
    by hand are tested too. Exit 0: all are needed; 1: one can go; 2: could not tell.
    """
    _answer(lambda listener: bisect_deps.recheck(*files, listener=listener, **values), values)


@commands.command()
@click.argument("name", required=False)
def recipes(name: str | None) -> None:
    """List the ready canaries, or show one."""
    for recipe in bisect_deps.recipes(name):
        click.echo(recipe.source.rstrip() if name else f"{recipe.usage:18}{recipe.summary}")
