"""Values that are not simply known: unknowns, arithmetic that waits for a loop's counters, and choices."""

import ast
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_MAX_ROOTS = 6
LARGEST = 1e300  # a larger whole number is unknown
_LONGEST_TEXT = 70
_SAME_DEPTH = 12
_LARGEST_EXACT_POWER = 1024  # a higher one could fill the memory, so it is worked out in floats
_FEWEST_DIGITS, MOST_DIGITS = -30, 300  # to round to; beyond them it takes long
RANDOM = "random"  # the tag of a random number
LOST = "lost"  # the tag of an unknown that the code itself fixes, in a way that cannot be followed


class Site(NamedTuple):
    """A place in the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Missing:
    """What a name or a key holds where it has not been set."""


MISSING = Missing()


@dataclass(eq=False)
class Unknown:
    """A value that only running the code would give. It matters only if a rate depends on it."""

    source: ast.AST | str
    site: Site
    varies: bool = False  # it may differ from one iteration to the next, as a loss does
    path: str = ""  # its dotted name, if it was imported from outside the project
    package: str = ""  # the outside package that made it
    is_object: bool = False  # it is a module or came from a constructor, so it is not None
    option: str = ""  # the option that supplies it, where one does
    tag: str = ""  # what a model knows of it, such as that it was read from a checkpoint
    causes: tuple["Unknown", ...] = ()  # the unknowns that it was computed from; none if it is one itself
    first_read: ast.AST | None = None  # the name, attribute or item as which the user's code first reads it
    memory: Any = None  # the `Cells` of its attributes, once it has any

    @property
    def text(self) -> str:
        return text_of(self.source)

    @property
    def roots(self) -> tuple["Unknown", ...]:
        return self.causes or (self,)


def text_of(source: ast.AST | str) -> str:
    text = source if isinstance(source, str) else ast.unparse(source)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def derived(*unknowns: Unknown) -> Unknown:
    """The result of a computation on unknowns."""
    first = unknowns[0]
    roots = tuple(dict.fromkeys(root for each in unknowns for root in each.roots))[:_MAX_ROOTS]
    varies = any(each.varies for each in unknowns)
    return Unknown(first.source, first.site, varies, package=first.package, tag=first.tag, causes=roots)


@dataclass(eq=False)
class Loop:
    """A loop whose body was entered once."""

    site: Site
    parent: "Loop | None"
    entered: Any  # whether it is reached, within its parent's iteration
    count: Any  # its iterations, unless it stops sooner
    stream: Any = None  # what it runs over
    stops: list[Any] = field(default_factory=list)  # conditions under which an iteration is its last
    steps: list[Any] = field(default_factory=list)  # the `Event`s and loops in its body, in order
    carried: list["Carried"] = field(default_factory=list)
    cells: dict[Any, "Carried"] = field(default_factory=dict)  # the same, by the cell that each stands for
    presence: dict["Carried", "Carried"] = field(default_factory=dict)  # whether each is set, if it may not be
    is_discarded: bool = False  # a later look at its body has replaced it
    breaks: list[Any] = field(default_factory=list)  # those of the stops that skip its `else`
    index: Any = None  # the term that counts its iterations from 0
    leaves: dict[Any, Any] = field(default_factory=dict)  # the calls and handlers that a stop leaves too, and when

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 1


def enclosing(loop: Loop | None) -> Iterator[Loop]:
    """A loop and those around it, from the inside out."""
    while loop:
        yield loop
        loop = loop.parent


class Term:
    """A number that depends on a loop's counters, or on a fact that is supplied later."""

    __slots__ = ("args", "loop", "op")

    def __init__(self, op: str, args: tuple[Any, ...], loop: Loop | None = None) -> None:
        self.op, self.args = op, args
        self.loop = loop or innermost(args)  # the innermost loop with whose iterations it changes


class Carried(Term):
    """A variable as an iteration finds it: its `initial` value, and later what the iteration before left."""

    __slots__ = ("initial", "next")

    def __init__(self, loop: Loop, initial: Any) -> None:
        super().__init__("carried", (), loop)
        self.initial = self.next = initial


class After(Term):
    """A carried variable as its loop leaves it."""

    __slots__ = ()

    def __init__(self, carried: Carried) -> None:
        assert carried.loop is not None
        self.op, self.args, self.loop = "after", (carried,), carried.loop.parent


class Fact(Term):
    """A number that the user may supply, such as a dataset's length. Its one argument is what it is otherwise."""

    __slots__ = ("names", "option", "site")

    def __init__(self, otherwise: Any, name: str, site: Site, option: str = "") -> None:
        super().__init__("fact", (otherwise,))
        self.names, self.site, self.option = [name], site, option


class Choice(Term):
    """One of two values of any kind, by a condition that is not known yet."""

    __slots__ = ("is_number", "may_be_missing")

    def __init__(self, condition: Any, yes: Any, no: Any) -> None:
        super().__init__("choice", (condition, yes, no))
        open_ends = [isinstance(each, Unknown | Missing) for each in (yes, no)]
        numbers = [is_number(each) for each in (yes, no)]
        self.is_number: bool = any(numbers) and all(map(operator.or_, numbers, open_ends))
        self.may_be_missing: bool = any(each is MISSING or getattr(each, "may_be_missing", False) for each in (yes, no))


def innermost(values: tuple[Any, ...]) -> Loop | None:
    found = None
    for value in values:
        if isinstance(value, Term) and value.loop and (found is None or value.loop.depth > found.depth):
            found = value.loop
    return found


def is_number(value: Any) -> bool:
    return value.is_number if isinstance(value, Choice) else isinstance(value, int | float | Term)


