"""Reads a Dockerfile into a `Script`, and works out which of its stages ship."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator

from bisect_deps.pins.shell.scanner import HEREDOC, Scanner, closing_line, scan_inside
from bisect_deps.pins.shell.script import Block, Command, Gap, Kind, Script, Stage
from bisect_deps.pins.shell.words import HIDDEN, Quoting, Word, words_in

# Docker drops comments and blank lines inside an instruction.
_CONTINUATION = r"\\[ \t]*\r?\n(?:[ \t]*(?:#.*)?\r?\n)*"
_INSTRUCTION = re.compile(rf"^[ \t]*(?P<instruction>[A-Za-z](?:{_CONTINUATION}|.)*)\n?", re.MULTILINE)
_RUN_AND_OPTIONS = re.compile(rf"RUN(?:[\s{HIDDEN}]+--[^\s{HIDDEN}]+)*[\s{HIDDEN}]*", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:\\.|[^"\\])*"')
_JSON_LIST = re.compile(rf"\[(?:[\s,{HIDDEN}]|{_JSON_STRING.pattern})*\]\s*")
_SOURCE_STAGE = re.compile(r"""(?:--|,|=)from=["']?([^,"']+)""")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")


def is_dockerfile(text: str) -> bool:
    """Say whether the first instruction after any ARG is FROM."""
    for instruction in _INSTRUCTION.finditer(text):
        keyword, *rest = instruction["instruction"].upper().split()
        if keyword != "ARG":
            return keyword == "FROM" and bool(rest) and "IMPORT" not in rest
    return False


def read_dockerfile(text: str) -> Script:
    script = Script(is_dockerfile=True)
    preamble = stage = Stage()
    sources: dict[Stage, list[Stage]] = {}  # the stages that each one takes files from
    for instruction in _instructions(text):
        script.statement_starts.append(instruction.start)
        script.gaps.append(Gap(instruction.end, ()))
        run = _RUN_AND_OPTIONS.match(instruction.raw)
        keyword, *arguments = words_in(instruction.part(0, run.end() if run else None))
        keyword = Word(keyword.raw.upper(), keyword.start)
        names = [name for word in arguments for name in _SOURCE_STAGE.findall(word.spelling)]
        if keyword.raw == "FROM":
            values = [word.value for word in arguments if not word.raw.startswith("--")] or [""]
            names = values[:1]
            bases = _stages_named(values[0], list(sources)) or [preamble]
            stage = Stage("".join(values[2:3]).lower(), bases[-1], ships=False)
        found = [source for name in names for source in _stages_named(name, list(sources))]
        if stage is not preamble:
            sources.setdefault(stage, []).extend(found)
        script.commands.append(Command((keyword, *arguments), (), stage))
        if run:
            _read_run(script, instruction.part(run.end()), stage)
    stage.ships = True
    for each in reversed(sources):
        for source in sources[each]:
            source.ships = source.ships or each.ships
    return script


def _instructions(text: str) -> Iterator[Word]:
    """Yield each instruction with its heredocs, and with its continuations hidden."""
    position = 0
    while match := _INSTRUCTION.search(text, position):
        start = match.start("instruction")
        line = re.sub(_CONTINUATION, lambda found: HIDDEN * len(found[0]), text[start : match.end()])
        position = match.end()
        for heredoc in re.finditer(rf"(?<!<){HEREDOC}", line):
            if closing := closing_line(text, position, heredoc["delimiter"]):
                position = closing.end()
        yield Word(line + text[match.end() : position], start)


def _read_run(script: Script, body: Word, stage: Stage) -> None:
    blocks = (Block(Kind.PROCESS, body.start, is_conditional=False),)
    if not _JSON_LIST.fullmatch(body.raw):
        Scanner(script, body, stage, blocks).scan()
        return
    words = tuple(body.part(*string.span(), Quoting.JSON) for string in _JSON_STRING.finditer(body.raw))
    if words:
        command = Command(words, blocks, stage)
        script.commands.append(command)
        scan_inside(script, command)


def _stages_named(name: str, stages: list[Stage]) -> list[Stage]:
    """Return the stages that a name or number can mean. A build argument in it can have any value."""
    if name.isdecimal():
        return stages[int(name) : int(name) + 1]
    pattern = _VARIABLE.sub("*", name).lower()
    return [stage for stage in stages if stage.name and fnmatch.fnmatchcase(stage.name, pattern)]
