"""The three comment lines above a pin. The third is a stored format, which `recheck` reads.

# lib 1.1 (2026-09-10): AttributeError: module 'lib' has no attribute 'run'
# Remove this cap when the canary passes with lib>=1.1.
# bisect-deps: v=1 package=lib first-bad=1.1 canary='python check.py' python=3.12 pin='lib:<1.1' was=lib:lib
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.specifiers import SpecifierSet

from bisect_deps.model.declarations import Declaration, Kind
from bisect_deps.model.options import DECLARATIONS
from bisect_deps.model.packages import ChangeKind, parse_version
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Threshold
from bisect_deps.redaction import MASK

VERSION = "1"
ADDED = ""  # in `Record.was`: the pin added this entry
UNTOUCHED = "="  # in `Record.was`: the pin left this entry as it was
MARKER = "# bisect-deps:"

_RENAMED = {"package": "member"}  # options whose own name is a key of the culprit
_RECORDED = {_RENAMED.get(each.key, each.key): each for each in DECLARATIONS.values() if each.recorded}
_CULPRIT_KEYS = ("package", "first-bad", "with", "change", "bad", "consumer", "consumer-version", "threshold", "bad-is")
_EDIT_KEYS = ("dir", "pin", "was", "made")
_KNOWN_KEYS = {"v", *_CULPRIT_KEYS, *_EDIT_KEYS, *_RECORDED}

# A backslash before another, before n or U, or before a character that may itself be escaped.
_AMBIGUOUS_BACKSLASH = re.compile(r"\\(?=[\\nU]|[^ -~])")
# \n, \\ or a code point up to \U0010ffff.
_ESCAPE = re.compile(r"\\(n|\\|U000[0-9a-f]{5}|U0010[0-9a-f]{4})")

_Words = Mapping[str, list[str]]  # the values that a line gives to each key


@dataclass(frozen=True)
class Record:
    """What `recheck` needs to test a pin again, and to take it out."""

    package: str
    first_bad: str | None = None
    companions: tuple[str, ...] = ()
    change: str | None = None
    known_bad: tuple[str, ...] = ()
    consumer: str | None = None
    consumer_version: str | None = None
    threshold: Threshold | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    directory: str | None = None  # of the canary, relative to the file
    was: tuple[tuple[str, str], ...] = ()  # each package whose requirement we rewrote, with how it was spelled
    made: str | None = None  # what we had to create to hold the pin: a value of `Made`
    # The limits that we wrote. With these, `was` has an item for every entry of each limited package.
    pins: tuple[Pin, ...] = ()
    problem: str | None = None  # why this record cannot be relied on

    @property
    def for_builds(self) -> bool:
        return self.change == ChangeKind.BUILD_DEPENDENCY

    @property
    def bad_releases(self) -> list[str]:
        """The releases that failed, and those that the pin excludes one by one."""
        versions = [self.first_bad or "", *self.known_bad]
        for pin in self.pins:
            if pin.name == self.package:
                versions += sorted(each.version for each in SpecifierSet(pin.specifier) if each.operator == "!=")
        return [version for version in dict.fromkeys(versions) if parse_version(version)]

    @property
    def line(self) -> str:
        words = [f"{key}={_quoted(_escape(str(value)))}" for key, value in _pairs(self) if value]
        return " ".join([MARKER, *words])


def redacted_options(record: Record) -> list[str]:
    """Name the options that were recorded with a secret masked."""
    return [name for name, value in record.options.items() if MASK in str(value)]


# Writing


def _pairs(record: Record) -> Iterator[tuple[str, object]]:
    """Yield the keys and values of a record's line, empty ones included."""
    yield "v", VERSION
    yield "package", record.package
    yield "first-bad", record.first_bad
    yield "with", ",".join(record.companions)
    yield "change", record.change
    yield "bad", ",".join(record.known_bad)
    yield "consumer", record.consumer
    yield "consumer-version", record.consumer_version
    if record.threshold:
        yield "threshold", repr(record.threshold.value)
        yield "bad-is", "higher" if record.threshold.bad_is_higher else "lower"
    for key, declaration in _RECORDED.items():
        for value in _option_values(declaration, record.options.get(declaration.name)):
            yield key, value
    yield "dir", record.directory
    for pin in record.pins:
        yield "pin", f"{pin.name}:{pin.specifier or '@'}"
    for name, spelling in record.was:
        yield "was", f"{name}:{spelling}"
    yield "made", record.made


