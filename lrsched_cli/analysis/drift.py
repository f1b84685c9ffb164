"""Find a change in the data consumed per update, from a log's count of examples, tokens or epochs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.evidence.precision import digits_of, half_step, written_forms
from lrsched_cli.evidence.records import Counter

_MIN_INTERVALS = 5


def usable_counter(counters: Mapping[str, Counter]) -> tuple[str, Counter] | None:
    """The most exact running count that the log has."""
    for kind in ("examples", "batch", "tokens", "epochs"):
        counter = counters.get(kind)
        if counter is None or len(counter.steps) <= _MIN_INTERVALS:
            continue
        if kind == "batch":
            totals = np.cumsum(counter.values * np.diff(counter.steps, prepend=counter.steps[0]))
            return kind, counter._replace(values=totals)
        moves = np.diff(counter.values)
        # A count for each update, not a running one, goes down about as often as up.
        if (moves > 0).sum() >= max(_MIN_INTERVALS, 10 * int((moves < 0).sum())):
            return kind, counter
    return None


def find_drift(batches: Batches, kind: str, counter: Counter) -> dict[str, Any] | None:
    """The facts of a batch drift: where it begins, and the actual batch over the intended one."""
    steps, paces, noise = _paces(batches, kind, counter)
    if len(paces) < _MIN_INTERVALS:
        return None
    logs = np.log(paces)
    # The running sum of departures from the mean is farthest from zero where the pace changes. An epoch
    # count also jumps at such a resume, so outliers are clipped first.
    logs = np.clip(logs, *np.sort(logs)[[1, -2]])
    sums = np.abs(np.cumsum(logs - logs.mean()))[:-1]
    split = int(sums.argmax()) + 1
    before, after = paces[:split], paces[split:]
    slow, fast = sorted((before, after), key=_middle)
    # Short last batches only ever lower the pace, so the slower side must stay clear of the faster one's middle.
    ceiling = np.sort(slow)[len(slow) - 1 - len(slow) // 20]  # but for one interval in twenty
    if len(slow) >= 3 and len(fast) >= 2 and ceiling * (1 + noise) < _middle(fast):
        factor = _tidy(_middle(after) / _middle(before))
        return {"at_update": int(steps[split]), "factor": factor, "counter": counter.name}
    pace = float(np.sort(paces)[len(paces) * 3 // 4])  # that of full batches
    if kind == "examples" and _is_another_batch(batches, pace):
        return {"at_update": 0, "factor": _tidy(pace), "counter": counter.name}
    return None


def _paces(batches: Batches, kind: str, counter: Counter) -> tuple[Ints, Floats, float]:
    """The steps that start each interval, its count over the intended examples, and how much that may wobble."""
    # A rounded count is most exact on the row where it ticks over.
    ticks = np.flatnonzero(np.diff(counter.values, prepend=-np.inf))
    ticks = ticks[1:] if len(ticks) < len(counter.values) else ticks
    steps, counts = counter.steps[ticks], counter.values[ticks]
    error = 0.0
    if kind == "epochs" and len(ticks) > 1:
        written = [digits_of(text.removesuffix(".0")) for text in written_forms(counts)]
        digits, decimals = (max(column) for column in zip(*written, strict=True))
        quantum = max(10.0**-decimals, 2 * float(half_step(counts.max(), digits)), 2e-7 * counts.max())
        row_gap, step_gap = _middle(np.diff(counter.steps)), _middle(np.diff(steps))
        error = min(quantum / max(_middle(np.abs(np.diff(counts))), 1e-300), row_gap / step_gap)
    stride = max(1, int(np.ceil(error / 0.05)))
    steps, counts = steps[::stride], counts[::stride]
    paces = np.diff(counts) / np.diff(batches.progress(steps))
    steps, paces = steps[:-1][paces > 0], paces[paces > 0]
    # Padding makes the tokens of a batch vary, a planned batch change blurs one interval, and so on.
    wobble = _middle(np.abs(np.diff(np.log(paces)))) if len(paces) > 1 else 0
    return steps, paces, 0.01 + 2 * error / stride + (min(4 * wobble, 0.5) if kind == "tokens" else 0)


def _is_another_batch(batches: Batches, pace: float) -> bool:
    """Whether a steady pace contradicts the intended batch. A loop may count one worker's examples only."""
    stage = batches.first
    if not stage.global_batch or abs(pace * (stage.workers or 1) - 1) < 0.1:
        return False
    microbatches = pace * stage.global_batch / (stage.batch_size or stage.global_batch)
    return pace > 1.01 or pace < 0.6 or (pace < 0.9 and abs(microbatches - round(microbatches)) < 1e-9)


def _middle(values: Any) -> float:
    return float(np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2])


def _tidy(factor: float) -> float:
    return float(f"{factor:.4g}")
