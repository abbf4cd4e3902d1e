"""The requirements of an install as spans that can be edited, also where a variable holds the version."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Entry
from bisect_deps.pins.requirement_text import parse_requirement, respecified
from bisect_deps.pins.shell.installs import Install
from bisect_deps.pins.shell.targets import requirement_text
from bisect_deps.pins.shell.variables import UNKNOWN, Argument, Variables
from bisect_deps.pins.shell.words import Word, spell

_VERSION = r"(?P<version>\d[\w.!+]*)"
_ENDS_IN_VARIABLE = re.compile(r"""[^$]*==["']*\$\{?(?P<name>\w+)(:?-[\w.+]*)?\}?"?""")
_ENDS_IN_DEFAULT = re.compile(rf"""[^$]*=="?\$\{{(?P<name>\w+):?-{_VERSION}\}}"?""")
_VERSION_AS_VALUE = re.compile(rf"""["']?(\$\{{\w+:?[-=]"?)?{_VERSION}"?\}}?["']?""")


@dataclass(frozen=True)
class Written:
    """An entry, and how the script spells it."""

    entry: Entry
    install: Install
    argument: Argument
    variable: str | None = None  # the entry's span is only a version: the value of this variable
    has_default: bool = False  # it is spelled like lib==${VERSION:-1.0}, and the default is what counts

    def respell(self, spelling: str, pin: Pin) -> str | None:
        """Return the span's new text, or None if the span cannot hold this pin."""
        exact = re.fullmatch(rf"\s*==\s*{_VERSION}\s*", pin.specifier)
        if self.variable:
            return exact["version"] if exact else None
        default = _ENDS_IN_DEFAULT.fullmatch(spelling)
        if exact and default and self.has_default:
            return spelling[: default.start("version")] + exact["version"] + spelling[default.end("version") :]
        return self.as_word(pin)

    def as_word(self, pin: Pin) -> str:
        """Return the whole requirement with the pin, and no variable."""
        text = respecified(self.entry.text, pin)
        word = self.argument.word
        quote = word.raw[0] if word.is_quoted else ""
        if not _needs_quotes(text) and _needs_quotes(self.entry.text):
            quote = ""
        return spell(text, word.quoting, quote)


def _needs_quotes(text: str) -> bool:
    return shlex.quote(text) != text


def written_in(install: Install, variables: Variables, texts: Sequence[str]) -> list[Written]:
    """Return an install's entries. `texts` holds the file as it was opened and as it stands."""
    found = []
    for argument in _with_versions_merged(install.targets):
        text = requirement_text(argument) or ""
        requirement = parse_requirement(text)
        if not requirement:
            continue
        word = argument.word
        variable = None
        has_default = False
        if reference := _ENDS_IN_VARIABLE.fullmatch(word.spelling):
            name = reference["name"]
            has_default = not variables.assignments(name, argument.command)
            version = _version_in(name, argument, variables)
            if version and all(_serves_only(name, requirement.name, each) for each in texts):
                word, variable = version, name
        entry = Entry(requirement, word.start, word.end, text=text)
        found.append(Written(entry, install, argument, variable, has_default))
    return found


def _with_versions_merged(targets: Sequence[Argument]) -> list[Argument]:
    """Treat a word that can ask for several versions of one package as asking for an unknown one."""
    merged: dict[tuple[Word, str], Argument] = {}
    for target in targets:
        name = re.split("[=<>~!]", target.text)[0]
        if (target.word, name) in merged:
            target = replace(target, text=f"{name}=={UNKNOWN}")
        merged[target.word, name] = target
    return list(merged.values())


def _version_in(name: str, argument: Argument, variables: Variables) -> Word | None:
    """Return where a variable's version is written, if there is one such place."""
    assignments = variables.assignments(name, argument.command)
    if len(assignments) != 1 or assignments[0].is_list or not argument.is_known:
        return None
    (value,) = assignments[0].values
    if version := _VERSION_AS_VALUE.fullmatch(value.raw):
        return value.part(*version.span("version"))
    return None


def _serves_only(variable: str, package: str, text: str) -> bool:
    """Say whether a new value for the variable would change this package's version and nothing else.

    A comment counts if it gives the variable as another package's version: the record of a pin may restore that.
    """
    own_use = re.compile(rf"""((?<![\w.-]){re.escape(package)}(\[[^]]*\])?==|\b{variable}=|^\s*:\s+)["']*$""")
    for use in re.finditer(rf"\$\{{?{variable}\b", text):
        before = text[text.rfind("\n", 0, use.start()) + 1 : use.start()]
        is_only_shown = re.match(r"\s*(#|echo\b|printf\b)", before) and not re.search(r"""==["']*$""", before)
        if not own_use.search(before) and not is_only_shown:
            return False
    return True
