"""The rows of a `datasets.Dataset`, where the code fixes them. The dataset itself stays an unknown.

Source: datasets 5.2, `arrow_dataset.py`.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from lrsched_cli.formats.python import attributes, containers, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Bound, Cells, Function, Items, Stream
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.terms import MISSING, Choice, Fact, Unknown, is_number

_KEEP_ROWS = (
    *("shuffle", "sort", "flatten", "flatten_indices", "cast", "cast_column", "class_encode_column", "add_column"),
    *("remove_columns", "rename_column", "rename_columns", "select_columns", "with_format", "with_transform"),
)
_SLICE = re.compile(r"[\w.]+\[(\d{0,15}):(\d{1,15})\]")
_ONE_FOR_ONE = re.compile(r"tokenizer$|\.(copy|clone)$")  # the calls that give a row for each row
_DEFAULT_TEST_SHARE = 0.25

Arguments = Sequence[Any]
Keywords = Mapping[Any, Any]


def _method(*names: str) -> Callable[[Any], Any]:
    return native(*(f"datasets.?.{name}" for name in names))


def _dataset(machine: Machine, rows: Any = None, splits: Mapping[Any, Any] | None = None) -> Unknown:
    dataset = Unknown(machine.node or "a dataset", machine.site, package="datasets", is_object=True, memory=Cells())
    if is_number(rows):
        dataset.memory[sequences.LENGTH] = rows if isinstance(rows, Fact) else machine.fact(rows, "")
    for name, split in (splits or {}).items():
        attributes.set_part_of_unknown(machine, dataset, name, split)
    return dataset


def _rows(machine: Machine, value: Any) -> Any:
    return sequences.length(machine, value, None)


def _with_same_rows(machine: Machine, receiver: Any) -> Any:
    if isinstance(receiver, Choice):
        return machine.each_way(receiver, partial(_with_same_rows, machine))
    if not isinstance(receiver, Unknown):
        return _dataset(machine)
    memory = receiver.memory or Cells()
    names = [key[1] for key in memory if isinstance(key, tuple) and key[0] == "item"]
    splits = {name: _with_same_rows(machine, containers.item(machine, receiver, name)) for name in names}
    return _dataset(machine, _rows(machine, receiver), splits)


_method(*_KEEP_ROWS)(lambda machine, receiver, args, kwargs: _with_same_rows(machine, receiver))


@_method("map")
def _map(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A function of batches may give more rows than it gets, or fewer."""
    is_by_row = kwargs.get("batched", False) is False and len(args) <= 1 and all(isinstance(key, str) for key in kwargs)
    function = args[0] if args else kwargs.get("function")
    keeps_rows = is_by_row or (_only_tokenizes(function) and not kwargs.get("drop_last_batch"))
    return _with_same_rows(machine, receiver) if keeps_rows else MISSING


def _only_tokenizes(function: Any) -> bool:
    function = function.function if isinstance(function, Bound) else function
    if not isinstance(function, Function):
        return False
    for node in ast.walk(function.node):
        if isinstance(node, ast.For | ast.While | ast.comprehension | ast.Slice | ast.BinOp | ast.List):
            return False
        if isinstance(node, ast.Call) and not _ONE_FOR_ONE.search(ast.unparse(node.func)):
            return False
        if isinstance(node, ast.keyword) and node.arg in (None, "return_overflowing_tokens"):
            return False
    return True


@native("?.select")
def _select(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    """No other library selects by a range, so it need not be known where the receiver comes from."""
    indices = args[0] if len(args) == 1 else kwargs.get("indices")
    is_dataset = isinstance(receiver, Unknown) and receiver.package == "datasets"
    if isinstance(indices, Stream) or (is_dataset and isinstance(indices, Items)):
        return _dataset(machine, _rows(machine, indices))
    return MISSING


@_method("train_test_split")
def _split(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    given = dict(zip(("test_size", "train_size"), args, strict=False)) | dict(kwargs)
    test, train, rows = given.get("test_size"), given.get("train_size"), _rows(machine, receiver)
    if not all(isinstance(size, int | float | None) for size in (test, train)):
        return MISSING
    do = partial(arithmetic, machine)
    test = _DEFAULT_TEST_SHARE if test is None and train is None else test
    test = do("ceil", do("mul", test, rows)) if isinstance(test, float) else test
    train = do("floor", do("mul", train, rows)) if isinstance(train, float) else train
    sizes = {
        "train": do("sub", rows, test) if train is None else train,
        "test": do("sub", rows, train) if test is None else test,
    }
    return _dataset(machine, splits={name: _dataset(machine, size) for name, size in sizes.items()})


@_method("load_dataset")
def _load(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    split = kwargs.get("split")
    part = _SLICE.fullmatch(split) if isinstance(split, str) else None
    if part is None:
        return _dataset(machine)
    machine.assumptions.append(f"that the split holds all the rows of {split}, at {machine.site}")
    return _dataset(machine, int(part[2]) - int(part[1] or 0))


@_method("from_list", "from_pandas")
def _from_rows(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _dataset(machine, _rows(machine, args[0]) if args else None)


@_method("from_dict")
def _from_columns(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    columns = containers.mapping_of(machine, args[0]) if args else None
    entries = containers.entries(machine, columns) if columns else []
    return _dataset(machine, _rows(machine, entries[0][1]) if entries else None)


@_method("DatasetDict")
def _of_splits(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    splits = containers.mapping_of(machine, args[0]) if args else Cells(kwargs)
    return _dataset(machine, splits=dict(containers.entries(machine, splits or Cells())))


@_method("concatenate_datasets")
def _concatenate(machine: Machine, receiver: Any, args: Arguments, kwargs: Keywords) -> Any:
    parts = sequences.listed(machine, args[0]) if len(args) == 1 and not kwargs else None
    if not parts:
        return MISSING
    return _dataset(machine, reduce(partial(arithmetic, machine, "add"), (_rows(machine, each) for each in parts)))
