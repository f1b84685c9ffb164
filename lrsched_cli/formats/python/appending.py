"""An `if` whose every branch ends by appending to the same list, as a scheduler's `get_lr` often does.

A list that may or may not grow cannot be followed. This one surely grows, by an item that is a choice.
"""

import ast

_ITEM = "..."  # a variable that no script can have, and that reads well in a message

Body = list[ast.stmt]


def with_one_append(node: ast.If) -> tuple[Body, Body, Body]:
    """The two branches, and what is to follow them. Each sets a variable, which is then appended once."""
    calls: list[ast.Call] = []
    yes, no = _setting_item(node.body, calls), _setting_item(node.orelse, calls)
    if yes is None or no is None or len({ast.unparse(call.func) for call in calls}) != 1:
        return node.body, node.orelse, []
    append = ast.copy_location(ast.Call(calls[0].func, [ast.Name(_ITEM, ast.Load())], []), calls[0])
    return yes, no, [_in_place_of(node, ast.Expr(append))]


def _setting_item(body: Body, calls: list[ast.Call]) -> Body | None:
    """None if a way through the body ends otherwise. The appends that are taken out go to `calls`."""
    match body[-1:]:
        case [ast.If() as last]:
            yes, no = _setting_item(last.body, calls), _setting_item(last.orelse, calls)
            return None if yes is None or no is None else [*body[:-1], _in_place_of(last, ast.If(last.test, yes, no))]
        case [ast.Expr(ast.Call(ast.Attribute(ast.Name(), "append"), [item], []) as call) as last]:
            if any(isinstance(each, ast.Starred | ast.NamedExpr) for each in ast.walk(item)):
                return None
            calls.append(call)
            return [*body[:-1], _in_place_of(last, ast.Assign([ast.Name(_ITEM, ast.Store())], item))]
    return None


def _in_place_of(old: ast.stmt, new: ast.stmt) -> ast.stmt:
    """With the other's position, and whatever else was noted on it, such as a notebook's cell."""
    vars(new).update({name: value for name, value in vars(old).items() if name not in old._fields})
    return new
