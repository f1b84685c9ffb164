"""A torch.distributed.checkpoint folder as the dict that was saved, less its weights. It needs no torch.

Each value is a `torch.save` zip of its own, somewhere in one rank's file.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import opened
from lrsched_cli.formats.pickles import Stub
from lrsched_cli.formats.sharded_index import Entry, Keys, read_index
from lrsched_cli.formats.torch_files import MAX_PICKLE_BYTES, TorchFile

_MAX_VALUES = 20_000  # that differ from each other
# A larger value is a data loader's buffer or the like, unless its name says otherwise.
_SMALL_BYTES = 64 * 1024
_MAY_BE_LARGE = re.compile(r"opt|sched|args", re.IGNORECASE)
_BY_PARAMETER = re.compile(r"(state|param_groups)\.(.+)\.([^.]+)")


class _Branch(dict[str | int, Any]):
    """A dict or a list that the saving took apart."""


class ShardedFolder:
    """As `TorchFile`, for a folder. `only` picks among the saved dict's own keys."""

    def __init__(self, folder: Path, only: re.Pattern[str] | None = None) -> None:
        self._folder = folder
        self._parsed: dict[bytes, TorchFile] = {}
        index = read_index(folder)
        entries = [entry._replace(keys=_unflattened(entry.keys)) for entry in index.entries]
        entries = [entry for entry in entries if only is None or only.fullmatch(str(entry.keys[0]))]
        entries = [entry for entry in entries if not index.is_flattened or _is_state(entry)]
        if sum(entry.length for entry in entries) > MAX_PICKLE_BYTES:
            raise LrschedError(f"{folder}: besides its weights, it passes the limit of {MAX_PICKLE_BYTES // 10**6} MB.")
        values, tree = self._values(entries), _Branch()
        for entry in entries:
            self._place(tree, entry.keys, values[entry])
        self._owners = {id(storage): file for file in self._parsed.values() for storage in file.storages}
        self.root = _rebuilt(tree)

    def plain(self, value: Any) -> Any:
        if not isinstance(value, Stub) or not value.args:
            return value
        # Only a tensor needs the part that it came from.
        return (self._owners.get(id(value.args[0])) or next(iter(self._parsed.values()))).plain(value)

    def _values(self, entries: list[Entry]) -> dict[Entry, Any]:
        by_file, values = defaultdict(list), {}
        for entry in entries:
            by_file[entry.file].append(entry)
        for name, own in by_file.items():
            path = self._folder / name
            with opened(path) as file:
                for entry in own:
                    file.seek(entry.offset)
                    values[entry] = self._parse(path, file.read(entry.length))
        return values

    def _parse(self, path: Path, part: bytes) -> Any:
        """Most values are saved once for each parameter, so equal ones are parsed once, and are the same object."""
        if part not in self._parsed:
            if len(self._parsed) == _MAX_VALUES:
                raise LrschedError(
                    f"{self._folder}: besides its weights, it passes the limit of {_MAX_VALUES:,} values."
                )
            self._parsed[part] = TorchFile(path, part)
        return self._parsed[part].root

    def _place(self, tree: _Branch, keys: Keys, value: Any) -> None:
        for key in keys[:-1]:
            tree = tree.setdefault(key, _Branch()) if isinstance(tree, _Branch) else tree
        if not isinstance(tree, _Branch) or keys[-1] in tree:
            raise LrschedError(f"{self._folder}: its .metadata has one value inside another, so it is damaged.")
        tree[keys[-1]] = value


def _unflattened(keys: Keys) -> Keys:
    """torchtitan, and torch on request, give an optimizer keys like `param_groups.<parameter>.lr`."""
    for at, key in enumerate(keys):
        if isinstance(key, str) and (match := _BY_PARAMETER.fullmatch(key)):
            return *keys[:at], *match.groups(), *keys[at + 1 :]
    return keys


def _is_state(entry: Entry) -> bool:
    if "." in str(entry.keys[-1]):  # a layer's buffer
        return False
    return entry.length <= _SMALL_BYTES or any(_MAY_BE_LARGE.search(str(key)) for key in entry.keys)


def _rebuilt(value: Any, key: str | int = "") -> Any:
    if not isinstance(value, _Branch):
        return value
    if value and all(type(index) is int for index in value):
        return [_rebuilt(value[index]) for index in sorted(value)]
    if key == "param_groups":  # by parameter, and those with the same settings were one group
        return [_rebuilt(group) for group in {_identity(group): group for group in value.values()}.values()]
    return {name: _rebuilt(item, name) for name, item in value.items()}


def _identity(value: Any) -> Hashable:
    if isinstance(value, _Branch):
        return frozenset((key, _identity(item)) for key, item in value.items())
    return id(value)
