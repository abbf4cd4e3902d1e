"""Adds and removes the items of lists in the text of a YAML file, and leaves its layout alone."""

from __future__ import annotations

import json
import re
from typing import Any

from bisect_deps.pins.bracketed import BracketedList, Span, line_start_outside
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit

Node = Any  # of PyYAML, which is slow to import

_DASH = re.compile(r"[ \t]*-[ \t]+")
_NOT_PLAIN = re.compile(r": | #|:$|[^ -~]")
_NOT_PLAIN_IN_FLOW = re.compile(r"[,\[\]{}:?]")
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")  # each stands for a byte that could not be decoded


def is_list(node: Node) -> bool:
    return node is not None and node.id == "sequence"


def is_text(node: Node) -> bool:
    return node is not None and node.id == "scalar"


def child(node: Node, name: str) -> Node:
    """Return the value of a mapping's key, or None."""
    if node is None or node.id != "mapping":
        return None
    return next((value for key, value in node.value if key.value == name), None)


class YamlEdits:
    """A node's positions hold until the next edit."""

    def __init__(self, file: EditedFile) -> None:
        self._file = file

    def parse(self) -> Node:
        import yaml

        try:
            return yaml.compose(self._text, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            position = error.problem_mark.index if error.problem_mark else 0
            raise CannotEdit(f"{self._file.place(position)}: not valid YAML: {error.problem}") from None
        except yaml.reader.ReaderError as error:
            raise CannotEdit(f"{self._file.place(error.position)}: not valid YAML: {error.reason}") from None

    @staticmethod
    def scalar(text: str, *, like: str = "", in_flow: bool = False) -> str:
        """Spell a text that starts with a letter or digit, quoted as `like` is, or else only if it has to be."""
        if like.startswith("'") and text.isprintable():
            return "'" + text.replace("'", "''") + "'"
        if like.startswith('"') or _NOT_PLAIN.search(text) or (in_flow and _NOT_PLAIN_IN_FLOW.search(text)):
            return json.dumps(text)
        return text

    def comment_position(self, position: int) -> int:
        """Return the nearest start of a line, at or above this position, where a comment is a comment."""
        import yaml

        tokens = yaml.scan(self._text, Loader=yaml.SafeLoader)
        scalars = [_span(token) for token in tokens if isinstance(token, yaml.ScalarToken)]
        return line_start_outside(self._file, position, scalars)

    def insert(self, sequence: Node, index: int, spelling: str) -> None:
        if sequence.flow_style:
            self._bracketed(sequence).insert(index, spelling)
            return
        file = self._file
        neighbour = sequence.value[max(index - 1, 0)]
        dash = _DASH.match(file.text, file.line_start(neighbour.start_mark.index))
        if not dash or neighbour.start_mark.index < sequence.start_mark.index:  # the latter is an alias
            raise CannotEdit(f"{file.place(sequence.start_mark.index)}: this list is not one `- item` to a line")
        if index == 0:
            position = self._above_comments(dash.start())
        else:
            position = file.line_end(neighbour.end_mark.index - 1)
        file.insert_lines(position, [dash[0] + spelling])

    def start_list(self, empty: Node, spelling: str) -> None:
        """Give a first item to a key that has no value, such as `- pip:`."""
        file = self._file
        position = empty.start_mark.index
        dash = _DASH.match(file.text, file.line_start(position))
        if not dash:
            raise CannotEdit(f"{file.place(position)}: this key has no list")
        file.insert_lines(file.line_end(position), [f"{' ' * len(dash[0])}- {spelling}"])

    def remove(self, sequence: Node, index: int) -> None:
        """Remove an item. In a block, that is the lines from its start to the end of its last scalar."""
        if sequence.flow_style:
            self._bracketed(sequence).remove(index)
            return
        item = last = sequence.value[index]
        if item.id == "mapping":  # whose own end is past any comments after it
            _, last = item.value[-1]
        self._file.delete_lines(item.start_mark.index, last.end_mark.index - 1)

    @property
    def _text(self) -> str:
        return _NOT_UTF_8.sub("?", self._file.text)

    def _bracketed(self, sequence: Node) -> BracketedList:
        start = self._file.text.index("[", sequence.start_mark.index)  # past any anchor
        return BracketedList(self._file, start, [_span(item) for item in sequence.value])

    def _above_comments(self, line_start: int) -> int:
        """Return the start of the comments that lead into this line, since they are about it."""
        file = self._file
        while file.text[file.line_start(line_start - 1) : line_start].lstrip().startswith("#"):
            line_start = file.line_start(line_start - 1)
        return line_start


def _span(node: Node) -> Span:
    return Span(node.start_mark.index, node.end_mark.index)