def is_open(value: Any) -> bool:
    return isinstance(value, Term | Unknown)


def same(a: Any, b: Any, depth: int = _SAME_DEPTH) -> bool:
    """Whether two values are surely equal."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) in (Term, Choice):
        alike = depth > 0 and a.op == b.op and a.loop is b.loop and len(a.args) == len(b.args) > 0
        return alike and all(same(x, y, depth - 1) for x, y in zip(a.args, b.args, strict=True))
    return isinstance(a, int | float | str) and bool(a == b)


def choice(condition: Any, yes: Any, no: Any) -> Any:
    if not is_open(condition):
        return yes if condition else no
    if isinstance(condition, Term) and condition.op == "not":
        return choice(condition.args[0], no, yes)
    return yes if same(yes, no) else Choice(condition, yes, no)


def sides(value: Any) -> list[Any]:
    """What a value may be. Nested choices share their parts, so each is visited once."""
    if not isinstance(value, Choice):
        return [value]
    choices = reachable([value], lambda each: tuple(side for side in each.args[1:] if isinstance(side, Choice)))
    return [side for each in choices for side in each.args[1:] if not isinstance(side, Choice)]


def negated(condition: Any) -> Any:
    if not is_open(condition):
        return not condition
    return Term("not", (condition,))


def both(a: Any, b: Any) -> Any:
    if not is_open(a):
        return b if a else False
    if not is_open(b):
        return a if b else False
    return Term("and", (a, b))


def either(a: Any, b: Any) -> Any:
    if not is_open(a):
        return True if a else b
    if not is_open(b):
        return True if b else a
    return Term("or", (a, b))


def planned(condition: Any, loop: Loop, left: Loop) -> Any:
    """Whether `left` is left early from within `loop`. A run that goes as planned never is for a loss or a clock."""
    if isinstance(condition, Term) and condition.op in ("and", "or"):
        return (both if condition.op == "and" else either)(*(planned(part, loop, left) for part in condition.args))
    return Term("planned", (condition, left), loop) if is_open(condition) else condition


def _power(base: float, exponent: float) -> float:
    is_small = isinstance(exponent, int) and abs(exponent) <= _LARGEST_EXACT_POWER
    return base**exponent if is_small else math.pow(base, exponent)


def _rounded(number: float, digits: int | None = None) -> float:
    return round(number) if digits is None else round(number, max(_FEWEST_DIGITS, min(int(digits), MOST_DIGITS)))


# The functions of one number in `math`, each with its name in numpy.
MATH_FUNCTIONS = {
    **{name: name for name in ("floor", "ceil", "trunc", "sqrt", "exp", "log", "log2", "log10", "log1p")},
    **{"cos": "cos", "sin": "sin", "tan": "tan", "tanh": "tanh", "acos": "arccos", "atan": "arctan"},
}
# What each operation does to known numbers. `arrays` has the same for arrays.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(math, name) for name in MATH_FUNCTIONS},
    "pow": _power,
    "round": _rounded,
    "min": min,
    "max": max,
}


def computed(op: str, args: tuple[Any, ...], failure: Callable[[], Unknown]) -> Any:
    """An operation on numbers, done now if they are all known. `failure` stands for one that Python would refuse."""
    if unknowns := [arg for arg in args if isinstance(arg, Unknown)]:
        return derived(*unknowns)
    if not all(map(is_number, args)):
        return failure()
    if any(isinstance(arg, Term) for arg in args):
        return Term(op, args)
    try:
        result = OPERATIONS[op](*args)
    except (ArithmeticError, ValueError, TypeError):
        return failure()
    is_usable = isinstance(result, float) or (isinstance(result, int) and abs(result) < LARGEST)
    return result if is_usable else failure()


def substituted(value: Any, old: Term, new: Any, failure: Callable[[], Unknown]) -> Any:
    """A value with one of its terms replaced."""
    done: dict[Term, Any] = {old: new}

    def rebuilt(each: Any) -> Any:
        if not isinstance(each, Term) or (each not in done and type(each) not in (Term, Choice)):
            return each
        if each not in done:
            args = tuple(map(rebuilt, each.args))
            if all(a is b for a, b in zip(args, each.args, strict=True)):
                done[each] = each
            elif isinstance(each, Choice):
                done[each] = choice(*args)
            else:
                done[each] = computed(each.op, args, failure) if each.op in OPERATIONS else Term(each.op, args)
        return done[each]

    return rebuilt(value)


def inputs(value: Any) -> tuple[Any, ...]:
    """What a term is worked out from, also through the iterations of a loop."""
    if isinstance(value, Carried):
        return value.initial, value.next
    if isinstance(value, After):
        loop = value.args[0].loop
        return (*value.args, loop.entered, loop.count, *loop.stops)
    return value.args if isinstance(value, Term) else ()


def reachable(roots: list[Any], inputs_of: Callable[[Any], tuple[Any, ...]] = inputs) -> Iterator[Any]:
    """Every term and unknown that the roots depend on, the nearest first."""
    queue = [root for root in roots if is_open(root)]
    seen = set(queue)
    for value in queue:
        yield value
        for each in inputs_of(value):
            if is_open(each) and each not in seen:
                seen.add(each)
                queue.append(each)


def has_unknown(value: Any) -> bool:
    return any(isinstance(each, Unknown) for each in reachable([value], inputs_but_defaults))


def inputs_but_defaults(value: Any) -> tuple[Any, ...]:
    """As `inputs`, but no further than the facts that the user may supply."""
    return () if isinstance(value, Fact) else inputs(value)
