"""A library's scheduler as a term. Its curve is the one that `--call` gives, made once its arguments are known."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Call, Cells, Items, Stream
from lrsched_cli.formats.python.plain import to_plain
from lrsched_cli.formats.python.terms import Term, Unknown, is_number

if TYPE_CHECKING:
    from lrsched_cli.sources.frameworks.constructors.curves import LibraryCurve

_MAX_CURVES = 200


class LibraryCall:
    """A constructor's call in a script. Called with a position and the values of its open arguments, it gives rates."""

    def __init__(self, machine: Machine, name: str, arguments: tuple[Any, tuple[Any, ...], Cells]) -> None:
        """`arguments` are the optimizer's rate, then the call's own by position and by name."""
        self.name, self.site = name, machine.site
        self.curves: dict[tuple[float, ...], LibraryCurve] = {}
        self.furthest = -math.inf  # of the positions asked for
        self._open: list[Any] = []
        self._arguments = self._template(machine, arguments)

    def at(self, position: Any) -> Term:
        """The term for the rate at a position."""
        return Term("apply", (self, position, *self._open))

    def _template(self, machine: Machine, value: Any) -> Callable[[Sequence[float]], Any]:
        """What gives a value as plain data, once its open parts are known."""
        value = machine.store.narrowed(value)
        items = sequences.listed(machine, value) if isinstance(value, Items | tuple | Stream) else None
        if items is not None:
            parts = [self._template(machine, item) for item in items]
            return lambda values: [part(values) for part in parts]
        if isinstance(value, Cells):
            named = {key: self._template(machine, item) for key, item in value.items()}
            return lambda values: {key: part(values) for key, part in named.items()}
        if isinstance(value, Unknown) or (isinstance(value, Term) and is_number(value)):
            place = len(self._open)
            self._open.append(value)
            return lambda values: int(values[place]) if values[place].is_integer() else values[place]
        known = to_plain(machine, value)
        return lambda values: known

    def __call__(self, position: Any, *values: Any) -> Any:
        if any(value.ndim and (value != value[0]).any() for value in values):
            raise LrschedError(f"{self.site}: the arguments of {self.name} change as the run goes on.")
        numbers = tuple(float(value.flat[0]) for value in values)
        if any(map(math.isnan, numbers)):
            return np.float64("nan")
        is_known = np.isfinite(position)
        # Rows that a condition discards are worked out too, and may lie before the start.
        places = np.where(is_known, np.maximum(position, 0), 0).astype(np.float64)
        curve = self._curve(numbers)
        is_known &= curve.last_position is None or places <= curve.last_position
        self.furthest = max(self.furthest, float(places.max()))
        return np.where(is_known, curve.schedule.lr(places), np.nan)[()]

    def _curve(self, numbers: tuple[float, ...]) -> "LibraryCurve":
        if numbers not in self.curves:
            if len(self.curves) >= _MAX_CURVES:
                raise LrschedError(f"{self.site}: the arguments of {self.name} change as the run goes on.")
            self.curves[numbers] = self._build(*self._arguments(numbers))
        return self.curves[numbers]

    def _build(self, base_rate: Any, args: list[Any], kwargs: dict[str, Any]) -> "LibraryCurve":
        from lrsched_cli.sources.frameworks.constructors.curves import library_curve

        return library_curve(Call(self.name, args, kwargs), base_rate, str(self.site))

    def overrun(self) -> LrschedError | None:
        """The library's own error, if the run has gone past the end of the curve."""
        ended = (each for each in self.curves.values() if each.last_position is not None)
        return next((each.error_past_last for each in ended if self.furthest > (each.last_position or 0)), None)
