"""The canary as a guard, where it is quick and needs nothing but the installed packages."""

from __future__ import annotations

import ast
import os
import re
import shlex

from bisect_deps.model.options import Options
from bisect_deps.pins.shell.words import Word, words_in

_MOST_SECONDS = 10
_NEEDS_THE_TRIAL = re.compile(r"BISECT_DEPS_")
# Code that asks for a device, even though no option says so. An image is usually built without one.
_USES_A_GPU = re.compile(r"""\.cuda\(|torch\.cuda\.|["']cuda(:\d+)?["']|nvmlInit|cuInit""")


def default_guard(options: Options, seconds: float) -> str | None:
    """Return the guard's command for a canary that took this long, or None if it makes no guard.

    The command starts with `python`, which the guard replaces with the interpreter that the script installs into.
    """
    if seconds >= _MOST_SECONDS or options.gpus or options.gpus_per_trial:
        return None
    if options.setup or options.metric or options.flaky or options.skip_on:
        return None
    if options.recipe:
        code = _import_statement(options.recipe)
    else:
        code = inline_code(options.canary or "")
    if not code or _NEEDS_THE_TRIAL.search(code) or _USES_A_GPU.search(code):
        return None
    if _needs_the_project(code, options):
        return None
    if "'" in code and not re.search(r'["$`\\]', code):
        return f'python -c "{code}"'
    return f"python -c {shlex.quote(code)}"


def _needs_the_project(code: str, options: Options) -> bool:
    """Say whether the code imports the project's own modules, or names its files. An image often gets them later."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return True
    modules = []
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and os.path.exists(node.value):
            return True
    roots = {".", str(options.project or ".")}
    folders = [*roots, *(os.path.join(root, "src") for root in roots)]
    paths = [os.path.join(folder, module.partition(".")[0]) for folder in folders for module in modules]
    return any(os.path.isdir(path) or os.path.isfile(f"{path}.py") for path in paths)


def _import_statement(recipe: str) -> str | None:
    name, _, argument = recipe.partition(":")
    modules = [module.strip() for module in argument.split(",")]
    if name == "import" and all(part.isidentifier() for module in modules for part in module.split(".")):
        return "import " + ", ".join(modules)
    return None


def inline_code(command: str) -> str | None:
    """Return the code of a command that is one `python -c`, in which the shell expands nothing."""
    words = words_in(Word(command, 0))
    if len(words) != 3 or not re.fullmatch(r"python[\d.]*", words[0].raw) or words[1].raw != "-c":
        return None
    outside_single_quotes = re.sub(r"""'[^']*'|("(?:\\.|[^"\\])*")""", r"\1", words[2].raw, flags=re.DOTALL)
    if re.search(r"[$`]|\\\n", outside_single_quotes):
        return None
    try:
        return shlex.split(words[2].raw)[0]
    except ValueError:
        return None
