"""Finds the warning that the last good release had for what went.

The passing run may have printed it. Otherwise it is read from the old code: a call or a decorator that warns, in the
definition or the module that went, or under an `if` that tests for the lost name.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bisect_deps.evidence.explaining.definitions import Definition, Kind, Module, last_name
from bisect_deps.evidence.explaining.failure import Failure, identifiers_in, words_of
from bisect_deps.evidence.explaining.findings import Finding
from bisect_deps.evidence.explaining.releases import Edit, Releases
from bisect_deps.model.functions import MODULE_BODY

_PRINTED = re.compile(r"(?:Deprecat|Future|Removed)\w{0,40}Warning: (.*)")
_WARNS = re.compile(r"warn|deprecat", re.IGNORECASE)
_OF_A_DEPRECATION = re.compile(r"deprecat|FutureWarning|RemovedIn|be removed", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[srd]|\{\w*(?:![rs])?\}")
_UNKNOWN = "…"
_LONGEST_TEXT = 400
_MOST_NAMES_FOLLOWED = 4


class _Warning(NamedTuple):
    text: str
    condition: str  # the code of the tests that it is under


def deprecation_of(finding: Finding, failure: Failure, releases: Releases) -> str | None:
    name = finding.missing
    printed = _PRINTED.findall(failure.passed.output) if failure.passed and name else []
    texts = [text for text in printed if re.search(rf"\b{re.escape(name)}\b", text)]
    texts = texts or list(_in_old_code(finding, failure, releases))
    if not texts:
        return None
    return " ".join(texts[0].split())[:_LONGEST_TEXT]


def _in_old_code(finding: Finding, failure: Failure, releases: Releases) -> Iterator[str]:
    edit, name = finding.edit, finding.missing
    if not edit:
        module = releases.old.module(finding.path)
        if module and name and not releases.new.has(finding.path) and MODULE_BODY in module.definitions:
            yield from (warning.text for warning in _warnings(module.definitions[MODULE_BODY], module, name))
        return
    if not edit.old:
        return
    definitions = [edit.old]
    if edit.old.kind is Kind.CLASS and not edit.new:
        definitions += [each for each in edit.old_module.members(edit.old.name) if each.short_name.startswith("__")]
    warnings = [warning for each in definitions for warning in _warnings(each, edit.old_module, name)]
    for helper in _helpers(edit, name):
        warnings += [each for each in _warnings(helper, edit.old_module, name) if name in each.text]
    if edit.new:
        kept = {warning.text for warning in _warnings(edit.new, edit.new_module, name)}
        warnings = [warning for warning in warnings if warning.text not in kept]
    for text, condition in warnings:
        if not name:  # an old form is refused now, so the warning and the error speak of the same thing
            is_about_it = not words_of(f"{text} {condition}").isdisjoint(words_of(failure.message + failure.last_lines))
        elif edit.old.short_name == name:
            is_about_it = not condition or name in identifiers_in(text)
        else:
            is_about_it = name in identifiers_in(f"{text} {condition}")
        if is_about_it:
            yield text


def _helpers(edit: Edit, name: str) -> Iterator[Definition]:
    """Yield where else the warning may be: in a function that it called and that went too, or in another method."""
    if edit.old and name in edit.old.parameters and edit.old.short_name == "__init__":
        yield from edit.old_module.members(edit.old.owner)
    for token in edit.lost:
        helper = edit.old_module.definitions.get(token)
        if helper and helper.kind is Kind.FUNCTION and token not in edit.new_module.definitions:
            yield helper


def _warnings(definition: Definition, module: Module, name: str) -> Iterator[_Warning]:
    values = {each.name: each.nodes[0] for each in module.members("") if each.kind is Kind.VALUE}
    known = {key: node.value for key, node in values.items() if isinstance(node, ast.Assign)}
    if definition.short_name == "__getattr__":
        known.update(dict.fromkeys(definition.parameters, ast.Constant(name)))
    for node in definition.nodes:
        yield from _warnings_under(node, "", known)


def _warnings_under(node: ast.AST, condition: str, known: dict[str, ast.expr]) -> Iterator[_Warning]:
    """Walk the code in its order, and note in `known` what is assigned on the way."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        known[node.targets[0].id] = node.value
    if isinstance(node, ast.Call) and _WARNS.search(last_name(node.func)):
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        text = max((_text_of(argument, known, 0) for argument in arguments), key=len, default="")
        if " " in text.strip() and _OF_A_DEPRECATION.search(f"{ast.unparse(node)} {text}"):
            yield _Warning(text, condition)
        return
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.If) and child in node.body:
            yield from _warnings_under(child, f"{condition} {ast.unparse(node.test)}", known)
        else:
            yield from _warnings_under(child, condition, known)


def _text_of(node: ast.expr, known: Mapping[str, ast.expr], depth: int) -> str:
    """Return the string that the code would give, with dots for what only a run could tell."""

    def joined(parts: Sequence[ast.expr]) -> str:
        return "".join(_text_of(part, known, depth) for part in parts)

    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name) if name in known and depth < _MOST_NAMES_FOLLOWED:
            return _text_of(known[name], known, depth + 1)
        case ast.JoinedStr(values=parts):
            return joined(parts)
        case ast.FormattedValue(value=value, conversion=conversion):
            return repr(joined([value])) if conversion == ord("r") else joined([value])
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return joined([left, right])
        case ast.BinOp(left=template, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=template, attr="format")):
            return _PLACEHOLDER.sub(_UNKNOWN, joined([template]))
        case ast.Call(args=[message]):  # as in `DeprecationWarning("...")`
            return joined([message])
    return _UNKNOWN
