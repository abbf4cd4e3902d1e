"""Compares a function in two releases, apart from formatting, comments, docstrings, annotations and version strings."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from bisect_deps.evidence.listings import Listing
from bisect_deps.model.functions import MODULE_BODY, Function

_MOST_BYTES_OF_A_FILE = 1 << 20
_MOST_FILES_KEPT_PARSED = 128
NAMES_A_RELEASE = re.compile(r"_*(version(_info|_tuple)?|(git_)?revision|commit_id|copyright)_*", re.IGNORECASE)
_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class FunctionChange:
    """A function's code in one layout, after the constants that it reads. It is empty in a release that lacks it."""

    function: Function
    before: str
    after: str


def changed_functions(old: Listing, new: Listing, functions: Iterable[Function]) -> Iterator[FunctionChange]:
    """Yield those of the functions whose code differs. One whose file cannot be read or parsed is left out."""
    versions = (old.version, new.version)
    for function in functions:
        if _has_same_bytes(old, new, function.path):
            continue
        before, after = code_of(old, function), code_of(new, function)
        if before is None or after is None:
            continue
        if without_versions(before, versions) != without_versions(after, versions):
            yield FunctionChange(function, before, after)


def code_of(listing: Listing, function: Function) -> str | None:
    """Return the function's code, "" if the release has no such function, or None if we cannot tell."""
    if function.path not in listing.files:
        return ""
    try:
        module = _parsed(listing, function.path)
        return module.code_of(function.name) if module else None
    except RecursionError:  # generated code can nest deeper than `ast` follows
        return None


def without_versions(code: str, versions: Iterable[str]) -> str:
    """Blank out the releases' own versions inside strings. The same digits as a number are code."""
    either = "|".join(re.escape(version) for version in versions if version)
    if not either:
        return code
    version = re.compile(rf"(?<![\d.])(?:{either})(?!\.?\d)")
    return re.sub(r"""(['"])(?:\\.|(?!\1)[^\\\n])*\1""", lambda string: version.sub("", string[0]), code)


@lru_cache(maxsize=_MOST_FILES_KEPT_PARSED)
def _has_same_bytes(old: Listing, new: Listing, path: str) -> bool:
    if path not in old.files or path not in new.files:
        return False
    return old.read(path, _MOST_BYTES_OF_A_FILE) == new.read(path, _MOST_BYTES_OF_A_FILE)


@lru_cache(maxsize=_MOST_FILES_KEPT_PARSED)
def _parsed(listing: Listing, path: str) -> _Module | None:
    source = listing.read(path, _MOST_BYTES_OF_A_FILE)
    if source is None or len(source) == _MOST_BYTES_OF_A_FILE:
        return None
    tree = parse(source)
    return _Module(tree) if tree else None


def parse(source: str | bytes) -> ast.Module | None:
    """Return None for code that our Python cannot read. It may be written for a newer one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in its strings
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the parser's own stack may overflow
        return None


class _Module:
    """One file, taken apart into its functions and the code around them."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._definitions: dict[str, list[ast.stmt]] = defaultdict(list)  # a property has several
        self._constants: dict[str, list[ast.stmt]] = defaultdict(list)
        self._take_apart(tree, "")

    def code_of(self, name: str) -> str:
        if name == MODULE_BODY:
            return plain_code(self._tree)
        definitions = self._definitions.get(name, [])
        read = {constant for definition in definitions for constant in _names_read(definition, name)}
        constants = [statement for constant in sorted(read) for statement in self._constants.get(constant, ())]
        return "\n".join(plain_code(statement) for statement in [*constants, *definitions])

    def _take_apart(self, node: ast.AST, prefix: str) -> None:
        """Move the functions out of the tree, and drop what only names the release."""
        for field in "body", "handlers", "orelse", "finalbody", "cases":
            rest = []
            for child in getattr(node, field, ()):
                targets = _assigned_names(child)
                if isinstance(child, _Definition):
                    self._definitions[prefix + child.name].append(child)
                elif not any(NAMES_A_RELEASE.fullmatch(target) for target in targets):
                    rest.append(child)
                    for target in targets:
                        self._constants[prefix + target].append(child)
                    inner = f"{child.name}." if isinstance(child, ast.ClassDef) else ""
                    self._take_apart(child, prefix + inner)
            if hasattr(node, field):
                setattr(node, field, rest)


def _assigned_names(statement: ast.AST) -> list[str]:
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        targets = [statement.target]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _names_read(definition: ast.AST, name: str) -> Iterator[str]:
    """Yield what may be a constant of the function's module or class."""
    owner = name.rpartition(".")[0]
    for node in ast.walk(_Simplifier().visit(definition)):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield f"{owner}.{node.attr}"


def plain_code(node: ast.AST) -> str:
    """Return the code in one layout, without docstrings and annotations. The node loses those too."""
    return ast.unparse(_Simplifier().visit(node))


class _Simplifier(ast.NodeTransformer):
    """Removes, in place, what says nothing about what the code does."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if isinstance(node.value, ast.Constant):  # a docstring, or `...`
            return None
        return self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.kind = None  # the `u` before a string
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if node.value is None:
            return None
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_FunctionDef(self, node: _Definition) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)
