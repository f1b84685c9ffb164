"""Python's built-in functions."""

import ast
import math
from dataclasses import replace
from functools import reduce
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import attributes, callbacks, calls, containers, loops, operators, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import NATIVES, native
from lrsched_cli.formats.python.objects import (
    DRAWN,
    Bound,
    Cells,
    Class,
    Function,
    Instance,
    Items,
    Native,
    Scope,
    Stream,
    Super,
)
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.python.terms import (
    MISSING,
    Choice,
    Term,
    Unknown,
    both,
    choice,
    derived,
    either,
    is_number,
    is_open,
    negated,
)

_LONGEST_NUMBER = 100


def argument(machine: Machine, place: int = 0) -> ast.AST | None:
    """An argument of the call being made, as the user wrote it."""
    node = machine.node
    return node.args[place] if isinstance(node, ast.Call) and len(node.args) > place else None


@native("builtins.len")
def _len(machine: Machine, value: Any) -> Any:
    is_users = machine.caller is not None and not machine.caller.module.is_model
    return sequences.length(machine, value, argument(machine) if is_users else None)


def _converted(machine: Machine, value: Any, kind: type) -> Any:
    value = operators.as_number(machine, value)
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: _converted(machine, each, kind))
    if isinstance(value, Term):
        return arithmetic(machine, "trunc", value) if kind is int else value
    if isinstance(value, Unknown):
        return derived(value)
    try:
        return kind(value) if isinstance(value, int | float) or len(value) < _LONGEST_NUMBER else machine.unknown()
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str) and machine.handlers:
            loops.leave_program(machine, "ValueError")
        return machine.unknown()


@native("builtins.int", "numpy.int32", "numpy.int64", kind=int)
def _int(machine: Machine, value: Any = 0) -> Any:
    return _converted(machine, value, int)


@native("builtins.float", "numpy.float64", kind=float)
def _float(machine: Machine, value: Any = 0) -> Any:
    return _converted(machine, value, float)


@native("builtins.bool", kind=bool)
def _bool(machine: Machine, value: Any = False) -> Any:
    truth = operators.truth(machine, value)
    return negated(negated(truth)) if isinstance(truth, Term) else truth


@native("builtins.str", "os.fspath", kind=str)
def _str(machine: Machine, value: Any = "") -> Any:
    return machine.each_way(value, lambda each: operators.formatted(machine, each if is_open(each) else _text(each)))


def _text(value: Any) -> Any:
    return str(value) if operators.is_plain(value) else value


@native("builtins.list", "builtins.set", "builtins.frozenset", kind=Items)
def _list(machine: Machine, value: Any = ()) -> Any:
    def convert(each: Any) -> Any:
        items = sequences.listed(machine, each)
        if items is None:
            return each if isinstance(each, Stream | Unknown) else machine.unknown()
        is_set = isinstance(machine.node, ast.Call) and "set" in ast.unparse(machine.node.func)
        return machine.store.new_list(dict.fromkeys(items) if is_set and operators.is_plain(tuple(items)) else items)

    return machine.each_way(value, convert)


@native("builtins.tuple", kind=tuple)
def _tuple(machine: Machine, value: Any = ()) -> Any:
    items = sequences.listed(machine, value)
    return _list(machine, value) if items is None else tuple(items)


@native("builtins.dict", "collections.OrderedDict", kind=dict)
def _dict(machine: Machine, /, *args: Any, **kwargs: Any) -> Cells:
    cells = machine.store.new_cells()
    for more in (*args, machine.store.new_cells(kwargs)):
        containers.update(machine, cells, more)
    return cells


