"""Put what the user knows in the place of what the code leaves open."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.formats.python.machine import Machine, Outside
from lrsched_cli.formats.python.objects import Data, Event
from lrsched_cli.formats.python.terms import Choice, Fact, Term, Unknown, enclosing, reachable
from lrsched_cli.spelling import option, option_name

_COUNTS_BATCHES = re.compile(r"load|batch|iter|gen|seq|flow|(?<![a-z])(dl|ds)(?![a-z])|dataset", re.IGNORECASE)


def known_values(machine: Machine, data: Data | None, flags: Mapping[str, Any]) -> dict[Any, float]:
    """The terms and unknowns whose values are given or assumed."""
    known: dict[Any, float] = dict(machine.store.assumed)
    known |= {value: False for value, truth in machine.truths.items() if known.get(truth) is False}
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
            number = values.checked(values.count, machine.outside.values[name], f"{option_name('set')} {name}")
            _supply(known, fact, number)
    return known


def divided_into_batches(events: Sequence[Event], outside: Outside) -> Data | None:
    """The data of a loop with no loader, if its length is one unknown length over a number: len(x) // batch_size."""
    parts = list(reachable([loop.count for loop in enclosing(events[0].loop)]))
    lengths = [part for part in parts if isinstance(part, Fact) and isinstance(part.args[0], Unknown)]
    lengths = [fact for fact in lengths if not fact.option and not any(map(outside.name_for, fact.names))]
    if len(lengths) != 1 or not lengths[0].names[-1] or _COUNTS_BATCHES.search(" ".join(lengths[0].names)):
        return None
    for quotient in (part for part in parts if isinstance(part, Term) and part.op in ("floordiv", "truediv")):
        if lengths[0] in reachable([quotient.args[0]]) and isinstance(quotient.args[1], int | float):
            return Data(lengths[0], quotient.args[1], 1, lengths[0].site)
    return None


def _supply(known: dict[Any, float], value: Any, number: int) -> None:
    """What a length was worked out as has that value too, wherever else the script uses it."""
    known.update(dict.fromkeys(reachable([value], _equal_parts), number))


def _equal_parts(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Choice):
        return value.args[1:]
    return value.args if isinstance(value, Fact) else ()
