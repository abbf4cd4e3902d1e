"""Reads the literal lists and dicts of a Python file, with their positions, without running it."""

from __future__ import annotations

import ast
import io
import re
import tokenize
import warnings

from bisect_deps.pins.bracketed import Span
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit

_LINE_ENDING = re.compile(r"\r\n|\r|\n")
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")  # each stands for a byte that could not be decoded
_BETWEEN_ITEMS = re.compile(r"(?:[\s,]|#[^\n]*\n)*")
_READING_METHODS = ("copy", "get", "items", "keys", "values")


class PythonSource:
    def __init__(self, file: EditedFile) -> None:
        self._text = _NOT_UTF_8.sub("?", file.text)
        self._line_starts = [0, *(ending.end() for ending in _LINE_ENDING.finditer(self._text))]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as for an invalid escape in a string
                self.tree = ast.parse(self._text)
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            raise CannotEdit(f"{file.path}:{line}: not valid Python: {error.args[0]}") from None

    def span(self, node: ast.expr) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return Span(self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset))

    def comment_position(self, position: int) -> int:
        """Return the nearest start of a line, at or above this position, that continues no string and no backslash."""
        start = 0
        for token in tokenize.generate_tokens(io.StringIO(self._text, newline=None).readline):
            if token.type in (tokenize.NEWLINE, tokenize.NL):
                next_line = token.start[0]
                if next_line == len(self._line_starts) or self._line_starts[next_line] > position:
                    break
                start = self._line_starts[next_line]
        return start

    def value_of(self, node: ast.expr) -> ast.expr:
        """Return what a name stands for, if it is bound once, at module level, and never changed. Or else the node."""
        if not isinstance(node, ast.Name):
            return node
        if sum(_changes(other, node.id) for other in ast.walk(self.tree)) != 1:
            return node
        for statement in self.tree.body:
            if isinstance(statement, ast.Assign) and any(_is_name(each, node.id) for each in statement.targets):
                return statement.value
            if isinstance(statement, ast.AnnAssign) and _is_name(statement.target, node.id) and statement.value:
                return statement.value
        return node

    def strings_in(self, node: ast.expr) -> list[ast.Constant] | None:
        """Return the items of a list or tuple of plain strings in brackets, or None for anything else."""
        if not isinstance(node, ast.List | ast.Tuple):
            return None
        strings = [item for item in node.elts if isinstance(item, ast.Constant) and isinstance(item.value, str)]
        whole = self.span(node)
        if len(strings) < len(node.elts) or self._text[whole.start] not in "[(":
            return None
        position = whole.start + 1
        for string in strings:  # one in parentheses of its own could not be given a neighbour
            if not _BETWEEN_ITEMS.fullmatch(self._text, position, self.span(string).start):
                return None
            position = self.span(string).end
        return strings

    def items_of(self, node: ast.expr) -> dict[str, ast.expr] | None:
        """Return the values of `{"a": ...}` or `dict(a=...)` by key, or None for anything else."""
        items = {}
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if not isinstance(key, ast.Constant):
                    return None
                items[str(key.value)] = value
            return items
        if isinstance(node, ast.Call) and _is_name(node.func, "dict") and not node.args:
            for keyword in node.keywords:
                if not keyword.arg:
                    return None
                items[keyword.arg] = keyword.value
            return items
        return None

    def _offset(self, line: int, column: int) -> int:
        """Convert a position of `ast`, whose columns count UTF-8 bytes."""
        start = self._line_starts[line - 1]
        return start + len(self._text[start : start + column].encode()[:column].decode())


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _changes(node: ast.AST, name: str) -> bool:
    """Say whether the node binds the name, or may change its value, as `name.append` and `name[key] = ...` do."""
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Attribute):
        is_item = isinstance(node.value, ast.Subscript) and _is_name(node.value.value, name)
        return (is_item or _is_name(node.value, name)) and node.attr not in _READING_METHODS
    if isinstance(node, ast.Subscript):
        return _is_name(node.value, name) and not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.arg):
        return node.arg == name
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == name
    return False
