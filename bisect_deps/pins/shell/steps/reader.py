"""Reads the file that `-r` names, if it is a script or Dockerfile."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bisect_deps.index.resolving import InstallScript
from bisect_deps.model.errors import input_error
from bisect_deps.pins.editors.script import ScriptEditor
from bisect_deps.pins.shell.dockerfile import is_dockerfile
from bisect_deps.pins.shell.installs import VERBS, Install, Option, find_installs
from bisect_deps.pins.shell.locating import Locator
from bisect_deps.pins.shell.reading import Reading
from bisect_deps.pins.shell.script import Command, Script
from bisect_deps.pins.shell.steps.arguments import StepMaker
from bisect_deps.pins.shell.steps.branches import Pruner, in_running_order
from bisect_deps.pins.shell.steps.remarks import Remarks
from bisect_deps.pins.shell.steps.stages import makes_venv, settle_bases, stages_in_image
from bisect_deps.pins.shell.variables import Variables, names_in
from bisect_deps.pins.shell.words import Word
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.target import Target

_VERBS = (*VERBS, "uninstall", "sync")
_COLLECTING = ("wheel", "download")
_OTHER_INSTALLER = re.compile(
    r"\b(\w*conda|\w*mamba) (env )?(install|create|update)\b|\b(poetry|pdm|pipenv|pixi|uv) (install|sync|add|update)\b"
    r"|setup\.py (install|develop)\b|\bpip-sync\b|\beasy_install\b|\bpip[\d.]*\s(un)?install\b"
)
_OTHER_SCRIPT = re.compile(r"((\S*/)?(ba)?sh( -\w+)* |source |\. )?(?P<script>[^\s=]+\.(ba)?sh)\"?( |$)")
_RUNS_NOTHING = ("", "echo", "printf", "log", "info", "warn", "error", "die", "CMD", "ENTRYPOINT", "LABEL")
_PIP_CONFIG = re.compile(r"pip[\d.]* config (--\w+ )*set (--\w+ )*\w+\.(?P<option>(extra-)?index-url|find-links) ")
_SET_BY_DOCKER = re.compile(r"(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)")
_BEFORE_THE_TEXT = -1
_EDITS_REQUIREMENTS = re.compile(r"sed .*-i.*(requirements|constraints|pyproject\.toml|setup\.py)")
_PYTHON_IMAGE = re.compile(r"(.*/)?python:(?P<version>3\.\d+).*")


def read_install_script(document: Document, target: Target) -> InstallScript | None:
    """Return what a script installs, in order, or None if the document is no script."""
    path = Path(document.name)
    if not ScriptEditor.recognises(path, document.text):
        return None
    if path.suffix in (".txt", ".in") and not is_dockerfile(document.text):  # requirements may open with `#!`
        return None
    if path.suffix in (".yml", ".yaml") or path.name == "Makefile":
        raise input_error(
            document.name, None, "-r takes requirements, a project's file, a shell script or a Dockerfile"
        )
    script = Reading(path, document.text, document.text).script
    remarks = Remarks(document.name, document.text)
    if script.unclosed_quote is not None:
        remarks.add(script.unclosed_quote, "a quote is never closed, so what follows may be misread")
    _add_environment(script, document.text)
    settle_bases(script)
    Pruner(script, [install.command for install in find_installs(script, Variables(script), _VERBS)], remarks).prune()

    variables = Variables(script)
    locator = Locator(document.folder, script, variables)
    installs = _installs_that_count(script, variables, remarks)
    steps = [step for install in installs if (step := StepMaker(install, locator, target, remarks).step())]
    _remark_on_python(script, variables, target, remarks)
    if all(step.removes for step in steps):
        reasons = "".join(f"\n{note}" for note in remarks.notes)
        raise input_error(document.name, None, f"has no `pip install` or `uv pip install` that can be read{reasons}")
    return InstallScript(tuple(steps), remarks.notes)


def _add_environment(script: Script, text: str) -> None:
    """Start the script with our own variables. A Dockerfile only takes them for its ARGs that have no default."""
    if not script.commands:
        return
    values = {name: os.environ[name] for name in names_in(text) if name in os.environ}
    if script.is_dockerfile:
        names = {word.raw for command in script.commands if command.name == "ARG" for word in command.words[1:]}
        values = {name: os.environ.get(name, "") for name in names if name.isidentifier()}
    for name, value in sorted(values.items()):
        has_another_value = _SET_BY_DOCKER.fullmatch(name) or f"${{{name}:-" in text
        if value or not has_another_value:
            assignment = Word(f"{name}={shlex.quote(value)}", _BEFORE_THE_TEXT)
            script.commands.insert(0, Command((assignment,), (), script.commands[0].stage))


def _installs_that_count(script: Script, variables: Variables, remarks: Remarks) -> list[Install]:
    """Return the installs that fill the environment, in the order in which they run."""
    found = {install.command: install for install in find_installs(script, variables, _VERBS)}
    commands = in_running_order(script)
    stages = stages_in_image(script, variables, list(found.values()))
    installs = [_with_pip_config(found[command], commands, variables) for command in commands if command in found]
    _remark_on_other_commands([each for each in commands if each.stage in stages], script, variables, remarks)

    counted = []
    collected: list[Install] = []  # each `pip wheel`, until an install takes its wheels
    for install in installs:
        if install.verb in _COLLECTING:
            if install.command.stage.ships:
                collected.append(install)
        elif install.command.stage not in stages:
            remarks.add(install.joint.start, "left out, since this stage's packages do not reach the last one")
        elif collected and _takes_collected_wheels(install):
            counted += [_as_installed_by(install, each) for each in collected]
            collected = []
        else:
            counted.append(install)
    for install in collected:
        remarks.add(install.joint.start, "left out, since no install is seen to take only these wheels")
    return counted


def _takes_collected_wheels(install: Install) -> bool:
    is_pattern = [bool(re.search(r"(^|/)\*(\.whl)?$", target.text)) for target in install.targets]
    return install.has("--no-index") or (bool(is_pattern) and all(is_pattern) and not install.has("--requirement"))


def _as_installed_by(install: Install, collecting: Install) -> Install:
    """The wheels' dependencies are installed too, unless the later install cannot or will not fetch them."""
    if install.has("--no-index") or install.has("--no-deps"):
        return collecting
    return replace(collecting, options=tuple(option for option in collecting.options if option.name != "--no-deps"))


