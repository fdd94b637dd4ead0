"""Choosing cases with an expression like that of pytest's `-k`."""

import ast
import re
from collections.abc import Iterable

from tffs.testing.spec.catalog import Case

_WORD = re.compile(r"[^\s()]+")


def select(cases: Iterable[Case], expression: str) -> list[Case]:
    """A word holds if it is part of a case's name or area. Words combine by `and`, `or`, `not` and parentheses."""
    if not expression.strip():
        return list(cases)
    # Each word becomes a list of one string: side by side, bare strings would be joined and not refused.
    source = _WORD.sub(lambda word: word[0] if word[0] in ("and", "or", "not") else repr([word[0].lower()]), expression)
    try:
        tree = ast.parse(f"({source})", mode="eval").body
        return [case for case in cases if _holds(tree, f"{case.area} {case.name}")]
    except SyntaxError:
        raise ValueError(f"cannot read -k {expression!r}: join words with and, or, not and parentheses") from None


def _holds(node: ast.expr, text: str) -> bool:
    match node:
        case ast.List(elts=[ast.Constant(value=str(word))]):
            return word in text
        case ast.UnaryOp(operand=operand):
            return not _holds(operand, text)
        case ast.BoolOp(op=operator, values=operands):
            values = [_holds(operand, text) for operand in operands]
            return all(values) if isinstance(operator, ast.And) else any(values)
    raise SyntaxError
