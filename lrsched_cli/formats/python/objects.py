"""The known values that are not plain numbers, text or tuples."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.formats.python.terms import Loop, Site, Unknown


class Condition(NamedTuple):
    """A term or an unknown, and whether it holds on the path being followed."""

    subject: Any
    holds: bool


Guard = tuple[Condition, ...]


class _Rest:
    """The key under which a container notes that it may hold more than is seen."""


REST = _Rest()
DRAWN = "drawn"  # in an iterator's `progress`


class Cells(dict[Any, Any]):
    """A dict, a scope or an object's attributes. It is changed only through a `Store`."""

    __slots__ = ("guard", "is_shuffled", "loop", "maybe")

    def __init__(self, items: Any = (), guard: Guard = (), loop: Loop | None = None) -> None:
        super().__init__(items)
        self.guard, self.loop = guard, loop  # where it was made
        self.is_shuffled = False  # its keys came in the order of a set
        self.maybe: tuple[Any, ...] = ()  # what may have been put under keys that are not known


def memory_of(unknown: Unknown) -> Cells:
    """What is noted of an unknown. Most have no need of it, so it is made on first use."""
    if unknown.memory is None:
        unknown.memory = Cells()
    memory: Cells = unknown.memory
    return memory


class Items(list[Any]):
    """A list. Once its length cannot be followed, its `state` has `REST`."""

    __slots__ = ("maybe", "state")

    def __init__(self, items: Any, state: Cells) -> None:
        super().__init__(items)
        self.state = state
        self.maybe: list[Any] = []  # what may have been appended since then


class Members(Items):
    """A set, as all that was put in it. `sets.distinct` drops the repeats."""

    __slots__ = ()


class Once(Items):
    """An iterator whose items are all seen. What is left of it after one use is not known."""

    item: Callable[[int], Any] | None = None  # by index, if it reads lists that may have changed since
    maker: "Function | None" = None  # if a generator function gave it


class View(Items):
    """A dict's keys, values or items, as they were when it was made."""

    renewed: Callable[[], "View"]


@dataclass(eq=False)
class Module:
    name: str
    label: str  # its file, as messages name it
    path: Path | None
    names: Cells = field(default_factory=Cells)
    text: str = ""
    is_model: bool = False  # it is lrsched's own model of a library
    is_loaded: bool = False
    borrowed: set[str] = field(default_factory=set)  # the names that it imports
    starred: list[Unknown] = field(default_factory=list)  # outside modules whose names it imported with *


class Imported(NamedTuple):
    """A name that is taken from a module only when it is first used."""

    module: Module
    name: str


@dataclass(eq=False)
class Scope:
    names: Cells
    module: Module
    parent: "Scope | None" = None
    is_class: bool = False
    outer: dict[str, Cells] = field(default_factory=dict)  # its `global` and `nonlocal` names, with their homes
    function: "Function | None" = None
    receiver: Any = None  # the first argument, for `super()`
    is_comprehension: bool = False


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    attributes: Cells
    owner: "Class | None" = None
    kind: str = "function"  # or staticmethod, classmethod or property
    cache: Cells | None = None  # its results by their arguments, if it keeps them
    cache_size: float = math.inf

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


@dataclass(eq=False)
class Class:
    name: str
    bases: tuple[Any, ...]
    attributes: Cells
    module: Module
    annotations: dict[str, ast.expr] = field(default_factory=dict)
    is_dataclass: bool = False
    is_kw_only: bool = False  # its own fields take no position
    order: list["Class"] = field(default_factory=list)  # itself and its known ancestors, as attributes are looked up

    @property
    def unseen_base(self) -> Unknown | None:
        return next((base for each in self.order for base in each.bases if isinstance(base, Unknown)), None)

    def is_a(self, name: str) -> bool:
        """Whether it is, or derives from, a library's class of that name."""
        return any(each.name == name and each.module.is_model for each in self.order)


@dataclass(eq=False)
class Instance:
    of: Class
    attributes: Cells
    site: Site
    items: Cells | None = None  # if its class derives from dict
    length: Any = None  # the `Fact` of its length, once that was asked for


class Bound(NamedTuple):
    """A function with its first arguments: a method, or a `partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = {}


class Super(NamedTuple):
    after: Class
    receiver: Any


@dataclass(eq=False)
class Native:
    """A function that the interpreter carries out itself. It gets the machine, then the call's arguments."""

    name: str
    run: Callable[..., Any]
    type: Any = None  # if it also is a built-in class: what `isinstance` tests for
    package: str = ""


@dataclass(eq=False)
class Data:
    """Examples that a loop draws in batches."""

    examples: Any  # how many there are
    batch_size: Any
    workers: Any  # over which they are shared
    site: Site | None = None


@dataclass(eq=False)
class Stream:
    """A sequence that is too long to list, or whose length is not known yet."""

    length: Any
    item: Callable[[Any], Any]  # by index
    data: Data | None = None
    is_array: bool = False  # arithmetic applies to each item
    is_range: bool = False
    progress: Any = None  # of an iterator: the `Cells` that count what `next` has drawn
    base: "Stream | None" = None  # the array of which it is a view
    candidates: Sequence[tuple[Any, Any]] = ()  # of a filtered list: whether each is kept, and its value


@dataclass(eq=False)
class Event:
    """Something that a model records, such as an update."""

    subject: Any
    values: tuple[Any, ...]
    happens: Any  # within its loop's iteration
    site: Site
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """A library's constructor as it was written down, never called."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"{self.name}(...)"