def _with_pip_config(install: Install, commands: Sequence[Command], variables: Variables) -> Install:
    """Add the indexes that an earlier `pip config set` chose. uv does not read them."""
    if install.is_uv:
        return install
    options = {}
    for command in commands[: commands.index(install.command)]:
        setting = _PIP_CONFIG.search(command.spelling)
        if setting and install.command.stage.builds_on(command.stage):
            for value in variables.arguments(command.words[-1], command):
                options[setting["option"]] = Option(f"--{setting['option']}", value)
    return replace(install, options=(*options.values(), *install.options))


def _remark_on_other_commands(commands: list[Command], script: Script, variables: Variables, remarks: Remarks) -> None:
    """Remark on the commands that may install packages in a way that we do not read."""
    read = [install.command for install in find_installs(script, variables, _VERBS)]
    for command in commands:
        call = " ".join(word.spelling for word in command.call)
        installer = _OTHER_INSTALLER.search(call)
        holds_one_that_is_read = any(command.start <= each.start <= command.words[-1].end for each in read)
        hands_on_arguments = command.function and re.search(r"\$\{?[@*1]", call)
        if command.name in _RUNS_NOTHING or holds_one_that_is_read or hands_on_arguments:
            continue
        if installer:
            remarks.add(command.start, f"what this `{installer[0]}` does is left out")
        elif _EDITS_REQUIREMENTS.match(call):
            remarks.add(command.start, "this edit is not made, so the file is read as it stands")
        elif other := _OTHER_SCRIPT.match(call):
            name = other["script"].rpartition("/")[2].strip('"')
            remarks.add(command.start, f"{name} is not read; if it installs packages, give it with another -r")
    for command in [command for command in commands if makes_venv(command)][1:]:
        remarks.add(command.start, "this makes another venv, but all installs are read as filling one")


def _remark_on_python(script: Script, variables: Variables, target: Target, remarks: Remarks) -> None:
    ours = target.markers()["python_version"]
    for command in script.commands:
        if command.name != "FROM" or not script.commands[-1].stage.builds_on(command.stage):
            continue
        for word in command.words[1:]:
            image = _PYTHON_IMAGE.fullmatch(variables.texts(word, command)[-1])
            if image and (version := image["version"]) != ours:
                remarks.add(command.start, f"the image has Python {version}, and not {ours}: add --python {version}")
