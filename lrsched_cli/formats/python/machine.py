"""The interpreter's state, and the ways into its parts."""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import attributes, calls, expressions, leaving, loops, statements, unseen
from lrsched_cli.formats.python.objects import Call, Cells, Data, Event, Instance, Module, Scope, Stream
from lrsched_cli.formats.python.store import Store
from lrsched_cli.formats.python.terms import LOST, Choice, Fact, Site, Term, Unknown, choice, derived

MAX_STEPS = 400_000  # statements and calls; a large project takes a tenth of this
_CHEAP_GUARD = 16  # conditions
_STACK = 3_000  # Python frames


class Libraries(NamedTuple):
    """What is known of code outside the project."""

    # By top-level package: the files that model it, as one module.
    models: Mapping[str, tuple[Path, ...]]
    # By dotted name: functions that the interpreter carries out itself, and constants.
    natives: Mapping[str, Any]
    # Whether an unseen function or method, of that name, leaves its arguments as they are.
    is_harmless: Callable[[Unknown, str], bool]
    # Whether a module's text may bear on a rate, so that it is followed as it is imported and not on first use.
    is_relevant: Callable[[str], bool]
    # Packages whose model stands for a copy in the project too. Its reader checks that copy.
    never_followed: tuple[str, ...] = ()


@dataclass
class Outside:
    """What a run gets from outside its code."""

    arguments: Sequence[Any] = ()  # the words after the script's name
    environment: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)  # that the user sets, by name or by expression
    workers: int | None = None
    releases: Mapping[str, str] = field(default_factory=dict)  # of libraries, where the user names one
    used: set[str] = field(default_factory=set)  # those of the values that the code has asked for

    def name_for(self, expression: str) -> str | None:
        """The name under which the user sets an expression, with either kind of quotes."""
        name = next((each for each in (expression, expression.replace("'", '"')) if each in self.values), None)
        self.used.update(filter(None, [name]))
        return name


