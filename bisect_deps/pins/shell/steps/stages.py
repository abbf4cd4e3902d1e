"""Says which stages of a Dockerfile put their installed packages into the image."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from bisect_deps.pins.shell.installs import Install
from bisect_deps.pins.shell.script import Command, Script, Stage
from bisect_deps.pins.shell.variables import UNKNOWN, Variables

# Such as /opt/venv, /root/.local, /usr/local/lib/python3.12/site-packages, or the whole image.
_HOLDS_PACKAGES = re.compile(
    rf"/?(usr(/local)?)?|.*(env|conda|forge|mamba|-packages|\.local|/lib|/lib/python)[\d.{UNKNOWN}]*|.*/python"
)


def settle_bases(script: Script) -> None:
    """Give `FROM base-${DEVICE}` the stage that the argument's value names."""
    variables = Variables(script)
    starts = [command for command in script.commands if command.name == "FROM"]
    for index, start in enumerate(starts):
        # Only the arguments above the first FROM count here.
        outside = Command(start.words, (), script.commands[0].stage)
        images = [variables.texts(word, outside)[-1] for word in start.words[1:] if not word.raw.startswith("--")]
        for earlier in starts[:index]:
            if images and earlier.stage.name == images[0].lower():
                start.stage.base = earlier.stage


def stages_in_image(script: Script, variables: Variables, installs: Sequence[Install]) -> set[Stage]:
    """Return the last stage, those that it builds on, and those whose environment is copied into one of them."""
    stages = list(dict.fromkeys(command.stage for command in script.commands))
    numbered = [command.stage for command in script.commands if command.name == "FROM"]
    kept = {stage for stage in stages if stages[-1].builds_on(stage)}
    for command in reversed(script.commands):
        if command.name != "COPY" or command.stage not in kept:
            continue
        values = [variables.texts(word, command)[-1] for word in command.words[1:]]
        paths = [value.rstrip("/*") for value in values if not value.startswith("--")][:-1]
        for number, source in enumerate(numbered):
            if {f"--from={number}", f"--from={source.name}"}.isdisjoint(value.lower() for value in values):
                continue
            folders = list(_filled_folders(source, script, variables, installs))
            if any(_carries_packages(path, folders) for path in paths):
                kept.update(stage for stage in stages if source.builds_on(stage))
    return kept


def _carries_packages(path: str, folders: Sequence[str]) -> bool:
    return bool(_HOLDS_PACKAGES.fullmatch(path)) or any(f"{folder}/".startswith(f"{path}/") for folder in folders)


def _filled_folders(stage: Stage, script: Script, variables: Variables, installs: Sequence[Install]) -> Iterator[str]:
    """Yield the venvs that a stage makes, and the folders that it installs into."""
    workdir = "/"
    for command in script.commands:
        if not stage.builds_on(command.stage):
            continue
        values = [variables.texts(word, command)[-1] for word in command.call]
        folders = []
        if command.name == "WORKDIR":
            workdir = posixpath.join(workdir, values[-1])
        elif makes_venv(command):
            folders = [*values, ".venv"]
        for install in installs:
            if install.command is command:
                folders = [each.text for name in ("--target", "--prefix", "--root") for each in install.values(name)]
        yield from (posixpath.normpath(posixpath.join(workdir, folder)) for folder in folders)


def makes_venv(command: Command) -> bool:
    return bool(re.search(r"(-m ?|\buv )venv\b|(^|-m ?)virtualenv\b", command.spelling))
