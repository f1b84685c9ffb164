"""Damage Python source in ways that leave it valid, so that the reader gets past the parser."""

import ast
import copy

ODD_VALUES = (
    *("None", "0", "-1", "0.5", "1e308", "10**30", "True", "''", "'lr'", "b'x'", "1j", "...", "[]", "()", "{}"),
    *("[None]", "{'lr': ()}", "float('nan')", "float('inf')", "range(0)", "range(10**9)", "unseen", "unseen()"),
    *("lambda: 0", "len", "dict", "(1 if unseen else 'a')", "[1, 2][unseen:]", "iter([1])"),
)


def _places(tree, kind):
    """Each node of a kind, as the list or the attributes that hold it and its key there."""
    for node in ast.walk(tree):
        for name, value in ast.iter_fields(node):
            pairs = [(value, i) for i in range(len(value))] if isinstance(value, list) else [(vars(node), name)]
            for holder, key in pairs if not isinstance(node, ast.JoinedStr | ast.FormattedValue) else ():
                if isinstance(holder[key], kind) and isinstance(getattr(holder[key], "ctx", ast.Load()), ast.Load):
                    yield holder, key


def mutated(text, rng):
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return text
    places = {kind: list(_places(tree, kind)) for kind in (ast.expr, ast.stmt)}
    if not places[ast.expr]:
        return text
    for _ in range(1 + len(places[ast.expr]) // rng.choice([20, 60, 200])):
        kind = rng.choice([ast.expr, ast.expr, ast.expr, ast.stmt])
        (holder, key), (other, other_key) = rng.choice(places[kind]), rng.choice(places[kind])
        is_odd = kind is ast.expr and rng.random() < 0.7
        holder[key] = ast.parse(rng.choice(ODD_VALUES)).body[0].value if is_odd else copy.deepcopy(other[other_key])
    return ast.unparse(tree)
