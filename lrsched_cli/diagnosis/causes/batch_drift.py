"""The data consumed per update changes, as a log's count of examples, tokens or epochs shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.cause import Cause
from lrsched_cli.evidence.records import ALL, Track, are_whole
from lrsched_cli.evidence.tables.precision import digits_of, half_step, written_forms

_MIN_INTERVALS = 5
_RISES_FOR_EACH_FALL = 10  # in a running count, which falls only at a resume
_LEAST_CHANGE = 0.01
_MOST_ROUNDING = 0.05  # of an interval's count; coarser intervals are merged
_MOST_WOBBLE = 0.5
_EXACT_DECIMALS = 9
_CHANGES_AT_A_RESUME = 2  # of the pace: a leap, and then the new pace
_NEAR_THE_CHANGE = 3  # intervals
_ABRUPT_SHARE = 0.7  # of a change in the pace, that must come within those intervals
_TOKEN_WOBBLES = 4  # a change must be so many times the usual one between two intervals
_FEWEST_SLOW, _FEWEST_FAST = 3, 2  # intervals on either side of a change; the slow ones may be short last batches
_NEAR_ONE_WORKER = 0.1
# Short last batches may lower a healthy pace by some tenths, but not to a whole number of microbatches.
_SLOWEST_PACE, _SLOWEST_WHOLE_PACE = 0.6, 0.9


class Consumption(NamedTuple):
    """A running count of data, and whether it counts examples, tokens or epochs."""

    kind: str
    track: Track
    steps: Ints  # that start each interval
    paces: Floats  # each interval's count over the intended examples
    noise: float  # how much those may wobble


@dataclass(frozen=True, kw_only=True)
class BatchDrift(Cause):
    code = "batch_drift"
    factor: float  # the actual batch over the intended one
    counter: str | None = None  # the column that shows it

    @classmethod
    def find(cls, batches: Batches, consumed: Consumption) -> "BatchDrift | None":
        paces, noise = consumed.paces, consumed.noise
        if paces.min() * (1 + noise) < paces.max():  # else no split can differ, and the search is spared
            split = _likeliest_change(paces)
            before, after = paces[:split], paces[split:]
            if _differ(before, after, noise) and (consumed.kind != "tokens" or _is_abrupt(before, after)):
                factor = _tidy(_middle(after) / _middle(before))
                return cls(at_update=int(consumed.steps[split]), factor=factor, counter=consumed.track.name)
        if consumed.kind != "examples":
            return None
        full_batches = float(np.sort(paces)[len(paces) * 3 // 4])
        if _is_another_batch(batches, full_batches):
            return cls(at_update=0, factor=_tidy(full_batches), counter=consumed.track.name)
        return None

    def symptom(self) -> str:
        return f"Each update consumes {self.factor:.4g} times the intended data, so the schedule moves by example."

    def fix(self) -> str:
        return "Restore batch size x accumulation x workers, or re-plan from that update with `rescale`."


def consumption(batches: Batches, counters: Mapping[str, Track]) -> Consumption | None:
    """The surest running count of a log that is long and fine enough to show a change."""
    found = (_in_intervals(batches, kind, track) for kind, track in _running_counts(counters))
    return next((each for each in found if len(each.paces) >= _MIN_INTERVALS), None)


def _running_counts(counters: Mapping[str, Track]) -> Iterator[tuple[str, Track]]:
    """Tokens also change with the lengths of the examples, so they come after an epoch that has fractions."""
    epochs = counters.get("epochs")
    has_fractions = epochs is not None and not are_whole(epochs.values)
    less_sure = ("epochs", "tokens") if has_fractions else ("tokens", "epochs")
    for kind in ("examples", "batch", *less_sure):
        track = counters.get(kind)
        if track is None or len(track.steps) <= _MIN_INTERVALS:
            continue
        if kind == "batch":
            totals = np.cumsum(track.values * np.diff(track.steps, prepend=track.steps[0]))
            yield kind, track._replace(values=totals)
            continue
        earlier, later = track.values[:-1], track.values[1:]
        rises, falls = int(np.count_nonzero(later > earlier)), int(np.count_nonzero(later < earlier))
        if rises >= max(_MIN_INTERVALS, _RISES_FOR_EACH_FALL * falls):
            yield kind, track


def _in_intervals(batches: Batches, kind: str, track: Track) -> Consumption:
    # A rounded count is most exact on the row where it ticks over.
    is_tick = track.values[1:] != track.values[:-1]
    ticks = ALL if is_tick.all() else np.flatnonzero(is_tick) + 1
    steps, counts = track.steps[ticks], track.values[ticks]
    error = _rounding_error(track, steps, counts) if kind == "epochs" and len(steps) > 1 else 0.0
    stride = max(1, int(np.ceil(error / _MOST_ROUNDING)))
    steps, counts = steps[::stride], counts[::stride]
    paces = np.diff(counts) / np.diff(batches.progress(steps))
    rising = ALL if (paces > 0).all() else paces > 0
    steps, paces = steps[:-1][rising], paces[rising]
    noise = _LEAST_CHANGE + 2 * error / stride
    if kind == "tokens" and len(paces) > 1:  # padding makes the tokens of a batch vary
        noise += min(_TOKEN_WOBBLES * _middle(np.abs(np.diff(np.log(paces)))), _MOST_WOBBLE)
    return Consumption(kind, track, steps, paces, noise)


def _rounding_error(track: Track, steps: Ints, counts: Floats) -> float:
    """As a share of the count from one tick to the next."""
    moves = np.diff(track.values).round(_EXACT_DECIMALS)
    if moves.min() > 0 and np.count_nonzero(moves[1:] != moves[:-1]) <= _CHANGES_AT_A_RESUME:
        return 0.0  # rounding would make the count move unevenly throughout
    written = [digits_of(text.removesuffix(".0")) for text in written_forms(counts)]
    digits, decimals = (max(column) for column in zip(*written, strict=True))
    float32_step = 2e-7 * counts.max()
    quantum = max(10.0**-decimals, 2 * float(half_step(counts.max(), digits)), float32_step)
    by_value = quantum / max(_middle(np.abs(np.diff(counts))), 1e-300)
    by_row = _middle(np.diff(track.steps)) / _middle(np.diff(steps))
    return float(min(by_value, by_row))


def _likeliest_change(paces: Floats) -> int:
    """The running sum of departures from the mean is farthest from zero where the pace changes."""
    logs = np.log(paces)
    logs = np.clip(logs, *np.sort(logs)[[1, -2]])  # an epoch count also leaps at such a resume
    return int(np.abs(np.cumsum(logs - logs.mean()))[:-1].argmax()) + 1


def _differ(before: Floats, after: Floats, noise: float) -> bool:
    """Short last batches only ever lower the pace, so the slower side must stay clear of the faster one's middle."""
    slow, fast = sorted((before, after), key=_middle)
    ceiling = np.sort(slow)[len(slow) - 1 - len(slow) // 20]  # but for one interval in twenty
    return len(slow) >= _FEWEST_SLOW and len(fast) >= _FEWEST_FAST and bool(ceiling * (1 + noise) < _middle(fast))


def _is_abrupt(before: Floats, after: Floats) -> bool:
    """A batch changes at once. Tokens that grow by degrees come from longer examples."""
    whole = np.log(_middle(after) / _middle(before))
    near = np.log(_middle(after[:_NEAR_THE_CHANGE]) / _middle(before[-_NEAR_THE_CHANGE:]))
    return bool(near / whole >= _ABRUPT_SHARE)


def _is_another_batch(batches: Batches, pace: float) -> bool:
    """Whether a steady pace contradicts the intended batch."""
    stage = batches.first
    counts_one_worker = abs(pace * (stage.workers or 1) - 1) < _NEAR_ONE_WORKER
    if not stage.global_batch or counts_one_worker:
        return False
    microbatches = pace * stage.global_batch / (stage.batch_size or stage.global_batch)
    is_whole = abs(microbatches - round(microbatches)) < 1e-9
    return pace > 1 + _LEAST_CHANGE or pace < _SLOWEST_PACE or (pace < _SLOWEST_WHOLE_PACE and is_whole)


def _middle(values: Any) -> float:
    # np.partition is many times slower where most values are equal, as they are here.
    return float(np.sort(values)[(len(values) - 1) // 2])


def _tidy(factor: float) -> float:
    return float(f"{factor:.4g}")
