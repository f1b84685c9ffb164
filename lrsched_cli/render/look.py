"""What the user chooses of a figure: its views, its words and its size."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.chart_data import Axis, usable_axis
from lrsched_cli.spelling import option, option_name

_SMALLEST, _LARGEST = 2, 40  # inches


class Look(NamedTuple):
    view: str = "both"  # or the one unit to draw against
    units: str = "examples"  # of the second of both views
    title: str | None = None  # in place of the name and the summary
    labels: Sequence[str] = ()
    size: tuple[float, float] | None = None  # inches

    def units_for(self, *schedules: Schedule) -> tuple[list[str], str]:
        """What to draw against, and a remark on a view that is left out. One that was asked for by name is not."""
        if self.view != "both" or self.units != "examples":
            named = self.units if self.view == "both" else self.view
            for schedule in schedules:
                usable_axis(schedule, named, "units" if self.view == "both" else "view")
            if _are_mixed(schedules) and named in ("examples", "tokens"):
                raise LrschedError(f"the view against {named} needs {option('workers')}.")
            return ["updates", named] if self.view == "both" else [named], ""
        lacks = [*(need for each in schedules for need in Axis(each, "examples").lacks)]
        lacks = lacks or [option("workers")] * _are_mixed(schedules)
        if lacks:
            return ["updates"], f"The view against examples needs {' and '.join(dict.fromkeys(lacks))}."
        return ["updates", "examples"], ""

    def labelled(self, names: Sequence[str]) -> list[str]:
        """The user's labels, in the curves' order, and the curves' own names for the rest."""
        if len(self.labels) > len(names):
            raise LrschedError(f"{option_name('label')} is given {len(self.labels)} times, for {len(names)} curves.")
        return [*self.labels, *names[len(self.labels) :]]


def _are_mixed(schedules: Sequence[Schedule]) -> bool:
    """Counts for one worker cannot be laid over counts for all."""
    return len({schedule.batches.per_worker for schedule in schedules}) > 1


def size_of(value: str | Sequence[float] | None) -> tuple[float, float] | None:
    """A width and a height, as a pair or as text such as 5.5x3."""
    if value is None:
        return None
    try:
        width, height = map(float, re.split(r"[xX×,]", value) if isinstance(value, str) else value)  # noqa: RUF001
    except (TypeError, ValueError):
        width = height = 0
    if not (_SMALLEST <= width <= _LARGEST and _SMALLEST <= height <= _LARGEST):
        raise LrschedError(
            f"{option_name('size')} is {value!r}: write a width and a height of {_SMALLEST} to {_LARGEST} inches, "
            "such as 5.5x3"
        )
    return width, height


def short_names(names: Sequence[str]) -> list[str]:
    """Each name with only as much of its path as tells it from the others."""
    parts = [name.partition(" with ") for name in names]
    paths = [re.split(r"[/\\]", path.rstrip("/\\")) for path, _, _ in parts]
    distinct = len(set(map(tuple, paths)))
    depths = range(1, max(map(len, paths), default=1) + 1)
    depth = next(depth for depth in depths if len({tuple(path[-depth:]) for path in paths}) == distinct)
    return ["/".join(path[-depth:]) + word + rest for path, (_, word, rest) in zip(paths, parts, strict=True)]
