"""`${...}` in nested mappings, as OmegaConf resolves it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.interpolation_syntax import Reference, Resolver, Text, parse_text

MANDATORY = "???"  # a value that a later config, or the command line, must give
ABSENT: Any = object()
_MAX_LOOKUPS = 2_000  # for one value
_DEEPEST = 40
_LONGEST_TEXT = 100_000


class Place(NamedTuple):
    """A value of a config, with the containers above it from the root down, and its key in each."""

    value: Any
    parents: tuple[Any, ...] = ()
    keys: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return ".".join(map(str, self.keys))

    @property
    def holder(self) -> "Place":
        return Place(self.parents[-1], self.parents[:-1], self.keys[:-1])

    @property
    def root(self) -> "Place":
        return Place(self.parents[0])


class Unresolvable(LrschedError):
    """An interpolation has no value, for want of the one at `place`."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{place.name} {problem}. Give it a value.")
        self.place = place


def split_key(key: str) -> list[str]:
    """The parts of a.b[0].c."""
    return re.findall(r"[^.\[\]]+", key)


def plain_child(container: Any, key: Any) -> Any:
    """An item of a dict or a list, or `ABSENT`. A key written as text also finds a number."""
    index = int(key) if isinstance(key, str) and re.fullmatch(r"-?[0-9]{1,9}", key) else key
    if isinstance(container, dict):
        return container.get(key, container.get(index, ABSENT))
    is_within = isinstance(container, list) and isinstance(index, int) and -len(container) <= index < len(container)
    return container[index] if is_within else ABSENT


def is_interpolated(value: Any) -> bool:
    return isinstance(value, str) and "${" in value


def is_mandatory(value: Any) -> bool:
    return isinstance(value, str) and value == MANDATORY


def _no_resolver(name: str, arguments: Sequence[Any], place: Place) -> Any:
    raise Unresolvable(place, f"needs the resolver {name}, which only its program has")


class Lookup:
    """One look into a config. `resolver` gives the value of ${name:...}, in whose arguments a node is a `Place`."""

    def __init__(
        self,
        resolver: Callable[[str, Sequence[Any], Place], Any] = _no_resolver,
        child: Callable[[Any, Any], Any] = plain_child,
    ) -> None:
        self._resolver, self._child = resolver, child
        self._count = self._depth = 0

    def below(self, place: Place, key: Any) -> Place:
        """An item of a container, as it is written."""
        return Place(self._child(place.value, key), (*place.parents, place.value), (*place.keys, key))

    def select(self, start: Place, key: str) -> Place:
        """What a dotted key leads to from a container, as it is written. Each leading dot but one goes up a level."""
        up = max(0, len(key) - len(key.lstrip(".")) - 1)
        if up > len(start.parents):
            return Place(ABSENT, keys=(key,))
        place = Place(start.parents[-up], start.parents[:-up], start.keys[:-up]) if up else start
        for part in split_key(key):
            place = self.below(self.resolved(place), part)
        return place

    def referred(self, origin: Place, key: str) -> Place:
        """What ${key} stands for when it is written at `origin`."""
        if not origin.parents:
            return Place(ABSENT, keys=(key,))
        return self.resolved(self.select(origin.holder if key.startswith(".") else origin.root, key))

    def resolved(self, place: Place) -> Place:
        """The place with its interpolation worked out. A reference leads to the place that it names."""
        if not is_interpolated(place.value):
            return place
        self._count += 1
        self._depth += 1
        try:
            if self._count > _MAX_LOOKUPS or self._depth > _DEEPEST:
                raise Unresolvable(place, "refers to itself, or to too much else")
            found = self._evaluated(parse_text(place.value), place)
        finally:
            self._depth -= 1
        return found if isinstance(found, Place) else place._replace(value=found)

    def _evaluated(self, node: Any, origin: Place) -> Any:
        if isinstance(node, Text):
            is_whole = len(node.parts) == 1 and not node.is_quoted
            return self._evaluated(node.parts[0], origin) if is_whole else self._text(node, origin)
        if isinstance(node, Reference):
            found = self.referred(origin, self._text(node.key, origin).strip())
            if found.value is ABSENT or is_mandatory(found.value):
                raise Unresolvable(found, f"is not set, and {origin.name} refers to it")
            return found
        if isinstance(node, Resolver):
            return self._resolver(self._text(node.name, origin).strip(), self._argument(node.arguments, origin), origin)
        return node

    def _argument(self, node: Any, origin: Place) -> Any:
        if isinstance(node, list):
            return [self._argument(each, origin) for each in node]
        if isinstance(node, dict):
            return {key: self._argument(each, origin) for key, each in node.items()}
        found = self._evaluated(node, origin)
        return found.value if isinstance(found, Place) and not isinstance(found.value, dict | list) else found

    def _text(self, text: Text, origin: Place) -> str:
        pieces = []
        for part in text.parts:
            found = self._evaluated(part, origin)
            place = found if isinstance(found, Place) else origin._replace(value=found)
            if not isinstance(place.value, str | int | float | None):
                raise Unresolvable(place, f"is not plain text, which {origin.name} needs")
            pieces.append(str(place.value))
        if sum(map(len, pieces)) > _LONGEST_TEXT:
            raise Unresolvable(origin, f"is longer than the limit of {_LONGEST_TEXT:,} characters")
        return "".join(pieces)
