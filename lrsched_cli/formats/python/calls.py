"""Calls of the project's functions and of natives, and the frames and handlers that they run under."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import callbacks, containers, generators, instances, sequences, unseen
from lrsched_cli.formats.python.objects import (
    REST,
    Bound,
    Cells,
    Class,
    Function,
    Guard,
    Instance,
    Native,
    Scope,
    Stream,
)
from lrsched_cli.formats.python.store import if_set, is_set
from lrsched_cli.formats.python.terms import MISSING, Choice, Loop, Site, Unknown, derived, enclosing

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

MAX_DEPTH = 40
RESULT, YIELDS = "<result>", "<yields>"
# The natives that draw from an iterator that they are given.
_TAKE_ITEMS = {
    *("list", "tuple", "set", "frozenset", "dict", "sorted", "sum", "prod", "min", "max", "any", "all"),
    *("zip", "enumerate", "map", "filter", "islice", "chain", "cycle", "extend", "update", "join"),
}
_TAKES_ARGS, _TAKES_KWARGS = 0x04, 0x08  # the flags of a code object for `*args` and `**kwargs`


@dataclass(eq=False)
class Frame:
    """A call in progress."""

    function: Function
    scope: Scope
    guard: Guard
    loop: Loop | None
    called_at: tuple[Site, ast.AST | None]  # in the user's code
    stream: Stream | None = None  # the last that a generator ran over
    yielded: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class Way:
    """The way out of a `try` that one kind of exception takes."""

    guard: Guard
    loop: Loop | None


@dataclass(eq=False)
class Handler:
    """A `try` in progress."""

    guard: Guard
    loop: Loop | None
    catches: Callable[[Any], bool] = lambda kind: True  # or may do so
    names: Callable[[Any], bool] = lambda kind: False  # it catches that, and not as one of all exceptions
    depth: int = -1  # of calls, if the user wrote it
    ways: dict[Any, Way] = field(default_factory=dict)  # of the exceptions that may have been raised

    def way_of(self, kind: Any) -> Way:
        return self.ways.setdefault(kind, Way(self.guard, self.loop))


class Raised(Exception):
    """The code surely raises or exits here, and this unwinds to its handler."""

    def __init__(self, kind: Any, site: Site) -> None:
        self.kind, self.name, self.site = kind, name_of(kind), site


def name_of(kind: str | Class | Unknown) -> str:
    return kind if isinstance(kind, str) else kind.name if isinstance(kind, Class) else kind.text


def end_handler(machine: Machine) -> None:
    for way in machine.handlers.pop().ways.values():
        machine.store.rejoin(way)


def define(machine: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope) -> Function:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    pairs = [*zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True)]
    pairs += [(arg, default) for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default]
    defaults = {arg.arg: machine.evaluate(default, scope) for arg, default in pairs}
    return Function(node, scope, defaults, machine.store.new_cells())


def call(
    machine: Machine, function: Any, args: Sequence[Any], kwargs: Mapping[Any, Any], scope: Scope | None = None
) -> Any:
    """`kwargs` has `REST` if there may be further arguments."""
    machine.spend()
    if isinstance(function, Bound):
        joined = _ordered_as(kwargs, Cells({**function.kwargs, **kwargs}))
        return call(machine, function.function, [*function.args, *args], joined, scope)
    if isinstance(function, Function):
        if function.cache is not None:
            return _through_cache(machine, function, function.cache, args, kwargs)
        if generators.is_generator(function) or _runs_later(machine, function):
            return callbacks.out_of_order(machine, lambda: _follow(machine, function, args, kwargs))
        return _follow(machine, function, args, kwargs)
    if isinstance(function, Class):
        return instances.construct(machine, function, args, kwargs)
    if isinstance(function, Native):
        return _native(machine, function, args, kwargs, scope)
    if isinstance(function, Choice):
        return machine.each_way(function, lambda each: call(machine, each, args, kwargs, scope))
    if method := machine.method(function, "__call__"):
        return call(machine, method, args, kwargs)
    if isinstance(function, Instance) and (base := function.of.unseen_base):
        # A network's forward pass is not followed, unless it can reach something that is watched.
        forward = machine.method(function, "forward")
        if forward and any(callbacks.may_change_the_run(machine, each) for each in ((args, dict(kwargs)), forward)):
            return call(machine, forward, args, kwargs)
        return Unknown(machine.node or "a call", machine.site, machine.store.loop is not None, package=base.package)
    return unseen.unseen_call(machine, function if isinstance(function, Unknown) else machine.unknown(), args, kwargs)


def _ordered_as(kwargs: Mapping[Any, Any], cells: Cells) -> Cells:
    cells.is_shuffled |= isinstance(kwargs, Cells) and kwargs.is_shuffled
    return cells


def _runs_later(machine: Machine, function: Function) -> bool:
    return isinstance(function.node, ast.AsyncFunctionDef) and machine.node is not machine.awaited


def _through_cache(
    machine: Machine, function: Function, cache: Cells, args: Sequence[Any], kwargs: Mapping[Any, Any]
) -> Any:
    def result() -> Any:
        return _follow(machine, function, args, kwargs)

    if not all(map(containers.is_key, (*args, *kwargs.values()))) or len(cache) > function.cache_size:
        # It is not known whether this call is made. That matters unless the function is a plain formula.
        if not callbacks.may_change_the_run(machine, Bound(function, tuple(args))):
            return result()
        callbacks.out_of_order(machine, result, "is used by a function whose results are cached")
        return machine.unknown(varies=True)
    key = (*args, *kwargs.items())
    is_kept = is_set(machine.store.read(cache, key))
    machine.branch(is_kept, lambda: None, lambda: machine.store.write(cache, key, result()))
    return if_set(machine.store.read(cache, key))


def _native(
    machine: Machine, function: Native, args: Sequence[Any], kwargs: Mapping[Any, Any], scope: Scope | None
) -> Any:
    keywords = {key: value for key, value in kwargs.items() if isinstance(key, str)}
    lacks_arguments = REST in kwargs and function.name not in ("print", "open")
    if lacks_arguments or not _accepts(function.run, len(args) + 1, keywords):
        return unseen.unseen_call(machine, machine.unknown(function.name), args, kwargs)
    machine.has_numpy_numbers |= function.package in ("numpy", "jax")
    outer, machine.caller = machine.caller, scope or machine.caller
    try:
        if function.name not in _TAKE_ITEMS:
            return function.run(machine, *args, **keywords)
        # An iterator that is given twice stays one object.
        rests = {
            id(each): sequences.remaining(machine, each) for each in args if isinstance(each, Stream) and not each.data
        }
        result = function.run(machine, *(rests.get(id(each), each) for each in args), **keywords)
        for each in args:
            sequences.use_up(machine, each)
        return _ordered_as(kwargs, result) if isinstance(result, Cells) else result
    finally:
        machine.caller = outer


def _accepts(run: Callable[..., Any], count: int, keywords: Mapping[str, Any]) -> bool:
    """Whether a native's own signature takes a call. `inspect` would tell too, but is slow to do so."""
    code, defaults = run.__code__, len(run.__defaults__ or ())
    has_args, has_kwargs = code.co_flags & _TAKES_ARGS, code.co_flags & _TAKES_KWARGS
    positional = code.co_varnames[: code.co_argcount]
    named = (
        code.co_varnames[max(count, code.co_posonlyargcount) : code.co_argcount]
        + code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    )
    is_complete = all(name in keywords for name in positional[count : len(positional) - defaults])
    is_repeated = any(name in keywords for name in positional[code.co_posonlyargcount : count])
    fits = (has_args or count <= len(positional)) and (has_kwargs or all(name in named for name in keywords))
    return bool(is_complete and fits and not is_repeated)


