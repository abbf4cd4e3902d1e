"""Takes a Python file apart into named definitions, each of which keeps its real lines.

A function is one definition. A class is one for its heading and one for each member. So is each assigned or imported
name. What is left of the module's or a class's body goes under `<module>` or the class's name.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from bisect_deps.evidence.functions import parse, plain_code
from bisect_deps.model.functions import MODULE_BODY

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "orelse", "finalbody")


class Kind(Enum):
    FUNCTION = auto()
    CLASS = auto()
    VALUE = auto()
    IMPORT = auto()
    STATEMENTS = auto()


@dataclass(eq=False)
class Definition:
    name: str  # as in `Class.method`
    kind: Kind
    is_typed: bool  # whether its annotations count, as they do for a type checker
    nodes: list[ast.stmt] = field(default_factory=list)  # a property has several
    numbers: set[int] = field(default_factory=set)  # of its lines, without the docstring
    body_line: int = 0  # where a function's body starts

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def owner(self) -> str:
        """The class that it is a member of, or ""."""
        return self.name.rpartition(".")[0]

    @cached_property
    def code(self) -> str:
        """Its code in one layout, for comparing."""
        tree = ast.Module(list(self.nodes), [])
        try:
            if self.is_typed:
                return ast.unparse(tree)
            return plain_code(tree)
        except (RecursionError, ValueError):  # generated code can nest deeper than `ast` follows
            return ""

    @property
    def headings(self) -> list[str]:
        """The `def` and `class` lines of its code."""
        return [line for line in self.code.split("\n") if line.startswith(("def ", "async def ", "class "))]

    @cached_property
    def parameters(self) -> dict[str, str | None]:
        """A function's parameters in their order, each with the code of its default."""
        function = self.nodes[-1]
        if not isinstance(function, FunctionNode):
            return {}
        arguments = function.args
        positional = arguments.posonlyargs + arguments.args
        defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
        parameters: dict[str, str | None] = {}
        for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
            parameters[argument.arg] = ast.unparse(default) if default else None
        return parameters

    def walk(self) -> Iterator[ast.AST]:
        for node in self.nodes:
            yield from ast.walk(node)


class Module:
    def __init__(self, text: str, *, is_typed: bool) -> None:
        self.lines = text.split("\n")
        self.definitions: dict[str, Definition] = {}
        self._is_typed = is_typed
        tree = parse(text)
        self.is_parsed = tree is not None
        if tree:
            self._take_apart(tree.body, "")

    def at_line(self, number: int) -> list[Definition]:
        return [definition for definition in self.definitions.values() if number in definition.numbers]

    def named(self, short_name: str) -> list[Definition]:
        return self._by_short_name.get(short_name, [])

    def members(self, owner: str) -> list[Definition]:
        return [definition for definition in self.definitions.values() if definition.owner == owner]

    def source_of(self, definition: Definition) -> list[str]:
        return [self.lines[number - 1] for number in sorted(definition.numbers)]

    @cached_property
    def _by_short_name(self) -> dict[str, list[Definition]]:
        found: dict[str, list[Definition]] = {}
        for definition in self.definitions.values():
            found.setdefault(definition.short_name, []).append(definition)
        return found

    def _take_apart(self, statements: Sequence[ast.stmt], owner: str) -> None:
        prefix = f"{owner}." if owner else ""
        for statement in statements:
            if _is_docstring(statement) or self._is_for_type_checkers(statement):
                continue
            if isinstance(statement, FunctionNode):
                self._add(prefix + statement.name, Kind.FUNCTION, statement, _lines_of_function(statement))
            elif isinstance(statement, ast.ClassDef):
                self._add(prefix + statement.name, Kind.CLASS, _heading(statement), _lines_of_heading(statement))
                self._take_apart(statement.body, prefix + statement.name)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self._add_imports(statement, prefix)
            elif names := _assigned_names(statement):
                for name in names:
                    self._add(prefix + name, Kind.VALUE, statement, _lines_of(statement))
            elif hasattr(statement, "body"):
                self._add(owner or MODULE_BODY, Kind.STATEMENTS, _heading(statement), _lines_of_heading(statement))
                for block in _BLOCKS:
                    self._take_apart(getattr(statement, block, ()), owner)
            else:
                self._add(owner or MODULE_BODY, Kind.STATEMENTS, statement, _lines_of(statement))

    def _add_imports(self, statement: ast.Import | ast.ImportFrom, prefix: str) -> None:
        for alias in statement.names:
            alone = copy.copy(statement)
            alone.names = [alias]
            self._add(prefix + (alias.asname or alias.name), Kind.IMPORT, alone, [statement.lineno, alias.lineno])

    def _add(self, name: str, kind: Kind, node: ast.stmt, numbers: Iterable[int]) -> None:
        definition = self.definitions.setdefault(name, Definition(name, kind, self._is_typed))
        definition.nodes.append(node)
        definition.numbers.update(numbers)
        if isinstance(node, FunctionNode) and len(definition.nodes) == 1:
            definition.body_line = _lines_of_heading(node).stop

    def _is_for_type_checkers(self, statement: ast.stmt) -> bool:
        if self._is_typed:
            return False
        if isinstance(statement, FunctionNode):
            return any(last_name(decorator) == "overload" for decorator in statement.decorator_list)
        return isinstance(statement, ast.If) and last_name(statement.test) == "TYPE_CHECKING" and not statement.orelse


def last_name(node: ast.AST) -> str:
    """Return `b` for `a.b` or `b`, and "" for any other code."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def _assigned_names(statement: ast.stmt) -> list[str]:
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign):
        targets = [statement.target]
    parts = [part for target in targets for part in getattr(target, "elts", [target])]
    return [part.id for part in parts if isinstance(part, ast.Name)]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str)


def _heading(statement: ast.stmt) -> ast.stmt:
    heading = copy.copy(statement)
    for block in _BLOCKS:
        if hasattr(heading, block):
            setattr(heading, block, [])
    return heading


def _lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return range(first, (statement.end_lineno or first) + 1)


def _lines_of_heading(statement: ast.stmt) -> range:
    body: list[ast.stmt] = vars(statement)["body"]
    return range(_lines_of(statement).start, max(_lines_of(body[0]).start, statement.lineno + 1))


def _lines_of_function(function: FunctionNode) -> set[int]:
    numbers = set(_lines_of(function))
    if _is_docstring(function.body[0]):
        numbers -= set(_lines_of(function.body[0]))
    return numbers | {function.lineno}
