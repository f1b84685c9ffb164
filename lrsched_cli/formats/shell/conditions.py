"""Decide a script's conditions where its own values allow, and join the branches of those that stay open."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import takewhile

from tree_sitter import Node

from lrsched_cli.formats.shell.words import Expander, Variables, is_known, readable, text_of, unknown

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_SUCCEEDS = re.compile(r"(true|cd|pushd|mkdir|echo|source|set)\b")


def truth_of(node: Node, shell: Expander) -> bool | None:
    """Whether a test or a command succeeds; None if only a run would tell."""
    parts = node.named_children
    sign = next((text_of(c) for c in node.children if c.type == "test_operator" or not c.is_named), "")
    operands = [part for part in parts if part.type != "test_operator"]
    if node.type == "test_command" and len(parts) == 1:
        return truth_of(parts[0], shell)
    if sign in ("&&", "||") and len(operands) == 2:
        truths = [truth_of(operand, shell) for operand in operands]
        decisive = sign == "||"
        if decisive in truths:
            return decisive
        return None if None in truths else not decisive
    if node.type == "unary_expression" and sign in ("-z", "-n") and operands:
        text = shell.text(operands[0])
        # A variable that the script never sets is empty here, as in ${NAME:-default}.
        is_unset = not shell.unread_source and re.fullmatch(r"\$(?!SLURM_)\w+", readable(text))
        if not (is_known(text) or is_unset):
            return None
        is_empty = not text or bool(is_unset)
        return is_empty if sign == "-z" else not is_empty
    if node.type == "binary_expression" and len(operands) >= 2:
        # The parser cuts a pattern such as *"name"* into parts, and expands nothing within an unquoted one.
        if any(each.type == "extglob_pattern" and re.search(r"[$(`]", text_of(each)) for each in operands):
            return None
        left, right = shell.text(operands[0]), "".join(map(shell.text, operands[1:]))
        if sign in ("=", "==", "!=") and is_known(left + right):
            matches = fnmatchcase(left, right)
            return not matches if sign == "!=" else matches
        if sign in _COMPARISONS and all(re.fullmatch(r"-?[0-9]{1,18}", text) for text in (left, right)):
            return _COMPARISONS[sign](int(left), int(right))
    if node.type in ("variable_assignment", "declaration_command") or _SUCCEEDS.match(text_of(node)):
        return True
    return False if text_of(node) == "false" else None


def agreed(outcomes: list[Variables]) -> Variables:
    """Variables as every outcome has them; where they part, the rest is unknown."""
    merged: Variables = {}
    for name in {name for outcome in outcomes for name in outcome}:
        values = [outcome.get(name, []) for outcome in outcomes]
        if all(value == values[0] for value in values):
            merged[name] = values[0]
            continue
        is_scalar = all(len(value) <= 1 for value in values)
        lists = [" ".join(value).split() for value in values] if is_scalar else values
        shared = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))]
        if shared and shared[-1].startswith("--") and not all(_starts_flag(words[len(shared) :]) for words in lists):
            shared.pop()
        items = [*shared, unknown(" or ".join(" ".join(words[len(shared) :]) or "nothing" for words in lists))]
        merged[name] = [" ".join(items)] if is_scalar else items
    return merged


def _starts_flag(words: list[str]) -> bool:
    return not words or words[0].startswith("--")