def _follow(machine: Machine, function: Function, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    store = machine.store
    earlier = [frame for frame in machine.frames if frame.function is function]
    if len(machine.frames) >= MAX_DEPTH or (len(earlier) > 1 and _may_go_on(machine, earlier[0])):
        return unseen.unseen_call(machine, machine.unknown(function.name), args, kwargs)
    names = store.new_cells(_bind(machine, function, args, kwargs))
    scope = Scope(names, function.scope.module, function.scope, function=function, receiver=args[0] if args else None)
    frame = Frame(function, scope, store.guard, store.loop, (machine.site, machine.node))
    names[YIELDS], drawn = 0, len(machine.drawn)
    machine.frames.append(frame)
    try:
        if isinstance(function.node, ast.Lambda):
            return machine.evaluate(function.node.body, scope)
        if machine.execute(function.node.body, scope):
            store.write(names, RESULT, None)
    finally:
        machine.frames.pop()
        store.rejoin(frame)
        machine.site, machine.node = frame.called_at
    if generators.is_generator(function):
        return generators.generated(machine, frame, machine.drawn[drawn:])
    result = if_set(store.read(names, RESULT))
    return machine.unknown() if result is MISSING else result


def _may_go_on(machine: Machine, first: Frame) -> bool:
    """Whether a recursion has gone through a branch or a loop that cannot be decided, so that it would never end."""
    loops = set(enclosing(machine.store.loop)) - set(enclosing(first.loop))
    return bool(machine.store.since(first.guard)) or any(not isinstance(loop.count, int) for loop in loops)


def _bind(machine: Machine, function: Function, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> dict[str, Any]:
    spec, keywords = function.node.args, dict(kwargs)
    positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
    names, rest = dict(zip(positional, args, strict=False)), keywords.get(REST)
    for name in [*positional[len(args) :], *(arg.arg for arg in spec.kwonlyargs)]:
        if name in keywords:
            names[name] = keywords.pop(name)
        elif rest is not None:
            names[name] = derived(rest)
        else:
            names[name] = function.defaults[name] if name in function.defaults else machine.unknown(name)
    if spec.vararg:
        names[spec.vararg.arg] = tuple(args[len(positional) :])
    if spec.kwarg:
        names[spec.kwarg.arg] = _ordered_as(kwargs, machine.store.new_cells(keywords))
    return names


def attempt(machine: Machine, action: Callable[[], Any], otherwise: Any) -> Any:
    """The result of an action, or `otherwise` if it surely raises."""
    store = machine.store
    machine.handlers.append(Handler(store.guard, store.loop))
    try:
        return action()
    except Raised:
        return otherwise
    finally:
        end_handler(machine)
