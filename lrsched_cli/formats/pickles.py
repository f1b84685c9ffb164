"""Pickles as data. Every class or function that one names becomes an inert `Stub`, so nothing is imported or run."""

import io
import pickle
import pickletools
from typing import Any, ClassVar

MAX_OPCODES = 20_000_000
_MAX_TUPLE_ITEMS = 10_000_000
_MAX_TUPLE_DEPTH = 100
_MAX_CLASSES = 10_000
_PLAIN = (1, 0)  # the size and depth of anything but a tuple
_TUPLES = {"TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET"}


def _effect(op: pickletools.OpcodeInfo) -> tuple[bool, int, int]:
    """Whether an opcode pops to a mark, how many more items it pops, and how many it pushes."""
    if pickletools.markobject in op.stack_before:
        return True, op.stack_before.index(pickletools.markobject), len(op.stack_after)
    return False, len(op.stack_before), len(op.stack_after)


_EFFECTS = {op.name: _effect(op) for op in pickletools.opcodes}


class Stub(dict[Any, Any]):
    """What a pickle did to an object: the arguments it was built with, its state and its items."""

    name: ClassVar[str] = ""
    args: tuple[Any, ...]
    state: Any
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __new__(cls, *args: Any, **_: Any) -> "Stub":
        stub = super().__new__(cls)
        stub.args, stub.state = args, None
        return stub

    def __init__(self, *args: Any, **_: Any) -> None:
        # Python 2 wrote an OrderedDict's items as its argument.
        if self.name == "OrderedDict" and args and isinstance(args[0], list):
            self.update((pair[0], pair[1]) for pair in args[0] if isinstance(pair, list) and isinstance(pair[0], str))

    def __call__(self, *args: Any, **_: Any) -> "Stub":
        return Stub(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def append(self, _: Any) -> None: ...

    extend = add = append


class _Inert(pickle.Unpickler):
    def __init__(self, data: bytes, references: list[Any]) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._references = references
        self._classes: dict[str, type] = {}

    def find_class(self, module: str, name: str) -> type:
        if name not in self._classes:
            if len(self._classes) > _MAX_CLASSES:
                raise ValueError(f"it names more than {_MAX_CLASSES:,} classes")
            self._classes[name] = type("Stub", (Stub,), {"name": name})
        return self._classes[name]

    def persistent_load(self, reference: Any) -> Any:
        self._references.append(reference)
        return reference


def load_inert(stream: io.BytesIO, references: list[Any]) -> Any:
    """Read one pickle and leave the stream after it. Its persistent ids are added to `references`."""
    start = stream.tell()
    _screen(stream)
    return _Inert(bytes(stream.getbuffer()[start : stream.tell()]), references).load()


def _screen(stream: io.BytesIO) -> None:
    """Refuse what would exhaust the unpickler: a far memo index, or a tuple too vast or deep to hash."""
    stack: list[tuple[int, int]] = []  # the size and depth of each item
    marks: list[int] = []
    memo: dict[Any, tuple[int, int]] = {}
    for done, (op, argument, _) in enumerate(pickletools.genops(stream)):
        name = op.name
        if name.endswith("PUT") or name == "MEMOIZE":
            index: Any = len(memo) if argument is None else argument
            if index > done or done > MAX_OPCODES:
                raise ValueError(f"its pickle is damaged or passes the limit of {MAX_OPCODES:,} opcodes")
            memo[index] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "DUP":
            stack.append(stack[-1])
        elif name == "POP" and marks and marks[-1] == len(stack):
            marks.pop()
        elif name.startswith("EXT"):
            raise ValueError("its pickle uses the extension registry")
        else:
            to_mark, pops, pushes = _EFFECTS[name]
            cut = (marks.pop() if to_mark else len(stack)) - pops
            result = _PLAIN
            if name in _TUPLES and stack[cut:]:
                sizes, depths = zip(*stack[cut:], strict=True)
                result = sum(sizes), max(depths) + 1
                if result[0] > _MAX_TUPLE_ITEMS or result[1] > _MAX_TUPLE_DEPTH:
                    raise ValueError("its pickle holds an absurdly large or nested tuple")
            elif name in ("BUILD", "BINPERSID"):
                result = stack[cut]
            stack[cut:] = [result] * pushes