def _option_values(declaration: Declaration, value: Any) -> list[object]:
    if not value:
        return []
    if declaration.many:
        return list(value)
    if declaration.kind is Kind.FLAG:
        return ["1"]
    return [value]


def _quoted(word: str) -> str:
    """Quote a word for a shell. Double quotes are easier to read around single ones, where they mean the same."""
    if "'" in word and not any(character in word for character in '"\\$`!'):
        return f'"{word}"'
    return shlex.quote(word)


def _escape(text: str) -> str:
    """Escape all that any reader takes for a line's end. A backslash is doubled only where it would be misread."""
    text = _AMBIGUOUS_BACKSLASH.sub(r"\\\\", text)
    return "".join(_escape_character(character) for character in text)


def _escape_character(character: str) -> str:
    if character == "\n":
        return "\\n"
    if character.isprintable():
        return character
    return f"\\U{ord(character):08x}"


# Reading


def parse(line: str) -> Record:
    """Read a record's line. This never raises: what cannot be read becomes the record's `problem`."""
    try:
        words = _split(line)
        _check_format(words)
        return _record(words)
    except KeyError as missing:
        return _unreadable(line, f"it lacks {missing}")
    except ValueError as error:
        return _unreadable(line, str(error))


def _unreadable(line: str, cause: str) -> Record:
    package = "?"
    if named := re.search(r"\bpackage=([\w.-]+)", line):
        package = named[1]
    return Record(package, problem=f"its comment cannot be read: {cause}")


def _split(line: str) -> _Words:
    words: dict[str, list[str]] = {}
    _, _, after_marker = line.partition(MARKER)
    for word in shlex.split(after_marker):
        key, _, value = word.partition("=")
        words.setdefault(key, []).append(_ESCAPE.sub(_unescape, value))
    return words


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code == "n":
        return "\n"
    if code == "\\":
        return "\\"
    return chr(int(code.removeprefix("U"), 16))


def _check_format(words: _Words) -> None:
    """Raise ValueError for a line that another release wrote, and that may mean more than this one can tell."""
    versions = words.get("v", ["missing"])
    if versions != [VERSION]:
        raise ValueError(f"its version is {''.join(versions)}; this release reads {VERSION}")
    if unknown := words.keys() - _KNOWN_KEYS:
        raise ValueError(f"it has an unknown key, {min(unknown)}")


def _record(words: _Words) -> Record:
    options = {each.name: _option(each, words[key]) for key, each in _RECORDED.items() if key in words}
    last = {key: values[-1] for key, values in words.items()}
    return Record(
        package=last["package"],
        first_bad=last.get("first-bad"),
        companions=_comma_separated(last.get("with", "")),
        change=last.get("change"),
        known_bad=_comma_separated(last.get("bad", "")),
        consumer=last.get("consumer"),
        consumer_version=last.get("consumer-version"),
        threshold=_threshold(last),
        options=options,
        directory=last.get("dir"),
        was=tuple(_name_and_spelling(value) for value in words.get("was", [])),
        made=last.get("made"),
        pins=tuple(_pin(value) for value in words.get("pin", [])),
    )


def _option(declaration: Declaration, values: list[str]) -> object:
    if declaration.many:
        return tuple(values)
    value = values[-1]
    if declaration.kind is Kind.FLAG:
        return value != "0"
    if declaration.kind is Kind.NUMBER:
        return float(value)
    if declaration.kind is Kind.COUNT:
        return int(value)
    return value


def _threshold(values: Mapping[str, str]) -> Threshold | None:
    if "threshold" not in values:
        return None
    return Threshold(float(values["threshold"]), bad_is_higher=values["bad-is"] == "higher")


def _comma_separated(value: str) -> tuple[str, ...]:
    return tuple(item for item in value.split(",") if item)


def _pin(value: str) -> Pin:
    """Read "lib:<2". A URL is in the entry itself, so only an "@" is stored for it."""
    name, specifier = _name_and_spelling(value)
    if specifier == "@":
        return Pin(name)
    SpecifierSet(specifier)  # which raises ValueError for a damaged one
    return Pin(name, specifier)


def _name_and_spelling(value: str) -> tuple[str, str]:
    name, _, spelling = value.partition(":")
    return name, spelling
