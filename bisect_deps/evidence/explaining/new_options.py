"""Tells a function that only checks and stores a new option. No caller passes that yet, so the checks do not fire."""

from __future__ import annotations

import ast
from collections.abc import Set as AbstractSet

from bisect_deps.evidence.explaining.definitions import Definition
from bisect_deps.evidence.explaining.releases import Edit


def only_takes_new_options(edit: Edit) -> bool:
    if not edit.old or not edit.new:
        return False
    old, new = edit.old.parameters, edit.new.parameters
    options = {name for name, default in new.items() if default and name not in old}
    if not options or old != {name: default for name, default in new.items() if name not in options}:
        return False
    assigned = {node.id for node in edit.new.walk() if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    inputs = old.keys() | assigned
    rest = [each for each in _body(edit.new) if not _stores(each, options) and not _checks(each, options, inputs)]
    return list(map(ast.dump, rest)) == list(map(ast.dump, _body(edit.old)))


def _body(definition: Definition) -> list[ast.stmt]:
    """Return a function's statements, less its docstring."""
    function = definition.nodes[-1]
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return []
    if ast.get_docstring(function) is None:
        return function.body
    return function.body[1:]


def _stores(statement: ast.stmt, options: AbstractSet[str]) -> bool:
    """Whether it is like `self.mode = mode`."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return False
    return isinstance(statement.value, ast.Name) and statement.value.id in options


def _checks(statement: ast.stmt, options: AbstractSet[str], inputs: AbstractSet[str]) -> bool:
    """Whether it is like `if mode not in MODES: raise ...`, and goes by nothing else that the caller gives."""
    if not isinstance(statement, ast.If) or statement.orelse or not isinstance(statement.body[0], ast.Raise):
        return False
    tested = {node.id for node in ast.walk(statement.test) if isinstance(node, ast.Name)}
    return not tested.isdisjoint(options) and tested.isdisjoint(inputs)
