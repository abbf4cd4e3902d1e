"""Chooses one way through a script: a branch of each `if` and `case`, and the functions that are called."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

from bisect_deps.pins.shell.script import Block, Command, Kind, Script
from bisect_deps.pins.shell.steps.remarks import Remarks
from bisect_deps.pins.shell.variables import UNKNOWN, Variables, assigned_names, names_in

_TESTS = ("[", "[[", "test")
_MOST_COMMANDS = 100_000  # functions that call each other can multiply without end


@dataclass
class _Branch:
    block: Block
    condition: list[Command]  # none for an `else`, or in a `case`
    commands: list[Command] = field(default_factory=list)


class Pruner:
    """Takes out of a script the commands that do not run."""

    def __init__(self, script: Script, installs: Sequence[Command], remarks: Remarks) -> None:
        self._script = script
        self._installs = installs
        self._remarks = remarks
        self._relevant = _relevant_commands(script, installs)

    def prune(self) -> None:
        blocks = [block for command in self._script.commands for block in command.blocks]
        for opened_at in sorted({block.opened_at for block in blocks if block.kind is Kind.BRANCH}):
            branches = self._branches(opened_at)
            if any(self._matters(branch) for branch in branches):
                self._keep_only(self._choose(branches), branches)
        for before, command in pairwise(list(self._script.commands)):
            if command in self._relevant and command.is_conditional and not self._runs_after(before, command):
                self._script.commands.remove(command)

    def _branches(self, opened_at: int) -> list[_Branch]:
        branches: list[_Branch] = []
        condition: list[Command] = []
        for command in self._script.commands:
            block = next((block for block in command.blocks if block.opened_at == opened_at), None)
            if block and block.kind is Kind.HEAD:
                condition.append(command)
            elif block and block.kind is Kind.BRANCH:
                if not branches or branches[-1].block is not block:
                    branches.append(_Branch(block, condition))
                    condition = []
                branches[-1].commands.append(command)
        return branches

    def _matters(self, branch: _Branch) -> bool:
        return not self._relevant.isdisjoint(branch.commands)

    def _choose(self, branches: list[_Branch]) -> _Branch | None:
        opened_at = branches[0].block.opened_at
        is_case = self._remarks.text.startswith("case", opened_at)
        if is_case and _reads_options(branches[0]):
            return None
        is_sure = not is_case
        for branch in branches:
            holds = self._holds(branch.condition)
            if holds is False:
                continue
            is_sure = is_sure and holds is True
            if is_sure:
                return branch
            if self._matters(branch):
                line = self._remarks.line(branch.commands[0].start)
                self._remarks.add(opened_at, f"cannot tell which branch runs, so the one at line {line} is taken")
                return branch
            if holds and not is_case:
                break
        return None

    def _keep_only(self, chosen: _Branch | None, branches: list[_Branch]) -> None:
        dropped = {command for branch in branches if branch is not chosen for command in branch.commands}
        self._script.commands = [command for command in self._script.commands if command not in dropped]
        if chosen:
            chosen.block.is_conditional = False

    def _runs_after(self, before: Command, command: Command) -> bool:
        """Say whether a command runs that `&&` or `||` may join to the one before it."""
        between = self._remarks.text[before.words[-1].end : command.start]
        is_fallback = "||" in between
        if is_fallback and before in self._installs:
            self._remarks.add(command.start, "left out, since it only runs if the install before it fails")
            return False
        if is_fallback or ("&&" in between and before.name in _TESTS):
            holds = self._holds([before])
            if holds is None:
                self._remarks.add(command.start, "cannot tell whether this runs, so it is taken")
            elif holds == is_fallback:
                return False
        command.is_conditional = False
        return True

    def _holds(self, condition: list[Command]) -> bool | None:
        """Work out a test that compares known strings. Return None for any other."""
        if not condition:
            return True
        test = condition[0]
        if len(condition) > 1 or test.name not in _TESTS or self._remarks.text[: test.start].rstrip().endswith("!"):
            return None
        variables = Variables(self._script)
        values = [variables.texts(word, test) for word in test.call[1:] if word.raw not in ("]", "]]")]
        if any(len(texts) > 1 or re.search(rf"[{UNKNOWN}*?]", texts[0]) for texts in values):
            return None
        match [texts[0] for texts in values]:
            case [left, "=" | "==" | "-eq", right]:
                return left == right
            case [left, "!=" | "-ne", right]:
                return left != right
            case ["-z", text]:
                return not text
            case ["-n", text] | [text]:
                return bool(text)
        return None


def _reads_options(branch: _Branch) -> bool:
    """Say whether a `case` is in a loop and only sets variables, as one is that reads the script's own options."""
    first = branch.commands[0]
    return any(block.kind is Kind.BODY for block in first.blocks) and "install" not in first.spelling


def _relevant_commands(script: Script, installs: Sequence[Command]) -> set[Command]:
    """Return the installs, the commands that set their variables, and the calls of their functions."""
    relevant = set(installs)
    while True:
        read = {name for command in relevant for name in names_in(command.spelling)}
        functions = {command.function.name for command in relevant if command.function}
        found = set()
        for command in script.commands:
            sets_one = any(name in read or name.startswith(("PIP_", "UV_")) for name in assigned_names(command))
            if sets_one or any(word.value in functions for word in command.call[:2]):
                found.add(command)
        if found <= relevant:
            return relevant
        relevant |= found


def in_running_order(script: Script) -> list[Command]:
    """Return the commands with each function's body where the function is called."""
    bodies: dict[str, list[Command]] = {}
    for command in script.commands:
        bodies.setdefault(command.function.name if command.function else "", []).append(command)

    def run(function: str, callers: tuple[str, ...]) -> Iterator[Command]:
        for command in bodies.get(function, []):
            yield command
            for word in command.call[:2]:  # the second, as in `retry install_all`
                if word.value in bodies and word.value not in callers:
                    yield from run(word.value, (*callers, word.value))

    return list(islice(run("", ("",)), _MOST_COMMANDS))
