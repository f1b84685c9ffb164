"""Calls: the project's functions are followed, and what is handed to any other code is noted."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lrsched_cli.formats.python import callbacks, containers, operators, sequences
from lrsched_cli.formats.python.objects import (
    REST,
    Bound,
    Call,
    Cells,
    Class,
    Data,
    Function,
    Guard,
    Instance,
    Items,
    Native,
    Scope,
    Stream,
)
from lrsched_cli.formats.python.store import all_of, if_set, is_set
from lrsched_cli.formats.python.terms import (
    MISSING,
    RANDOM,
    Choice,
    Fact,
    Loop,
    Site,
    Unknown,
    derived,
    enclosing,
    has_unknown,
    inputs,
    is_number,
    reachable,
    sides,
    text_of,
)

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

MAX_DEPTH = 40
CHECKPOINT, FILE_TEST = "checkpoint", "file test"  # tags of unknowns
HOLDS = ("holds",)  # in the memory of a variable that a loop sets: the objects that it may be
RECEIVER, METHOD_NAME = ("receiver",), ("method name",)  # in the memory of an unknown method
REPLACED = "is replaced within a loop"
RESULT, YIELDS = "<result>", "<yields>"
_RANDOM_MODULES = ("random.", "numpy.random.")
_ESCAPE_DEPTH = 3  # containers and objects within which something still counts as handed over
_KEEPS_RECEIVER = {"to", "cuda", "cpu", "train", "eval", "float", "half", "double", "bfloat16", "requires_grad_"}
_KEEPS_RECEIVER |= {"tolist", "numpy", "long", "astype"}  # as far as its length goes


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


class Escape(NamedTuple):
    """A watched object has reached code that cannot be followed."""

    subject: Instance
    site: Site
    how: str
    reached: Any
    steps_before: int  # of those outside any loop


@dataclass(eq=False)
class Handler:
    """A `try` in progress."""

    guard: Guard
    loop: Loop | None
    catches: Callable[[str], bool] = lambda name: True
    names: Callable[[str], bool] = lambda name: False  # it catches that, and not as one of all exceptions
    depth: int = -1  # of calls, if the user wrote it
    raised: str = ""  # the last exception that may have been


class Raised(Exception):
    """The code surely raises or exits here, and this unwinds to its handler."""

    def __init__(self, name: str, site: Site) -> None:
        self.name, self.site = name, site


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
        return call(machine, function.function, [*function.args, *args], {**function.kwargs, **kwargs}, scope)
    if isinstance(function, Function) and function.cache is not None:
        return _through_cache(machine, function, function.cache, args, kwargs)
    if isinstance(function, Function) and (_is_generator(machine, function) or _runs_later(machine, function)):
        return callbacks.out_of_order(machine, lambda: _follow(machine, function, args, kwargs))
    if isinstance(function, Function):
        return _follow(machine, function, args, kwargs)
    if isinstance(function, Class):
        return _construct(machine, function, args, kwargs)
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
    return unseen_call(machine, function if isinstance(function, Unknown) else machine.unknown(), args, kwargs)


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
    if REST in kwargs and function.name not in ("print", "open"):
        return unseen_call(machine, machine.unknown(function.name), args, kwargs)
    outer, machine.caller = machine.caller, scope or machine.caller
    try:
        code = function.run.__code__
        if not _accepts(code, len(args) + 1, keywords, len(function.run.__defaults__ or ())):
            return unseen_call(machine, machine.unknown(function.name), args, kwargs)
        return function.run(machine, *args, **keywords)
    finally:
        machine.caller = outer


def _accepts(code: Any, count: int, keywords: Mapping[str, Any], defaults: int) -> bool:
    """Whether a native's own signature takes a call. `inspect` would tell too, but is slow to do so."""
    has_args, has_kwargs = code.co_flags & 0x04, code.co_flags & 0x08
    positional = code.co_varnames[: code.co_argcount]
    named = (
        code.co_varnames[max(count, code.co_posonlyargcount) : code.co_argcount]
        + code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    )
    is_complete = all(name in keywords for name in positional[count : len(positional) - defaults])
    is_repeated = any(name in keywords for name in positional[code.co_posonlyargcount : count])
    fits = (has_args or count <= len(positional)) and (has_kwargs or all(name in named for name in keywords))
    return bool(is_complete and fits and not is_repeated)