class Machine:
    def __init__(self, folder: Path | None, libraries: Libraries, outside: Outside) -> None:
        self.folder = folder  # of the project: no file outside it is opened. None allows no file at all
        self.libraries, self.outside = libraries, outside
        self.store = Store()
        self.steps: list[Any] = []  # the events and loops outside any loop, in order
        self.site = Site("", 0)
        self.node: ast.AST | None = None  # the call being made in the user's code
        self.frames: list[calls.Frame] = []
        self.modules: dict[str, Module] = {}
        self.looked_for: set[tuple[str, Path | None]] = set()  # modules, each with its folder if it is named from one
        self.registering: list[tuple[Path, str]] = []  # files that add to a registry and wait for one, with their names
        self.has_registry = False  # a file that the script imports defines one
        self.externals: dict[str, Any] = {}
        self.search_path: list[Path] = []  # where imports are looked for
        self.working_folders: list[Path] = []  # where the run may be started, and so where its files are looked for
        self.written: Mapping[Path, str] = {}  # files that are not on the disk, but that a notebook writes
        self.paths: list[Path] = []  # every file that was read
        self.watched: dict[int, Instance] = {}  # objects whose every change must be seen, by their id and their parts'
        self.watched_cells: dict[Instance, list[Cells]] = {}
        self.names: dict[Instance, str] = {}  # what the user's code first calls each of them
        self.handlers: list[calls.Handler] = []
        self.handling: list[Any] = []  # the kinds of exception whose clauses are being followed
        self.iterations: list[leaving.Iteration] = []
        self.caller: Scope | None = None  # of the native being carried out
        self.discarded: ast.AST | None = None  # the last expression that stood as a statement
        self.awaited: ast.AST | None = None  # the last expression whose coroutine is run at once
        self.peeked: ast.AST | None = None  # the last argument of `next`, as in next(iter(loader))
        self.iterators: dict[Any, Stream] = {}  # by what they run over
        self.restoring: dict[Any, tuple[bool, Site]] = {}  # conditions under which a checkpoint is read, and where
        self.shuffles: dict[Any, tuple[list[Any], list[Any]]] = {}  # by item: all its fellows, and their values
        self.truths: dict[Any, Any] = {}  # the condition that each open value is, when it is tested
        self.has_numpy_numbers = False  # a function of numpy has been carried out
        self.has_continued = False  # an unrolled iteration may have been left for the next
        self.has_left = False  # the statement being followed has ended the program
        self.escapes: list[unseen.Escape] = []
        self.keys_set_unseen: set[str] = set()  # in dicts that cannot be told apart, so in any that was lost sight of
        self.facts: list[Fact] = []
        self.last_data: Data | None = None  # over which a pass was started last
        self.drawn: list[Data] = []  # that `next` was called on
        self.assumptions: list[str] = []  # in words
        self.empty_options: list[str] = []  # the script's options that were left without a value
        self.unparsed: list[str] = []  # why each module that is not valid Python could not be followed
        self.loop_memory: dict[ast.AST, list[loops.Variable]] = {}
        self.workers = self.fact(outside.workers or Unknown("the number of processes", self.site), "", "workers")
        self.last_written: dict[Instance, Site] = {}  # where a part of a watched object was last set
        self.ended: calls.Raised | None = None  # what ended the program early
        # If a list, each call of outside code is noted there, and gives a `Call`.
        self.written_calls: list[Call] | None = None
        self._work = 0

    @contextmanager
    def bounded(self) -> Iterator[None]:
        """Give the interpreter the stack that its own limits need, and make an error of going past it."""
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _STACK))
        try:
            yield
        except RecursionError:
            raise LrschedError(f"{self.site}: the code or its values are nested too deeply to follow.") from None
        finally:
            sys.setrecursionlimit(limit)

    def run(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        """Follow a program, or one cell of a notebook."""
        with self.bounded():
            try:
                self.execute(body, scope)
            except calls.Raised as raised:
                self.ended = raised

    @property
    def current_steps(self) -> list[Any]:
        """Where an event or a loop is recorded now."""
        return self.store.loop.steps if self.store.loop else self.steps

    def spend(self, steps: int = 1) -> None:
        # Each step takes longer under many open conditions.
        self._work += steps * (1 + len(self.store.guard) ** 2 // _CHEAP_GUARD**2)
        if self._work > MAX_STEPS:
            raise LrschedError(f"{self.site}: following the code takes more than the limit of {MAX_STEPS:,} steps.")

    def evaluate(self, node: ast.expr, scope: Scope) -> Any:
        return expressions.evaluate(self, node, scope)

    def execute(self, body: Sequence[ast.stmt], scope: Scope) -> bool:
        """Whether the code after these statements can be reached."""
        return statements.execute(self, body, scope)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        statements.assign(self, target, value, scope)

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return calls.call(self, function, args, kwargs)

    def attribute(self, value: Any, name: str) -> Any:
        return attributes.attribute(self, value, name)

    def method(self, value: Any, name: str) -> Any:
        """A method that an object's class defines, bound to it; None if there is none."""
        return attributes.special_method(self, value, name)

    def unknown(self, source: ast.AST | str | None = None, *, varies: bool = False) -> Unknown:
        """By default it is named for the call being made."""
        return Unknown(source or self.node or "a value", self.site, varies)

    def lost(self, what: str) -> Unknown:
        """Something that the code fixes, so that no branch on it is assumed away as one on a loss is."""
        return Unknown(what, self.site, varies=True, tag=LOST)

    def unknown_result(self) -> Unknown:
        """Of a call that cannot be followed, which within a loop may give another each time."""
        return self.unknown(varies=self.store.loop is not None)

    def unknown_from(self, value: Any) -> Unknown:
        """What is made of a value that cannot be used. If that is an unknown, it stays the one to ask for."""
        return derived(value) if isinstance(value, Unknown) else self.unknown()

    def fact(self, otherwise: Any, name: str, option: str = "") -> Fact:
        self.facts.append(Fact(otherwise, name, self.site, option))
        return self.facts[-1]

    def watch(self, subject: Instance, *parts: Cells) -> None:
        self.watched.update({id(each): subject for each in (subject, *parts)})
        self.watched_cells.setdefault(subject, [subject.attributes]).extend(parts)

    def watched_state(self) -> dict[Instance, list[int]]:
        """What the watched objects hold, to see whether some code changes it."""
        self.spend(len(self.watched) // 2)
        return {
            subject: [id(value) for cells in parts for value in cells.values()]
            for subject, parts in self.watched_cells.items()
        }

    def name_watched(self, value: Any, target: ast.expr, scope: Scope) -> None:
        if isinstance(value, Instance) and value in self.watched_cells and not scope.module.is_model:
            self.names[value] = self.names.get(value) or ast.unparse(target).removeprefix("self.")

    def record(self, subject: Any, *values: Any) -> None:
        if not isinstance(subject, Instance):
            raise LrschedError(f"{self.site}: cannot tell which optimizer is stepped here.")
        store = self.store
        event = Event(subject, values, store.reached_in_iteration, self.site, store.loop)
        self.current_steps.append(event)

    def each_way(self, value: Any, action: Callable[[Any], Any]) -> Any:
        """Act on a value, or on each side of a choice under its condition."""
        value = self.store.narrowed(value)
        if not isinstance(value, Choice):
            return action(value)
        self.spend()
        condition, yes, no = value.args
        return self.branch(condition, lambda: self.each_way(yes, action), lambda: self.each_way(no, action))

    def branch(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        condition = self.store.settled(condition)
        if not isinstance(condition, Term | Unknown):
            return if_true() if condition else if_false()
        with self.store.given(condition):
            yes = if_true()
        with self.store.given(condition, False):
            no = if_false()
        if isinstance(yes, Unknown) and isinstance(no, Unknown) and yes is not no:
            merged = derived(yes, no)
            merged.is_object = yes.is_object and no.is_object
            return merged
        return self.store.narrowed(choice(condition, yes, no))
