"""The index of a torch.distributed.checkpoint folder: which value lies where, in which rank's file."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import inside, read_bytes
from lrsched_cli.formats.pickles import load_inert
from lrsched_cli.formats.torch_files import MAX_PICKLE_BYTES, attributes, damage_as_error

# Ranks that save without talking to each other write one index each, and each has the values that all share.
_INDEXES = (".metadata", "__0.metadata")
_MAX_DEPTH = 32
_MAX_FILES = 100_000
_LONGEST_NAME = 1_000

Keys = tuple[str | int, ...]


class Entry(NamedTuple):
    """A value that is no tensor, or a tensor of one element."""

    keys: Keys  # its place in the saved dict
    file: str
    offset: int
    length: int


class Index(NamedTuple):
    entries: list[Entry]  # in the order of the saved dict
    is_flattened: bool  # if not, each entry is a whole value of the saved dict


def read_index(folder: Path) -> Index:
    """It also checks that every shard is there in full, without opening any."""
    path = next((folder / name for name in _INDEXES if inside(folder, folder / name).is_file()), None)
    if path is None:
        raise LrschedError(
            f"{folder}: an unfinished sharded checkpoint. It has no .metadata, which is written last, so nothing can "
            "load it. Use an earlier one, or if this is a copy, copy that hidden file too."
        )
    with damage_as_error(path, "index of a sharded checkpoint"):
        metadata = attributes(load_inert(io.BytesIO(read_bytes(path, MAX_PICKLE_BYTES)), []))
        places, ends = _places(metadata["storage_data"], folder)
        paths = attributes(metadata.get("planner_data"))
        entries = list(_entries(metadata["state_dict_metadata"], paths, places))
    for name, end in ends.items():
        shard = inside(folder, folder / name)
        if not shard.is_file() or shard.stat().st_size < end:
            raise LrschedError(
                f"{folder}: an incomplete sharded checkpoint: {name} is {'cut short' if shard.is_file() else 'missing'}"
                ". If it is still being copied, or each node has its own files, gather them all first."
            )
    return Index(entries, is_flattened=bool(paths))


def _places(storage: Any, folder: Path) -> tuple[dict[str, tuple[str, int, int]], dict[str, int]]:
    """The file, offset and length of each name's last shard, and how long each file must be."""
    places: dict[str, tuple[str, int, int]] = {}
    ends: dict[str, int] = {}
    for index, stored in storage.items():
        info = stored.state
        name, offset, length = info["relative_path"], info["offset"], info["length"]
        if type(name) is not str or type(offset) is not int or type(length) is not int or min(offset, length) < 0:
            raise ValueError("a shard's place is not a file and a range")
        if info.get("transform_descriptors"):
            raise LrschedError(
                f"{folder}: its shards are compressed or encrypted by an extension, which lrsched does not read. "
                "Save the optimizer and the scheduler without it."
            )
        if name not in ends and (len(name) > _LONGEST_NAME or not name.isprintable()):
            raise ValueError("a shard's name is no file name")
        places[index.state["fqn"]] = name, offset, length
        ends[name] = max(ends.get(name, 0), offset + length)
    if len(ends) > _MAX_FILES:
        raise ValueError(f"it passes the limit of {_MAX_FILES:,} files")
    return places, ends


def _entries(kinds: Any, paths: dict[Any, Any], places: dict[str, tuple[str, int, int]]) -> Iterator[Entry]:
    for name in {**paths, **kinds}:
        kind = kinds.get(name)
        if kind is not None and (kind.name == "BytesStorageMetadata" or _is_one_number(kind.state["size"])):
            keys = paths.get(name, (name,))
            if not 0 < len(keys) <= _MAX_DEPTH or not all(map(_is_key, keys)):
                raise ValueError("a value's name is no path of keys")
            yield Entry(tuple(keys), *places[name])


def _is_one_number(size: Any) -> bool:
    lengths = size if isinstance(size, tuple) else size.args[0]
    return len(lengths) <= _MAX_DEPTH and all(length == 1 for length in lengths)


def _is_key(key: Any) -> bool:
    return type(key) is int or (type(key) is str and len(key) <= _LONGEST_NAME)
