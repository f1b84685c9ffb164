"""Logs that move by epochs: those with one row for each, and those whose rate holds through each."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.analysis.fit.models import Rows, Within
from lrsched_cli.analysis.fit.pinning import within
from lrsched_cli.analysis.fit.result import Fit
from lrsched_cli.analysis.step_conventions import LoopHabits
from lrsched_cli.core.rounding import roundest
from lrsched_cli.evidence.records import Convention, Logged

_FEWEST_EPOCHS = 4
_FEWEST_ROWS = 1.5  # in an epoch, on average
_FEWEST_RISING = 3  # rows, to show a warmup's line
_MOST_EDGES = 300  # that each length of an epoch is tried on
_MOST_LENGTHS = 20_000
_LENGTH_KEYS = ("warmup", "total", "decay_start", "decay_end", "every", "cycle_updates", "warmup_delay")


class EpochConvention(Convention):
    """What the one row of an epoch holds."""

    def __str__(self) -> str:
        return f"a row holds {self.why}"


_HELD: tuple[tuple[float, Within, Logged, str], ...] = (
    (0, "point", "applied", "its epoch's first rate"),
    (1, "point", "next", "the next epoch's first rate"),
    (1, "last", "applied", "its epoch's last rate"),
    (0.5, "mean", "applied", "its epoch's mean rate"),
    (-1, "point", "applied", "the rate planned for the epoch before"),  # timm's scheduler, stepped with `epoch`
)


def epoch_readings(rows: Rows, habits: LoopHabits) -> dict[Convention, tuple[Rows, Within]]:
    """Each place in its epoch that a row may stand for, with positions in epochs from 0."""
    first = int(rows.updates[0])
    bases = [habits.step_base] if habits.step_base is not None else [first] if first <= 1 else [0, 1]
    readings: dict[Convention, tuple[Rows, Within]] = {}
    for base in bases:
        for shift, part, holds, why in _HELD:
            if habits.logged in (None, holds):
                placed = rows._replace(updates=np.maximum(rows.updates - base + shift, 0))
                readings[EpochConvention(-base, holds, f"{why}, counting from {base}")] = placed, part
    return readings


class Staircase(NamedTuple):
    """Rows whose rate holds through each epoch."""

    by_epoch: Rows
    lengths: tuple[int, int]  # the fewest and most updates that an epoch may have
    warms_by_update: bool = False  # the warmup's rows lie between whole epochs


def staircase(rows: Rows, total: int | None) -> Staircase | None:
    """One row for each epoch, if the rate moves only at the multiples of some length, at least after its warmup."""
    top = int(rows.rates.argmax())
    if (found := _levels(rows, total)) or top < _FEWEST_RISING:
        return found
    later = _levels(rows.take(slice(top + 1, None)), total)
    if later is None or later.lengths[0] < later.lengths[1]:
        return None
    rising = rows._replace(updates=rows.updates / later.lengths[0]).take(slice(top))
    falling = later.by_epoch.take(np.flatnonzero(later.by_epoch.updates > rising.updates[-1]))
    return Staircase(Rows(*map(np.concatenate, zip(rising, falling, strict=True))), later.lengths, warms_by_update=True)


def _levels(rows: Rows, total: int | None) -> Staircase | None:
    moves = np.abs(np.diff(rows.rates)) > rows.tolerance[1:] / 2
    if not _FEWEST_EPOCHS - 1 <= np.count_nonzero(moves) < len(rows.rates) / _FEWEST_ROWS:
        return None
    edges = np.flatnonzero(moves) + 1
    before, after = (rows.updates[at].astype(np.int64) for at in (edges - 1, edges))
    usual, slack = int(np.sort(np.diff(after))[(len(edges) - 2) // 2]), int((after - before).max())
    lengths = np.arange(max(usual - slack, int(rows.interval) + 1), usual + slack + 1)[:_MOST_LENGTHS]
    for low, high in zip(before[-_MOST_EDGES:], after[-_MOST_EDGES:], strict=True):
        lengths = lengths[low // lengths < high // lengths]
    if total and (total % lengths == 0).any():
        lengths = lengths[total % lengths == 0]
    if len(lengths) == 0:
        return None
    epochs = rows.updates // lengths[len(lengths) // 2]
    firsts = np.flatnonzero(np.diff(epochs, prepend=-1))
    if not np.isin(edges, firsts).all():
        return None
    return Staircase(rows._replace(updates=epochs).take(firsts), (int(lengths[0]), int(lengths[-1])))


def in_updates(found: Fit, steps: Staircase) -> Fit:
    """A fit in epochs as one in updates, where the rows pin an epoch's length."""
    lengths = steps.lengths
    if steps.warms_by_update:
        habit = "the warmup moves at each update and the decay once an epoch"
        found = replace(found, notes=(*found.notes, f"{habit.capitalize()}."), beyond_spec=habit)
    length = within("every", roundest(*lengths, whole=True), *lengths)
    values: dict[str, Any] = {key: value for key, value in found.values.items() if key not in _LENGTH_KEYS}
    extras = {f"{key}_epochs": found.values[key] for key in ("warmup", "total") if key in found.values}
    if length:
        values |= {key: round(value * length, 6) for key, value in found.values.items() if key in _LENGTH_KEYS}
        values["updates_per_epoch"] = length
    if lengths[0] < lengths[1]:
        extras["updates_per_epoch_range"] = list(lengths)
    kept = {
        key: value for key, value in found.extras.items() if key not in (*_LENGTH_KEYS, "warmup_slope") or not value
    }
    return replace(found, values=values | {"indexed_by": "epochs"}, extras=kept | extras)