@native("builtins.range")
def _range(machine: Machine, *args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        return machine.unknown()
    start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
    stream = sequences.counting(machine, start, stop, step)
    stream.data = sequences.batching(stop, step)
    return stream


@native("builtins.enumerate")
def _enumerate(machine: Machine, iterable: Any, start: Any = 0) -> Any:
    return _zipped(machine, [Stream(math.inf, lambda index: arithmetic(machine, "add", index, start)), iterable], -1)


@native("builtins.zip")
def _zip(machine: Machine, *iterables: Any, strict: Any = False) -> Any:
    return _zipped(machine, list(iterables), 0)


def _zipped(machine: Machine, iterables: list[Any], first_argument: int) -> Any:
    nodes = [argument(machine, max(0, first_argument + place)) for place in range(len(iterables))]
    sources = [sequences.iterated(machine, each, node) for each, node in zip(iterables, nodes, strict=True)]
    streams = [sequences.stream_of(machine, each, node) for each, node in zip(sources, nodes, strict=True)]
    finite = [stream.length for stream in streams if stream.length != math.inf]
    length = reduce(lambda a, b: arithmetic(machine, "min", a, b), finite) if finite else math.inf
    data = next((stream.data for stream in streams if stream.data), None)
    zipped = Stream(length, lambda index: tuple(stream.item(index) for stream in streams), data)
    zipped.progress = machine.store.new_cells({DRAWN: 0})
    has_list = any(not isinstance(each, Stream) for each in sources)
    items = sequences.listed(machine, zipped) if has_list else None
    return zipped if items is None else machine.store.new_list(items)


@native("builtins.reversed")
def _reversed(machine: Machine, value: Any) -> Any:
    if not isinstance(value, Stream) and (items := sequences.listed(machine, value)) is not None:
        return machine.store.new_list(items[::-1])
    stream = sequences.stream_of(machine, value, argument(machine))
    last = arithmetic(machine, "sub", stream.length, 1)
    return Stream(stream.length, lambda index: stream.item(arithmetic(machine, "sub", last, index)))


@native("builtins.sorted")
def _sorted(machine: Machine, value: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = sequences.listed(machine, value)
    try:
        if items is not None:
            keys = [each if key is None else machine.call(key, each) for each in items]
            keys = [each[0] if type(each) is tuple and each else each for each in keys] if key is None else keys
            if operators.is_plain((*keys, reverse)):
                order = sorted(range(len(items)), key=keys.__getitem__, reverse=bool(reverse))
                return machine.store.new_list(items[place] for place in order)
    except TypeError:
        pass
    return derived(value) if isinstance(value, Unknown) else machine.unknown()


@native("builtins.map")
def _map(machine: Machine, function: Any, iterable: Any) -> Any:
    items = sequences.listed(machine, iterable)
    if items is None:
        callbacks.handed_over(machine, [function], "map")
        return machine.unknown()
    return callbacks.out_of_order(machine, lambda: machine.store.new_list(machine.call(function, x) for x in items))


@native("builtins.filter")
def _filter(machine: Machine, function: Any, iterable: Any) -> Any:
    items = sequences.listed(machine, iterable) or []
    passes = [operators.truth(machine, each if function is None else machine.call(function, each)) for each in items]
    if sequences.listed(machine, iterable) is None or any(map(is_open, passes)):
        return machine.unknown()
    return machine.store.new_list(each for each, is_kept in zip(items, passes, strict=True) if is_kept)


@native("builtins.iter")
def _iter(machine: Machine, value: Any) -> Any:
    stream = sequences.stream_of(machine, value, argument(machine))
    if isinstance(value, Items | tuple):
        return value
    if machine.node is machine.peeked or (stream is value and stream.progress is not None):
        return stream
    if not isinstance(value, Instance | Unknown):
        return replace(stream, progress=machine.store.new_cells({DRAWN: 0}))
    # One object stands for each pass in turn, so that a loop that starts a pass again changes only a number.
    iterator = machine.iterators.setdefault(value, replace(stream, progress=Cells({DRAWN: 0})))
    machine.store.write(iterator.progress, DRAWN, 0)
    return iterator


@native("builtins.next")
def _next(machine: Machine, iterator: Any, default: Any = MISSING) -> Any:
    items = sequences.listed(machine, iterator) if isinstance(argument(machine), ast.GeneratorExp) else None
    if items or (items is not None and default is not MISSING):
        return items[0] if items else default
    if method := machine.method(iterator, "__next__"):
        return machine.call(method)
    item = machine.unknown(varies=machine.store.loop is not None)
    if not isinstance(iterator, Stream):
        return item
    machine.drawn += [iterator.data] if iterator.data else []
    if iterator.progress is None:
        return item
    drawn = machine.store.read(iterator.progress, DRAWN)
    is_over = arithmetic(machine, "ge", drawn, iterator.length)
    if default is MISSING and any(handler.catches("StopIteration") for handler in machine.handlers):
        machine.branch(is_over, lambda: loops.leave_program(machine, "StopIteration"), lambda: None)
        machine.has_left = False
    machine.store.write(iterator.progress, DRAWN, arithmetic(machine, "add", drawn, 1))
    item.is_object = True
    return item if default is MISSING else choice(is_over, default, item)


def _folded(machine: Machine, op: str, args: tuple[Any, ...], start: Any = MISSING) -> Any:
    values = sequences.listed(machine, args[0]) if len(args) == 1 else list(args)
    if values is None and isinstance(args[0], Stream) and args[0].candidates and start is not MISSING:
        values = [choice(is_kept, each, int(op == "mul")) for is_kept, each in args[0].candidates]
    if values is None or (not values and start is MISSING):
        return (
            derived(args[0])
            if args and isinstance(args[0], Unknown)
            else machine.unknown(varies=machine.store.loop is not None)
        )
    return reduce(lambda a, b: arithmetic(machine, op, a, b), values if start is MISSING else [start, *values])


native("builtins.min", "numpy.min", "numpy.minimum")(lambda machine, *args: _folded(machine, "min", args))
native("builtins.max", "numpy.max", "numpy.maximum")(lambda machine, *args: _folded(machine, "max", args))
native("builtins.sum", "numpy.sum")(lambda machine, values, start=0: _folded(machine, "add", (values,), start))
native("math.prod", "numpy.prod")(lambda machine, values: _folded(machine, "mul", (values,), 1))
native("builtins.abs", "math.fabs", "numpy.abs")(lambda machine, value: arithmetic(machine, "abs", value))
native("builtins.pow", "math.pow", "numpy.power")(lambda machine, base, power: arithmetic(machine, "pow", base, power))
native("builtins.round", "numpy.round")(lambda machine, *args: arithmetic(machine, "round", *args))
native("builtins.divmod")(
    lambda machine, a, b: (arithmetic(machine, "floordiv", a, b), arithmetic(machine, "mod", a, b))
)
native("builtins.print")(lambda machine, /, *args, **kwargs: None)
native("builtins.object", kind=object)(lambda machine: machine.store.new_cells())
native("builtins.exit", "builtins.quit", "sys.exit", "os._exit")(
    lambda machine, *args: loops.leave_program(machine, "SystemExit")
)


def _all_or_any(machine: Machine, values: Any, join: Any, start: bool) -> Any:
    items = sequences.listed(machine, values)
    if items is None:
        return machine.unknown(varies=machine.store.loop is not None)
    return reduce(join, (operators.truth(machine, each) for each in items), start)


native("builtins.all")(lambda machine, values: _all_or_any(machine, values, both, True))
native("builtins.any")(lambda machine, values: _all_or_any(machine, values, either, False))


@native("builtins.isinstance")
def _isinstance(machine: Machine, value: Any, kinds: Any) -> Any:
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: _isinstance(machine, each, kinds))
    if type(kinds) is tuple:
        return reduce(either, (_isinstance(machine, value, kind) for kind in kinds), False)
    if isinstance(value, Unknown):
        return derived(value)
    if isinstance(kinds, Class):
        return isinstance(value, Instance) and kinds in value.of.order
    if not isinstance(kinds, Native) or kinds.type is None:
        # A number or a model of a library is no instance of some other outside class.
        is_clear = not isinstance(value, Instance) or not value.of.unseen_base
        is_abstract = isinstance(kinds, Unknown) and kinds.package in ("collections", "typing", "numbers", "")
        return False if is_clear and not is_abstract else machine.unknown()
    if isinstance(value, Term):
        return machine.unknown() if kinds.type in (int, float, bool) else kinds.type is object
    value = value.items if isinstance(value, Instance) and value.items is not None else value
    return isinstance(value, kinds.type) or (isinstance(value, Stream) and kinds.type is Items)


@native("builtins.type")
def _type(machine: Machine, value: Any) -> Any:
    if isinstance(value, Instance):
        return value.of
    name = "list" if isinstance(value, Items) else "dict" if isinstance(value, Cells) else type(value).__name__
    return NATIVES.get(f"builtins.{name}", machine.unknown()) if not is_open(value) else machine.unknown()


@native("builtins.callable")
def _callable(machine: Machine, value: Any) -> Any:
    if is_open(value) and not is_number(value):
        return machine.unknown()
    return isinstance(value, Function | Class | Bound | Native) or machine.method(value, "__call__") is not None


@native("builtins.getattr")
def _getattr(machine: Machine, value: Any, name: Any, default: Any = MISSING) -> Any:
    def get(each: Any) -> Any:
        if not isinstance(each, str):
            calls.escape(machine, value, "is looked into by a name that is not known")
            return derived(each) if isinstance(each, Unknown) else machine.unknown()
        found = attributes.attribute_or(machine, value, each, default, machine.node)
        return machine.unknown() if found is MISSING else found

    return machine.each_way(name, get)


@native("builtins.hasattr")
def _hasattr(machine: Machine, value: Any, name: Any) -> Any:
    return attributes.has_attribute(machine, value, name) if isinstance(name, str) else machine.unknown()


native("builtins.setattr")(lambda machine, value, name, new: attributes.set_attribute(machine, value, name, new))
native("builtins.delattr")(
    lambda machine, value, name: (
        attributes.set_own_attribute(machine, value, name, MISSING) if isinstance(value, Instance) else None
    )
)
native("builtins.vars")(lambda machine, value: machine.attribute(value, "__dict__"))
native("builtins.globals")(lambda machine: machine.caller.module.names)
native("builtins.locals")(
    lambda machine: machine.store.new_cells(
        {key: value for key, value in machine.caller.names.items() if str(key).isidentifier()}
    )
)


def _marked(kind: str) -> None:
    def mark(machine: Machine, function: Any) -> Any:
        return replace(function, kind=kind) if isinstance(function, Function) else function

    native(f"builtins.{kind}")(mark)


for _kind in ("staticmethod", "classmethod", "property"):
    _marked(_kind)


@native("builtins.super")
def _super(machine: Machine, owner: Any = None, receiver: Any = None) -> Any:
    scope = machine.caller
    while scope and owner is None:
        owner, receiver = scope.function.owner if scope.function else None, scope.receiver
        scope = scope.parent
    return Super(owner, receiver) if isinstance(owner, Class) else machine.unknown()


@native("builtins.eval", "ast.literal_eval")
def _eval(machine: Machine, text: Any, *places: Any) -> Any:
    """The text is followed as any other code is."""
    scope = machine.caller
    if scope and places and all(isinstance(each, Cells) for each in places):
        for names in places:
            scope = Scope(names, scope.module, scope)
    if isinstance(text, Choice):
        return machine.each_way(text, lambda each: _eval(machine, each, *places))
    try:
        body = parsed(text.strip(), "").body if isinstance(text, str) else []
    except LrschedError:
        body = []
    if scope is None or len(body) != 1 or not isinstance(body[0], ast.Expr):
        if machine.node is machine.discarded:  # it is run for what it does
            calls.escape(machine, tuple(machine.watched_cells), "can be reached by text that eval runs")
        return derived(text) if isinstance(text, Unknown) else machine.unknown()
    machine.spend(len(text))
    for node in ast.walk(body[0]):
        node.lineno = machine.site.line  # type: ignore[attr-defined]
    return machine.evaluate(body[0].value, scope)


@native("builtins.exec")
def _exec(machine: Machine, text: Any, *places: Any) -> None:
    modules = [module.names for module in machine.modules.values()]
    if len(places) == 1 and isinstance(places[0], Cells) and not any(places[0] is names for names in modules):
        calls.unseen_call(machine, machine.unknown("exec"), [*places[0].values(), places[0]], {})
        return  # it can reach only what that dict holds
    if (
        not isinstance(text, str)
        or machine.caller is None
        or any(each is not machine.caller.module.names for each in places)
    ):
        raise LrschedError(f"{machine.site}: exec runs code that cannot be seen, and that may set anything.")
    machine.spend(len(text))
    scope = machine.caller
    if places:
        scope = Scope(scope.module.names, scope.module)
    elif scope.function:  # it cannot set a function's own variables
        scope = Scope(machine.store.new_cells(), scope.module, scope)
    machine.execute(parsed(text, f"{machine.site}: the text given to exec").body, scope)