def unseen_call(machine: Machine, function: Unknown, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    if machine.written_calls is not None and isinstance(machine.node, ast.Call):
        keywords = {key if isinstance(key, str) else "**": value for key, value in kwargs.items()}
        machine.written_calls.append(Call(function.path or ast.unparse(machine.node.func), list(args), keywords))
        return machine.written_calls[-1]
    memory = function.memory or {}
    use_of(machine, function)
    receiver, name = memory.get(RECEIVER), memory.get(METHOD_NAME) or function.path.rpartition(".")[2]
    # A native called `?.name` may recognise a method of any unseen object, and `package.?.name` one of that package.
    for key in (f"?.{name}", f"{function.package}.?.{name}"):
        known = machine.libraries.natives.get(key)
        if known and (found := known.run(machine, receiver, args, kwargs)) is not MISSING:
            return found
    if isinstance(receiver, Instance | Unknown) and name in _KEEPS_RECEIVER:
        return receiver
    if isinstance(receiver, Unknown) and name == "size" and list(args) == [0]:
        return sequences.first_dimension(machine, receiver, None)
    if isinstance(receiver, Unknown) and name == "get" and receiver.tag == CHECKPOINT and args:
        return containers.item(machine, receiver, args[0], machine.node)
    given = (*args, *kwargs.values())
    callbacks.handed_over(machine, given, name or "code", function.package)
    if not machine.libraries.is_harmless(function, name):
        escape(
            machine,
            (given, receiver),
            f"is passed to {text_of(function.path or function.source)}, which cannot be seen",
        )
        if isinstance(receiver, Instance):
            callbacks.handed_over(machine, _hooks_of(receiver.of), name)
        if machine.node is machine.discarded:
            # A call whose result is not kept is there to change something.
            for each in given:
                _forget(machine, each)
    result = Unknown(machine.node or function.source, machine.site, package=function.package, tag=function.tag)
    result.varies = machine.store.loop is not None
    if function.path.startswith(_RANDOM_MODULES):
        result.tag = RANDOM
    result.is_object = name[:1].isupper() and not function.varies
    return result


def _hooks_of(owner: Class) -> list[Any]:
    """The methods that an unseen base may call."""
    return [value for each in owner.order for name, value in each.attributes.items() if not str(name).startswith("__")]


def use_of(machine: Machine, unknown: Unknown) -> None:
    if unknown.memory and HOLDS in unknown.memory:
        escape(machine, unknown.memory[HOLDS], REPLACED)


def _forget(machine: Machine, value: Any) -> None:
    if isinstance(value, Cells | Items):
        containers.spoil(machine, value)
    elif isinstance(value, Class) and not (value.unseen_base or value.module.is_model):
        containers.spoil(machine, value.attributes)
    elif forget := machine.method(value, "__forget__"):  # a model that keeps its content elsewhere
        machine.call(forget)
    elif isinstance(value, Instance) and not value.of.unseen_base:
        containers.spoil(machine, value.attributes)
        _forget(machine, value.items)


def watched_in(machine: Machine, value: Any, depth: int = _ESCAPE_DEPTH) -> Iterator[Instance]:
    """The watched objects that a value is, or holds."""
    if not machine.watched:
        return
    if isinstance(value, Instance | Cells) and (owner := machine.watched.get(id(value))):
        yield owner
        return
    inner: Any = ()
    if isinstance(value, Bound):
        inner = value.args
    elif isinstance(value, Choice):
        inner = sides(value)
    elif type(value) in (tuple, list, dict):
        inner = value.values() if isinstance(value, dict) else value
    elif depth and isinstance(value, Instance | Cells | Items):
        cells = value.attributes if isinstance(value, Instance) else value
        inner, depth = cells.values() if isinstance(cells, Cells) else cells[:100], depth - 1
    machine.spend(len(inner) // 4)
    for each in inner:
        if not isinstance(each, int | float | str | Unknown):
            yield from watched_in(machine, each, depth)


def escape(machine: Machine, value: Any, how: str, *, into: Unknown | None = None) -> None:
    if into is not None and machine.libraries.is_harmless(into, ""):
        return
    for subject in dict.fromkeys(watched_in(machine, value)):
        machine.escapes.append(Escape(subject, machine.site, how, all_of(machine.store.guard), len(machine.steps)))


def _follow(machine: Machine, function: Function, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    store = machine.store
    earlier = [frame for frame in machine.frames if frame.function is function]
    if len(machine.frames) >= MAX_DEPTH or (len(earlier) > 1 and _may_go_on(machine, earlier[0])):
        return unseen_call(machine, machine.unknown(function.name), args, kwargs)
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
    if _is_generator(machine, function):
        return _generated(machine, frame, machine.drawn[drawn:])
    result = if_set(store.read(names, RESULT))
    return machine.unknown() if result is MISSING else result


def _may_go_on(machine: Machine, first: Frame) -> bool:
    """Whether a recursion has gone through a branch or a loop that cannot be decided, so that it would never end."""
    loops = set(enclosing(machine.store.loop)) - set(enclosing(first.loop))
    return bool(machine.store.since(first.guard)) or any(not isinstance(loop.count, int) for loop in loops)


def _is_generator(machine: Machine, function: Function) -> bool:
    node = function.node
    if not hasattr(node, "is_generator"):
        has_word = "yield" in function.scope.module.text
        node.is_generator = has_word and any(isinstance(each, ast.Yield | ast.YieldFrom) for each in _own_nodes(node))  # type: ignore[union-attr]
    return bool(node.is_generator)  # type: ignore[union-attr]


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield child
            yield from _own_nodes(child)


def _never_ends(node: ast.AST) -> bool:
    loops = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.While)]
    is_endless = any(isinstance(loop.test, ast.Constant) and loop.test.value for loop in loops)
    return is_endless and not any(isinstance(each, ast.Return | ast.Break) for each in _own_nodes(node))


def count_yield(machine: Machine, value: Any, *, is_each: bool) -> None:
    if not machine.frames:
        return
    frame, store = machine.frames[-1], machine.store
    stream = sequences.stream_of(machine, value, None) if is_each else None
    count = operators.arithmetic(machine, "add", store.read(frame.scope.names, YIELDS), stream.length if stream else 1)
    store.write(frame.scope.names, YIELDS, count)
    frame.stream = stream or (store.loop.stream if store.loop is not frame.loop and store.loop else None)
    frame.yielded.append(MISSING if is_each else value)


def _generated(machine: Machine, frame: Frame, drawn: Sequence[Data]) -> Any:
    """A generator is run at once, to count its items. `drawn` is what it has called `next` on."""
    count = machine.store.read(frame.scope.names, YIELDS)
    if isinstance(count, int) and count == len(frame.yielded) and MISSING not in frame.yielded:
        return machine.store.new_list(frame.yielded)
    label = f"an item of {frame.function.name}()"
    if _never_ends(frame.function.node):
        return Stream(math.inf, lambda _: machine.unknown(label, varies=True))
    if not is_number(count) or any(isinstance(each, Unknown) and each.varies for each in _open_parts(count)):
        count = machine.unknown()
    length = machine.fact(count, f"len({text_of(machine.node or label)})")
    data = (frame.stream.data if frame.stream else None) or next(iter(drawn), None)
    return Stream(length, lambda _: machine.unknown(label, varies=True), data)


def _open_parts(count: Any) -> Iterator[Any]:
    """What a count is worked out from, down to the lengths that the user may supply."""
    return reachable([count], lambda each: () if isinstance(each, Fact) else inputs(each))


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
        names[spec.kwarg.arg] = machine.store.new_cells(keywords)
    return names


def _construct(machine: Machine, owner: Class, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    store = machine.store
    if any("__new__" in each.attributes for each in owner.order):
        maker = next(each.attributes["__new__"] for each in owner.order if "__new__" in each.attributes)
        if maker.scope.module.is_model:
            return call(machine, maker, [owner, *args], kwargs)
    base = owner.unseen_base
    if base and _is_layer(machine, owner, base) and not next(watched_in(machine, (args, dict(kwargs))), None):
        return Unknown(machine.node or owner.name, machine.site, package=base.package, is_object=True)
    is_dict = any(isinstance(each, Native) and each.type is dict for kind in owner.order for each in kind.bases)
    instance = Instance(owner, store.new_cells(), machine.site, store.new_cells() if is_dict else None)
    return initialise(machine, instance, args, kwargs)


def initialise(machine: Machine, instance: Instance, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Instance:
    """What a constructor does once it has an object."""
    store, owner, base = machine.store, instance.of, instance.of.unseen_base
    maker = next((each for each in owner.order if each.is_dataclass or "__init__" in each.attributes), None)
    if maker and "__init__" not in maker.attributes:
        _initialise_fields(machine, instance, args, kwargs)
    elif maker:
        call(machine, machine.method(instance, "__init__"), args, kwargs)
    elif instance.items is not None:
        for more in (*args, store.new_cells(kwargs)):
            containers.update(machine, instance.items, more)
    elif base:
        unseen_call(machine, base, args, kwargs)
    return instance


def _is_layer(machine: Machine, owner: Class, base: Unknown) -> bool:
    """Whether it is one of a network's many parts, built by another. Those take long to follow and set no rate."""
    builders = (frame.scope.receiver for frame in machine.frames if frame.function.name == "__init__")
    is_nested = any(isinstance(each, Instance) and machine.method(each, "forward") for each in builders)
    has_forward = any("forward" in each.attributes for each in owner.order)
    return is_nested and has_forward and not any("optim" in name for each in owner.order for name in each.attributes)


def field_names(owner: Class) -> list[str]:
    return list({name: None for each in reversed(owner.order) if each.is_dataclass for name in each.annotations})


def field_default(machine: Machine, owner: Class, name: str) -> Any:
    """`MISSING` if the field has none."""
    # A subclass changes a default only by declaring the field again, as a dataclass.
    declaring = next((each for each in owner.order if each.is_dataclass and name in each.annotations), owner)
    default = next((each.attributes[name] for each in declaring.order if name in each.attributes), MISSING)
    if isinstance(default, Instance) and default.of.is_a("Field"):
        factory = default.attributes["default_factory"]
        return default.attributes.get("default", MISSING) if factory is None else machine.call(factory)
    return default


def _initialise_fields(machine: Machine, instance: Instance, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> None:
    names = field_names(instance.of)
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    for name in names:
        value = given[name] if name in given else given.get(REST) or field_default(machine, instance.of, name)
        machine.store.write(instance.attributes, name, machine.unknown(name) if value is MISSING else value)
    if instance.of.unseen_base:  # it may have fields of its own
        instance.attributes.update({key: value for key, value in kwargs.items() if key not in names})
    if finish := machine.method(instance, "__post_init__"):
        machine.call(finish)


DATACLASS_INIT = Native(
    "__init__", lambda machine, instance, /, *args, **kwargs: _initialise_fields(machine, instance, args, kwargs)
)


def attempt(machine: Machine, action: Callable[[], Any], otherwise: Any) -> Any:
    """The result of an action, or `otherwise` if it surely raises."""
    store = machine.store
    machine.handlers.append(Handler(store.guard, store.loop))
    try:
        return action()
    except Raised:
        return otherwise
    finally:
        store.rejoin(machine.handlers.pop())


def assume_fresh_run(machine: Machine) -> None:
    """The code being followed restores a run's progress, which a fresh run does not."""
    store = machine.store
    for subject, holds in reversed(store.guard):
        if store.loop is None and subject not in store.assumed and has_unknown(subject):
            store.assumed[subject] = not holds
            machine.assumptions.append(f"a fresh run, with no checkpoint to restore at {machine.site}")
            return
    if machine.handlers and not store.since(machine.handlers[-1].guard) and machine.handlers[-1].loop is store.loop:
        raise Raised("FileNotFoundError", machine.site)


def note_restoring(machine: Machine) -> None:
    """The code being followed reads a checkpoint: to resume, if the run's length turns out to hang on that."""
    if machine.store.loop is None:
        handler = machine.handlers[-1] if machine.handlers else None
        if handler and handler.loop is None and handler.catches("FileNotFoundError") and not handler.catches("Any"):
            handler.raised = "FileNotFoundError"
            machine.store.leave(handler, machine.unknown("whether the file is missing"))
        unsure = [each for each in machine.store.guard if has_unknown(each.subject)]
        machine.restoring.update({subject: (holds, machine.site) for subject, holds in unsure[-1:]})
