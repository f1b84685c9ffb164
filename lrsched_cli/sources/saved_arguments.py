"""Make a document of a trainer's arguments, pickled or live."""

import sys
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from lrsched_cli.formats.torch_files import TorchFile, attributes
from lrsched_cli.sources.documents import SavedArguments, normalised

# Objects may refer to each other without end. These are far above what a run's arguments need.
_MAX_OBJECT_DEPTH = 6
_MAX_ATTRIBUTES = 100_000


def from_pickle(path: Path) -> SavedArguments:
    """The attributes of a saved object, whose class is never imported."""
    file = TorchFile(path)
    values = attributes(_as_data(file.root, attributes, file.plain))
    return SavedArguments(str(path), normalised(str(path), values), (path,))


def from_object(arguments: object, base: type) -> SavedArguments:
    """A live object's attributes, as its pickle would give them. The package of `base` tells the release."""
    name = type(arguments).__name__
    package = sys.modules.get(base.__module__.partition(".")[0])
    values = normalised(name, _as_data(arguments, _live_attributes, _live_value))
    return SavedArguments(name, values, release=getattr(package, "__version__", None))


def _as_data(root: Any, attributes: Callable[[Any], Mapping[Any, Any]], plain: Callable[[Any], Any]) -> Any:
    """An object as nested dicts of its `attributes`. What has none is passed to `plain`."""
    budget = _MAX_ATTRIBUTES

    def convert(value: Any, depth: int) -> Any:
        nonlocal budget
        items = attributes(value)
        budget -= len(items)
        if items and depth < _MAX_OBJECT_DEPTH and budget > 0:
            return {key: convert(item, depth + 1) for key, item in items.items() if isinstance(key, str)}
        return plain(value)

    return convert(root, 0)


def _live_attributes(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    return {} if isinstance(value, Enum | type) else getattr(value, "__dict__", {})


def _live_value(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, Path) else value
