"""The table of functions that the interpreter carries out itself, by dotted name. Each gets the machine first."""

from collections.abc import Callable
from typing import Any, TypeVar

from lrsched_cli.formats.python.objects import Native

F = TypeVar("F", bound=Callable[..., Any])

NATIVES: dict[str, Any] = {}


def native(*names: str, kind: Any = None) -> Callable[[F], F]:
    """Enter a function under each of some names. `kind` is what `isinstance` tests for, if it is also a class."""

    def enter(function: F) -> F:
        NATIVES.update(
            {name: Native(name.rpartition(".")[2], function, kind, name.partition(".")[0]) for name in names}
        )
        return function

    return enter
