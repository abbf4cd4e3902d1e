"""The programs that a canary starts, and those that a release installs."""

from __future__ import annotations

import re

from bisect_deps.evidence.listings import Listing

_COMMAND = re.compile(
    r"""
    (?: ^ | [;&|(`] | \b(?:if|then|else|do)\s | \s-c\ ["'] )[ \t]*
    (?: (?: \w+=\S* | ! | env | exec | time | nice | xargs | timeout   # what may stand before a program
          | \w+\ run | -[\w-]+ | \d+[smh]? ) [ \t]+ ){0,12}
    (?: [\w./${}-]*/ )? (?P<name> [A-Za-z][\w.-]* )
    (?= [ \t]*$ | [ \t]*[;&|)`"'] | [ \t]+[^\s=] )                     # and it is no assignment or call
    """,
    re.VERBOSE | re.MULTILINE,
)
_FIRST_IN_A_CALL = re.compile(r"""\b(?:run|call|check_call|check_output|Popen|system)\(\s*\[?\s*f?["']([\w.-]+)""")
_MODULE_AS_PROGRAM = re.compile(r"""(?:python[\d.]*|executable)["',]* +(?:-[A-Za-z] +)*["']?-m["', ]+([\w.]+)""")
_SCRIPT = re.compile(r"(?:(?:\.\./)+bin|[^/]+\.data/scripts)/([^/]+)")


def programs_started_by(source: str) -> set[str]:
    """Return the words that stand where a shell or `subprocess` expects a program."""
    return {match["name"] for match in _COMMAND.finditer(source)} | set(_FIRST_IN_A_CALL.findall(source))


def modules_started_by(source: str) -> set[str]:
    """Return the modules that follow `python -m`."""
    return set(_MODULE_AS_PROGRAM.findall(source))


def programs_of(listing: Listing) -> dict[str, str]:
    """Return each program that a release puts on PATH, with its path."""
    return {script[1]: path for path in listing.files if (script := _SCRIPT.fullmatch(path))}


def is_compiled(listing: Listing, path: str) -> bool:
    return listing.read(path, 2) not in (b"#!", None)
