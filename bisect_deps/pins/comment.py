"""The three comment lines above a pin. The third is a stored format, which `recheck` reads."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bisect_deps.model.options import Options
from bisect_deps.model.readings import Threshold
from bisect_deps.model.results import Culprit
from bisect_deps.redaction import MASK

VERSION = "1"
MARKER = "# bisect-deps:"
REMOVAL = "# Remove this pin when "
RECORDED_OPTIONS = (
    "canary", "recipe", "setup", "expect", "skip_on", "timeout", "fail_on_leak", "flaky", "metric", "python",
    "gpus_per_trial", "project", "extra", "group", "index_url", "extra_index_url", "find_links", "no_index",
    "torch_backend", "base_env", "no_wheel_libs", "hold", "together",
)  # fmt: skip
_FACTS = ("v", "package", "first-bad", "with", "change", "bad", "consumer", "consumer-version", "threshold", "bad-is")
_EDITS = ("dir", "was", "made")
_KEYS = {*_FACTS, *_EDITS, *(name.replace("_", "-") for name in RECORDED_OPTIONS)}


@dataclass(frozen=True)
class Record:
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
    made: str | None = None  # what we had to create to hold the pin: "key" or "table"
    problem: str | None = None  # why this record cannot be relied on

    @property
    def line(self) -> str:
        pairs: list[tuple[str, object]] = [
            ("v", VERSION),
            ("package", self.package),
            ("first-bad", self.first_bad),
            ("with", ",".join(self.companions)),
            ("change", self.change),
            ("bad", ",".join(self.known_bad)),
            ("consumer", self.consumer),
            ("consumer-version", self.consumer_version),
        ]
        if self.threshold:
            pairs += [("threshold", repr(self.threshold.value))]
            pairs += [("bad-is", "higher" if self.threshold.bad_is_higher else "lower")]
        for name in RECORDED_OPTIONS:
            value = self.options.get(name)
            values = value if isinstance(value, tuple) else [int(value) if isinstance(value, bool) else value]
            pairs += [(name.replace("_", "-"), each) for each in values]
        pairs += [("dir", self.directory), *(("was", f"{name}:{text}") for name, text in self.was), ("made", self.made)]
        return " ".join([MARKER, *(f"{key}={shlex.quote(_escape(str(value)))}" for key, value in pairs if value)])


def _escape(text: str) -> str:
    """Everything that any reader takes for a line's end. A backslash is doubled only where it would be misread."""
    text = re.sub(r"\\(?=[\\nU]|[^ -~])", r"\\\\", text)
    return "".join("\\n" if each == "\n" else each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return {"n": "\n", "\\": "\\"}.get(match[1]) or chr(int(match[1][1:], 16))

    return re.sub(r"\\(n|\\|U000[0-9a-f]{5}|U0010[0-9a-f]{4})", character, text)


def parse(line: str) -> Record:
    """Never raises: what cannot be read becomes the record's `problem`."""
    named = re.search(r"\bpackage=([\w.-]+)", line)
    bare = Record(named[1] if named else "?")
    try:
        values: dict[str, list[str]] = {}
        for word in shlex.split(line.partition(MARKER)[2]):
            key, _, value = word.partition("=")
            values.setdefault(key, []).append(_unescape(value))
        if values.get("v") != [VERSION]:
            raise ValueError(f"its version is {''.join(values.get('v', ['missing']))}; this release reads {VERSION}")
        if unknown := sorted(values.keys() - _KEYS):
            raise ValueError(f"it has an unknown key, {unknown[0]}")
        return _record(values)
    except (ValueError, KeyError) as error:
        return replace(bare, problem=f"its comment cannot be read: {'it lacks ' * isinstance(error, KeyError)}{error}")


def redacted_options(record: Record) -> list[str]:
    return [name for name, value in record.options.items() if MASK in str(value)]


def _record(values: Mapping[str, list[str]]) -> Record:
    one = {key: each[-1] for key, each in values.items()}
    options: dict[str, Any] = {}
    for name in RECORDED_OPTIONS:
        if (key := name.replace("_", "-")) in values:
            default, convert = getattr(Options, name), {"timeout": float, "gpus_per_trial": int}.get(name, str)
            options[name] = (
                tuple(values[key]) if default == () else one[key] != "0" if default is False else convert(one[key])
            )
    return Record(
        one["package"],
        one.get("first-bad"),
        tuple(filter(None, one.get("with", "").split(","))),
        one.get("change"),
        tuple(filter(None, one.get("bad", "").split(","))),
        one.get("consumer"),
        one.get("consumer-version"),
        Threshold(float(one["threshold"]), one["bad-is"] == "higher") if "threshold" in one else None,
        options,
        one.get("dir"),
        tuple((name, text) for name, _, text in (each.partition(":") for each in values.get("was", []))),
        one.get("made"),
    )


def _prose(text: str) -> str:
    """One line that stays a comment in every kind of file."""
    text = "".join(each if each.isprintable() else " " for each in text)
    text = " ".join(text.split()).replace(MARKER, "# bisect-deps -")
    # pip reads `coding: x` in a file's first lines as its encoding, and a last backslash would join the next line.
    text = re.sub(r"coding([:=])", r"coding \1", text)
    return (text if len(text) <= 240 else text[:237] + "...").rstrip("\\ ")


def lines_for(culprit: Culprit, record: Record) -> list[str]:
    release = culprit.first_bad or culprit.bad or "missing"
    day = f" ({culprit.published:%Y-%m-%d})" if culprit.published else ""
    return [
        "# " + _prose(f"{culprit.package} {release}{day}: {culprit.error}"),
        REMOVAL + _prose(f"{culprit.remove_when}."),
        record.line,
    ]
