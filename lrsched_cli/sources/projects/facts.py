"""Put what the user knows in the place of what the code leaves open."""

from collections.abc import Mapping
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Data
from lrsched_cli.formats.python.terms import Choice, Fact, is_open, reachable
from lrsched_cli.spelling import option, option_name


def known_values(machine: Machine, data: Data | None, flags: Mapping[str, Any]) -> dict[Any, float]:
    """The terms and unknowns whose values are given or assumed."""
    known: dict[Any, float] = dict(machine.store.assumed)
    if data and "dataset_size" in flags:
        if isinstance(data.examples, int) and data.examples != flags["dataset_size"]:
            raise LrschedError(
                f"{data.site}: the script itself gives {data.examples:,} examples. Remove {option('dataset_size')}."
            )
        _supply(known, data.examples, flags["dataset_size"])
    for fact in machine.facts:
        for name in filter(None, map(machine.outside.name_for, fact.names)):
            # A loader may keep its name when it is shared among workers. The name then means the whole.
            if any(isinstance(part, Fact) and name in part.names for part in reachable([fact.args[0]])):
                continue
            _supply(
                known, fact, values.checked(values.count, machine.outside.values[name], f"{option_name('set')} {name}")
            )
    return known


def _supply(known: dict[Any, float], value: Any, number: int) -> None:
    """What a length was worked out as has that value too, wherever else the script uses it."""
    if is_open(value):
        known[value] = number
    if isinstance(value, Fact):
        _supply(known, value.args[0], number)
    elif isinstance(value, Choice):
        for side in value.args[1:]:
            _supply(known, side, number)
