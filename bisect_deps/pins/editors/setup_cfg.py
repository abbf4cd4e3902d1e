"""setup.cfg, read as setuptools reads it.

A value on several lines has a requirement on each. A value on one line is split at semicolons, so it can hold no
marker. A line that starts with `#` or `;` is a comment, even inside a value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from bisect_deps.model.packages import normalise
from bisect_deps.model.pins import Pin
from bisect_deps.pins.bracketed import Span
from bisect_deps.pins.coverage import new_requirement
from bisect_deps.pins.editor import CannotEdit, Entry
from bisect_deps.pins.pip_lines import path_from
from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.pins.setuptools_editor import Listing, SetuptoolsEditor

_DEFAULT_INDENT = "    "
_FILE_DIRECTIVE = "file:"
# A line that is neither blank nor a comment.
_LINE = re.compile(r"^(?P<indent>[ \t]*)(?P<code>[^\s#;](?:.*[^ \t\r\n])?)[ \t\r]*$", re.MULTILINE)
_HEADER = re.compile(r"\[(?P<name>[^\]]+)\]")
_KEY = re.compile(r"(?P<name>[^=:]*[^=:\s])\s*[=:]\s*")
_BETWEEN_SEMICOLONS = re.compile(r"[^;\s](?:[^;]*[^;\s])?")
_SEMICOLON = re.compile(r"[ \t]*;[ \t]*")


@dataclass
class _Option:
    section: str
    name: str
    indent: int
    lines: list[Span] = field(default_factory=list)  # of its value; the first is the rest of the key's own line


class SetupCfgEditor(SetuptoolsEditor):
    rank = 6
    usual_places: ClassVar[Mapping[str, int]] = {"setup.cfg": 22}

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        return path.name == "setup.cfg" or (path.suffix == ".cfg" and "[options" in text)

    def listings(self) -> list[Listing]:
        listings: list[Listing] = []
        for option in self._options():
            if option.section == "options" and option.name.replace("-", "_") == "install_requires":
                listings.insert(0, self._listing(option, None))
            elif option.section == "options.extras_require":
                listings.append(self._listing(option, normalise(option.name)))
        return listings

    def insert_entry(self, listing: Listing, after: Entry | None, pin: Pin, marker: str) -> None:
        option = self._option_at(listing.start)
        first = option.lines[0]
        if after and len(self._items(option)) > len(option.lines):  # a second line would end the splitting
            self.insert(after.end, f"; {pin}")
            return
        indent = self.indent_at(first.start) + _DEFAULT_INDENT
        if len(option.lines) > 1:
            indent = self.indent_at(option.lines[1].start)
        position = first.end
        if after:
            position = after.end
        self.insert_lines(self.line_end(position), [indent + new_requirement(pin, marker)])

    def remove(self, entry: Entry) -> None:
        before = self.text[self.line_start(entry.start) : entry.start]
        if not before.strip():
            self.delete_lines(entry.start, entry.end)
        elif before.rstrip().endswith(";"):
            self.splice(self.text.rindex(";", 0, entry.start), entry.end, "")
        elif semicolon := _SEMICOLON.match(self.text, entry.end):
            self.splice(entry.start, semicolon.end(), "")
        else:
            self.splice(entry.start, entry.end, "")

    def _options(self) -> list[_Option]:
        """Read the file as `configparser` does, which keeps no positions."""
        options: list[_Option] = []
        section = ""
        option = None
        for line in _LINE.finditer(self.text):
            start, end = line.span("code")
            indent = len(line["indent"])
            if option and indent > option.indent:
                option.lines.append(Span(start, end))
            elif header := _HEADER.match(line["code"]):
                section = header["name"]
                option = None
            elif section and (key := _KEY.match(line["code"])):
                option = _Option(section, key["name"], indent, [Span(start + key.end(), end)])
                options.append(option)
            else:
                raise CannotEdit(f"{self.place(start)}: not valid in setup.cfg: it is no section, option or comment")
        return options

    def _option_at(self, start: int) -> _Option:
        return next(option for option in self._options() if option.lines[0].start == start)

    def _listing(self, option: _Option, extra: str | None) -> Listing:
        start = option.lines[0].start
        value = "\n".join(self.text[line.start : line.end] for line in option.lines)
        if value.startswith(_FILE_DIRECTIVE):
            names = value.removeprefix(_FILE_DIRECTIVE).split(",")
            files = [path_from(self.path.parent, name.strip()) for name in names if name.strip()]
            return Listing(start, is_extra=extra is not None, files=files)
        return Listing(start, is_extra=extra is not None, entries=list(self._entries(option, extra)))

    def _items(self, option: _Option) -> list[Span]:
        if len(option.lines) > 1:
            return option.lines
        line = option.lines[0]
        return [Span(*item.span()) for item in _BETWEEN_SEMICOLONS.finditer(self.text, line.start, line.end)]

    def _entries(self, option: _Option, extra: str | None) -> Iterator[Entry]:
        for item in self._items(option):
            text = self.text[item.start : item.end].partition(" #")[0].rstrip()
            if requirement := parse_requirement(text):
                yield Entry(requirement, item.start, item.start + len(text), group=extra, text=text)


EDITOR = SetupCfgEditor
