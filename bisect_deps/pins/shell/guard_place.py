"""Where a guard goes: after its install, and after all that may still change what the install left."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bisect_deps.pins.shell.environment import CHANGES_FOLDER, Environment, NoGuard, chooses_python
from bisect_deps.pins.shell.installs import Install
from bisect_deps.pins.shell.script import Blocks, Command, Gap, Kind, Script, is_within
from bisect_deps.pins.shell.variables import assigned_names, names_in

_LIBRARY_PATHS = {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LD_PRELOAD"}
_POINTS_OF_NO_RETURN = ("exit", "exec", "return")


@dataclass(frozen=True)
class Place:
    gap: Gap
    indent_from: int  # a position on the line whose indent the guard takes
    setup: tuple[str, ...]  # what the install's own shell had done, and the guard's has to do again
    run_options: tuple[str, ...]  # of a Dockerfile's RUN
    is_sure: bool  # that the install has run by then
    precedes_library_path: bool


@dataclass(frozen=True)
class Placer:
    script: Script
    installs: Sequence[Install]
    environment: Environment
    package: str

    def place_after(self, install: Command) -> Place:
        """Return the place for an install's guard, or raise NoGuard."""
        if any(block.kind is Kind.ELSEWHERE for block in install.blocks):
            raise NoGuard("runs in a shell that another program starts")
        anchor = self._anchor(install)
        later = self._later_commands(anchor)
        end = next((command for command in later if self._is_barrier(command, anchor)), None)
        gaps = [self._gap_after(anchor, anchor)]
        gaps += [self._gap_after(command, anchor) for command in later if self._is_waited_for(command)]
        usable = [gap for gap in gaps if gap and (end is None or gap.position <= end.start)]
        if not usable and end:
            raise NoGuard(f"is followed by `{end.name or end.spelling}` before any line where a guard could stand")
        if not usable:
            raise NoGuard("has no line after it where a guard could stand")
        gap = max(usable, key=lambda gap: gap.position)
        is_sure = anchor.is_sure_within(gap.blocks)
        if anchor is not install:
            is_sure = is_sure and install.is_sure_within(_scope(install))
        last_stage = self.script.commands[-1].stage
        if not last_stage.builds_on(anchor.stage):  # its files are copied, and used with the last stage's settings
            later += [command for command in self.script.commands if command.stage is last_stage]
        is_early = any(_sets_library_path(command) and command.start >= gap.position for command in later)
        setup = self._setup(install)
        return Place(gap, self._indent_from(gap), setup, self._mounts_of_uv(install), is_sure, is_early)

    def _anchor(self, install: Command) -> Command:
        """Return the install, or the call of its function if the guard belongs outside that."""
        function = install.function
        if not function:
            return install
        commands = self.script.commands
        calls = [command for command in commands if command.name == function.name and command.function is not function]
        inside = [command for command in commands if command.function is function]
        is_set_later = any(_sets_library_path(each) for call in calls for each in self._later_commands(call))
        if not calls or (self._gap_after(install, install) and not is_set_later):
            return install
        reads_arguments = any(name.isdecimal() for name in names_in(self.environment.python))
        if function.is_process or reads_arguments or any(map(self.environment.is_changed_by, inside)):
            return install
        return calls[-1]

    def _later_commands(self, anchor: Command) -> list[Command]:
        """Return what may run after a command, in its function, or in its stage and those that ship it."""
        heirs = [each.stage for each in self.script.commands if each.stage.ships and each.stage.builds_on(anchor.stage)]
        return [
            command
            for command in self.script.commands
            if command.start > anchor.start
            and heirs[-1].builds_on(command.stage)
            and command.function is anchor.function
            and not command.excludes(anchor)
        ]

    def _is_barrier(self, command: Command, anchor: Command) -> bool:
        """Say whether a guard below this command would never run, or would look in the wrong place."""
        if "uninstall" in command.spelling and self.package in (word.value for word in command.words):
            return True
        if any(block.is_process for block in command.blocks):
            return False
        if command.name in _POINTS_OF_NO_RETURN and command.spelling != "exec":
            return command.is_sure_within(anchor.blocks)
        if command.name == "USER":  # who does not see what was installed in another's home
            earlier = [each for each in self.script.commands if each.start <= anchor.start]
            return any(each.name == "USER" or "--user" in each.spelling.split() for each in earlier)
        return self.environment.is_changed_by(command)

    def _is_waited_for(self, command: Command) -> bool:
        if _sets_library_path(command) or any(install.command is command for install in self.installs):
            return True
        return self._calls_function_that_matters(command)

    def _calls_function_that_matters(self, call: Command) -> bool:
        inside = [each for each in self.script.commands if each.function and each.function.name == call.name]
        return any(map(_sets_library_path, inside)) or any(install.command in inside for install in self.installs)

    def _gap_after(self, command: Command, anchor: Command) -> Gap | None:
        """Return the first gap after a command that is in no block but the anchor's, and still in its function."""
        for gap in self.script.gaps:
            is_in_subshell = any(block.is_process for block in gap.blocks)
            if gap.position > command.start and is_within(anchor.blocks, gap.blocks) and not is_in_subshell:
                return gap if is_within(gap.blocks, _scope(anchor)) else None
        return None

    def _indent_from(self, gap: Gap) -> int:
        """Return the start of the statement that opens the gap's block, or else of the one above the gap."""
        inside = [each.start for each in self.script.commands if gap.blocks and is_within(each.blocks, gap.blocks)]
        starts = self.script.statement_starts
        if inside:
            return next((start for start in inside if start in starts), self.script.statement_start(gap.position - 1))
        return starts[0]

    def _setup(self, install: Command) -> tuple[str, ...]:
        """Return the commands of the install's own process that the guard has to repeat."""
        needed = names_in(f"{self.environment.python} {self.environment.search_path}") - {"PYTHONPATH"}
        needs_folder = self.environment.depends_on_folder
        setup: list[str] = []
        for command in reversed(self.script.commands):
            if command.start >= install.start or not command.can_affect(install):
                continue
            if not any(block.is_process for block in command.blocks):
                continue
            moves = command.name in CHANGES_FOLDER and needs_folder
            is_sourced = command.name in (".", "source") or command.spelling.startswith("eval ")
            is_exported = command.name == "export" and _sets_library_path(command)
            if not (moves or is_sourced or is_exported or chooses_python(command) or assigned_names(command) & needed):
                continue
            if not command.is_sure_within(install.blocks) or command.name == "for" or "\n" in command.spelling:
                raise NoGuard(f"depends on `{command.name or command.spelling}`, which a guard cannot repeat")
            setup.insert(0, re.sub(r"^source ", ". ", command.spelling))
            needed |= names_in(command.spelling)
            needs_folder = needs_folder or is_sourced
        return tuple(setup)

    def _mounts_of_uv(self, install: Command) -> tuple[str, ...]:
        """Return the options that lend uv to the install's RUN, if the guard needs uv too."""
        runs = [command for command in self.script.commands if command.name == "RUN" and command.start < install.start]
        if not runs or "uv run" not in self.environment.python:
            return ()
        return tuple(word.spelling for word in runs[-1].words if "from=" in word.raw and "/uv" in word.raw)


def _scope(command: Command) -> Blocks:
    """Return the command's blocks down to its function."""
    if not command.function:
        return ()
    return command.blocks[: command.blocks.index(command.function) + 1]


def _sets_library_path(command: Command) -> bool:
    if "ldconfig" in (word.value for word in command.call[:2]):
        return True
    if any(block.is_process for block in command.blocks):
        return False
    is_exported = command.name == "export" and any(word.value in _LIBRARY_PATHS for word in command.words)
    return is_exported or bool(assigned_names(command) & _LIBRARY_PATHS)
