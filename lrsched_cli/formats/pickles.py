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
_LENGTH_BYTES = {  # of the length that comes before an argument
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_ROLES = {
    **dict.fromkeys(("PUT", "BINPUT", "LONG_BINPUT"), "put"),
    **dict.fromkeys(("GET", "BINGET", "LONG_BINGET"), "get"),
    **dict.fromkeys(("EXT1", "EXT2", "EXT4"), "refused"),
    **dict.fromkeys(("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET"), "tuple"),
    **dict.fromkeys(("BUILD", "BINPERSID"), "same"),
    **{name: name.lower() for name in ("MARK", "DUP", "POP", "STOP")},
}
_MEMOIZE, _BINGET = pickle.MEMOIZE[0], pickle.BINGET[0]


def _effect(op: pickletools.OpcodeInfo) -> tuple[str, int, bool, int, int]:
    """An opcode's role, its argument's width, whether it pops to a mark, how many more it pops, and its pushes."""
    to_mark = pickletools.markobject in op.stack_before
    pops = op.stack_before.index(pickletools.markobject) if to_mark else len(op.stack_before)
    pushes = len(op.stack_after)
    role = _ROLES.get(op.name, "push" if (to_mark, pops, pushes) == (False, 0, 1) else "other")
    return role, op.arg.n if op.arg else 0, to_mark, pops, pushes


_EFFECTS = {ord(op.code): _effect(op) for op in pickletools.opcodes}


class Stub(dict[Any, Any]):
    """What a pickle did to an object: the arguments it was built with, its state and its items."""

    __slots__ = ("args", "state")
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
            self._classes[name] = type("Stub", (Stub,), {"name": name, "__slots__": ()})
        return self._classes[name]

    def persistent_load(self, reference: Any) -> Any:
        self._references.append(reference)
        return reference


def load_inert(stream: io.BytesIO, references: list[Any]) -> Any:
    """Read one pickle and leave the stream after it. Its persistent ids are added to `references`."""
    start, data = stream.tell(), stream.getvalue()
    end = _screened_end(data, start)
    stream.seek(len(data) if end is None else end)
    if end is None:
        raise ValueError("its pickle is cut short")
    return _Inert(data[start:end], references).load()


def _screened_end(data: bytes, at: int) -> int | None:
    """Where a pickle ends, or None if it is cut short.

    It refuses what would exhaust the unpickler: a far memo index, or a tuple too vast or deep to hash. A sharded
    checkpoint's index has millions of opcodes, for which `pickletools.genops` is several times slower.
    """
    stack: list[tuple[int, int]] = []  # the size and depth of each item
    marks: list[int] = []
    memo: dict[int, tuple[int, int]] = {}
    size = len(data)
    for done in range(MAX_OPCODES):
        if at >= size:
            return None
        code = data[at]
        at += 1
        if code == _MEMOIZE:  # this and the next are half of all opcodes
            memo[len(memo)] = stack[-1]
            continue
        if code == _BINGET and at < size:
            stack.append(memo[data[at]])
            at += 1
            continue
        if code not in _EFFECTS:
            raise ValueError("its pickle has an unknown opcode")
        role, width, to_mark, pops, pushes = _EFFECTS[code]
        start = at
        at = at + width if width >= 0 else _argument_end(data, at, code, width)
        if at > size:
            return None
        if role == "push":
            stack.append(_PLAIN)
        elif role == "mark":
            marks.append(len(stack))
        elif role in ("get", "put"):
            index = int.from_bytes(data[start:at], "little") if width > 0 else int(data[start:at])
            if not 0 <= index <= done:
                raise ValueError("its pickle is damaged")
            if role == "put":
                memo[index] = stack[-1]
            else:
                stack.append(memo[index])
        elif role in ("other", "same", "tuple"):
            cut = (marks.pop() if to_mark else len(stack)) - pops
            result = _PLAIN if role == "other" else stack[cut] if role == "same" else _tuple_of(stack[cut:])
            stack[cut:] = [result] * pushes
        elif role == "dup":
            stack.append(stack[-1])
        elif role == "pop":
            (marks if marks and marks[-1] == len(stack) else stack).pop()
        elif role == "stop":
            return at
        else:
            raise ValueError("its pickle uses the extension registry")
    raise ValueError(f"its pickle passes the limit of {MAX_OPCODES:,} opcodes")


def _argument_end(data: bytes, at: int, code: int, width: int) -> int:
    """For an argument that states its length, or ends with its line. Past the data if it is cut short."""
    if count := _LENGTH_BYTES.get(width):
        return at + count + int.from_bytes(data[at : at + count], "little")
    for _ in range(2 if code in pickle.GLOBAL + pickle.INST else 1):
        at = data.find(b"\n", at) + 1 or len(data) + 1
    return at


def _tuple_of(items: list[tuple[int, int]]) -> tuple[int, int]:
    size = depth = 0
    for item_size, item_depth in items:
        size += item_size
        depth = item_depth if item_depth > depth else depth
    if size > _MAX_TUPLE_ITEMS or depth >= _MAX_TUPLE_DEPTH:
        raise ValueError("its pickle holds an absurdly large or nested tuple")
    return size or 1, depth + 1
