"""What goes into a fit, and what comes out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.evidence.records import Convention


class Known(NamedTuple):
    """Lengths that the user or the log states, besides the rates."""

    total: int | None = None
    warmup: int | None = None


@dataclass(frozen=True)
class Fit:
    """What a log's rates say of the schedule behind them."""

    fits: bool
    residual: float  # the largest error as a share of the highest rate; if nothing fits, the nearest curve's
    values: dict[str, Any] = field(default_factory=dict)  # under spec keys; a missing key is not determined
    extras: dict[str, Any] = field(default_factory=dict)  # what else the rows show
    notes: tuple[str, ...] = ()
    convention: Convention | None = None
    rows: int = 0
    is_plain: bool = True  # nothing in it suggests that skipped updates have bent the curve
    in_epochs: bool = False  # the lengths count epochs
    beyond_spec: str | None = None  # what the curve does that no spec can state


def digits_in(values: Iterable[Any]) -> int:
    """How long it takes to write the numbers among these values."""
    return sum(min(significant_digits(value), 8) for value in values if isinstance(value, int | float))


def determined(values: dict[str, Any]) -> dict[str, Any]:
    """The values that are not None."""
    return {key: value for key, value in values.items() if value is not None}
