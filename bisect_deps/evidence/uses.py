"""Finds how Python source uses a name, and whether it is ready for the name to be missing."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

# What a `try` or a `suppress` names when it expects a name to be missing.
_MISSING = re.compile(r"\b(Import|ModuleNotFound|Attribute|Type)Error\b")
# A condition that asks which release is installed: `hasattr(lib, "x")`, `lib_version < (2,)` or `IS_LIB_2`.
_PROBE = re.compile(r"\b(hasattr|getattr|signature|find_spec)\(|(?i:version)|^(not )?[\w.]*\b_?[A-Z][A-Z\d_]+$")


def parse(source: bytes | None) -> ast.Module | None:
    """Return the source's tree, or None if this Python cannot read it."""
    if source is None:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about other people's escape sequences
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None


def code_at(tree: ast.AST, line: int) -> ast.AST | None:
    """Return the simple statement that covers this line, or the expression in the head of a compound one."""
    for node in ast.iter_child_nodes(tree):
        first, last = getattr(node, "lineno", line), getattr(node, "end_lineno", line)
        if not first <= line <= last:
            continue
        is_simple_statement = isinstance(node, ast.stmt) and not hasattr(node, "body") and not hasattr(node, "cases")
        if is_simple_statement or isinstance(node, ast.expr):
            return node
        if found := code_at(node, line):
            return found
    return None


def holds(tree: ast.AST, code: ast.AST) -> bool:
    """Whether the tree has this code somewhere that is not guarded, however it is laid out."""
    wanted = ast.dump(code)
    return any(type(node) is type(code) and ast.dump(node) == wanted for node in _unguarded(tree))


def uses_of(name: str, tree: ast.AST) -> set[str]:
    """Return the unguarded uses of a name, spelled as `import lib.name`, `lib.name` or `Client(name=)`."""
    return {use for node in _unguarded(tree) for use in _uses_in(node, name)}


def _uses_in(node: ast.AST, name: str) -> Iterator[str]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        for alias in node.names:
            parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if name in parts:
                yield "import " + ".".join(parts[: parts.index(name) + 1])
    elif isinstance(node, ast.Attribute) and node.attr == name:
        yield ast.unparse(node)
    elif isinstance(node, ast.Call) and any(keyword.arg == name for keyword in node.keywords):
        yield f"{ast.unparse(node.func)}({name}=)"


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if not _is_guard(node):
            yield node
            waiting += ast.iter_child_nodes(node)


def _is_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        return any(not each.type or _MISSING.search(ast.unparse(each.type)) for each in node.handlers)
    if isinstance(node, ast.With):
        managers = [ast.unparse(item) for item in node.items]
        return any("suppress(" in manager and _MISSING.search(manager) for manager in managers)
    if isinstance(node, (ast.If, ast.IfExp)):
        return bool(_PROBE.search(ast.unparse(node.test)))
    return False
