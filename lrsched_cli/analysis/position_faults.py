"""Hypotheses in which the scheduler has the intended curve and is at the wrong place on it."""

from collections.abc import Iterator

import numpy as np

from lrsched_cli.analysis.case import Case, Explanation, Positions
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.sampling import distinct, grid, landmarks
from lrsched_cli.core.segments import Ints

_MAX_FACTOR = 1024
_MAX_CANDIDATES = 1 << 20
_MAX_RESTARTS = 200
_MAX_SKIP_EVENTS = 20_000


def most_skips(update: int) -> int:
    """A loss scaler skips some updates while it settles, then a few in a hundred at worst."""
    return 32 + update // 20


def off_by_one(case: Case) -> Iterator[Explanation]:
    for offset in (1, -1):
        yield from _explain(case, np.add, offset, "off_by_one", 1, offset=offset)


def never_stepped(case: Case) -> Iterator[Explanation]:
    yield from case.explain_positions(np.zeros_like, "never_stepped", 1.2)


def _hurried(case: Case, factor: int, lead: int, cause: str, cost: float) -> Iterator[Explanation]:
    yield from case.explain_positions(lambda t: factor * t + lead, cause, cost, factor=factor)


def _speeds(case: Case) -> Iterator[tuple[int, int, str, float]]:
    """The speed-ups that the batch suggests: steps per update, steps before update 0, the cause and its cost."""
    stage = case.schedule.batches.stage_at(case.onset)
    accumulation, workers = stage.accumulation or 1, stage.workers or 1
    # A rate read as the update runs has seen K - 1 microbatches of it; one read before it has seen none.
    leads = (1, 0) if case.evidence.holds == "applied" else (0, 1)
    if accumulation > 1:
        for rank, lead in enumerate(leads):
            yield accumulation, lead * (accumulation - 1), "per_microbatch", 1.1 + rank / 2
    if workers > 1:
        yield workers, 0, "per_worker", 1.15
        if accumulation > 1:
            yield from (
                (accumulation * workers, lead * (accumulation - 1) * workers, "per_microbatch", 1.8) for lead in leads
            )


def too_often(case: Case) -> Iterator[Explanation]:
    for speed in _speeds(case):
        yield from _hurried(case, *speed)


def too_often_from_some_update(case: Case) -> Iterator[Explanation]:
    for factor, lead, cause, cost in _speeds(case) if case.size > 1 else ():

        def positions(start: Ints | int, t: Ints, factor: int = factor, lead: int = lead) -> Ints:
            return np.where(t >= start, start + factor * (t - start) + lead, t)

        if start := case.solve(_up_to(case.onset, 1)[::-1], positions):
            yield from _explain(case, positions, start, cause, cost + 1.6, factor=factor, at_update=start)


def too_often_by_another_factor(case: Case) -> Iterator[Explanation]:
    suggested = {speed[0] for speed in _speeds(case)}
    factors = np.array([factor for factor in range(2, _MAX_FACTOR + 1) if factor not in suggested])
    if factor := case.solve(factors, np.multiply):
        yield from _hurried(case, factor, 0, "per_worker", 2.9)
        if case.evidence.holds == "next":
            yield from _hurried(case, factor, 0, "per_microbatch", 2.95)
    if factor := case.solve(factors, lambda f, t: f * t + f - 1):
        yield from _hurried(case, factor, factor - 1, "per_microbatch", 2.85)


def too_slowly(case: Case) -> Iterator[Explanation]:
    if factor := case.solve(np.arange(2, _MAX_FACTOR + 1), _slowed):
        lengths = {"warmup_updates": case.schedule.warmup * factor, "total_updates": case.schedule.total * factor}
        cost = 2.2 if any(factor == speed[0] for speed in _speeds(case)) else 2.8
        yield from _explain(case, _slowed, factor, "stretched", cost, factor=factor, **lengths)


def _slowed(factor: Ints | int, t: Ints) -> object:
    return t / factor


def per_epoch(case: Case) -> Iterator[Explanation]:
    def positions(length: Ints | int, t: Ints) -> Ints:
        return t // length

    planned = case.schedule.batches.updates_per_epoch
    stated = case.evidence.updates_per_epoch if planned is None else np.array([planned])
    if length := None if stated is None else case.solve(stated, positions):
        yield from _explain(case, positions, length, "per_epoch", 1.4, updates_per_epoch=length)
    elif length := case.solve(_up_to(int(case.updates[-1]) + 1, 2), positions):
        # With no more than one row in an epoch the stairs do not show, and a stretched curve looks the same.
        cost = 2.7 if length > case.interval else 3.2
        yield from _explain(case, positions, length, "per_epoch", cost, updates_per_epoch=length)


def stopped(case: Case) -> Iterator[Explanation]:
    if 0 < case.first_bad < case.size - 1:
        candidates = _up_to(case.onset, int(case.updates[case.first_bad - 1]))
        if stop := case.solve(candidates, np.minimum):
            yield from _explain(case, np.minimum, stop, "never_stepped", 2.3, at_update=stop)


def restarted_just_now(case: Case) -> Iterator[Explanation]:
    """For one rate: the first of a fresh scheduler, or its second."""
    if case.size == 1:
        for position in (0, 1):
            yield from _explain(case, np.minimum, position, "restarted", 1.05)


def restarted(case: Case) -> Iterator[Explanation]:
    starts: list[int] = []
    row = case.first_bad
    while row < case.size:
        update = int(case.updates[row])
        candidates = _up_to(update, starts[-1] + 1 if starts else 2)
        kept, lasted = case.longest_lasting(candidates, lambda r, t: t - r, np.arange(row, case.size), case.schedule)
        if not lasted or len(starts) >= min(_MAX_RESTARTS, 1 + case.size // 3):
            return
        # On a plateau a restart shows only later, so the rows since it must fit it as well.
        options = sorted(kept[::-1][:1000].tolist(), key=significant_digits)[:3] + kept[-1:].tolist()
        start = next((start for start in options if _fits_since(case, start, row)), None)
        if start is None:
            return
        starts.append(start)
        row += lasted
    # Evidence that is a little behind from its first rate on looks more like skipped updates than like a restart.
    interval = case.interval
    is_slight = starts[0] <= (most_skips(case.onset) if interval else max(4, case.onset // 50))
    looks_resumed = case.first_bad or not is_slight or case.onset - starts[0] <= interval < starts[0]
    facts = {"at_update": starts[0], **({"restarted_at": starts} if len(starts) > 1 else {})}
    yield Explanation("restarted", (2 if looks_resumed else 3.4) + (len(starts) > 1), facts)


def _fits_since(case: Case, start: int, row: int) -> bool:
    """Update `start` itself is left out: it keeps the saved rate if the optimizer was loaded last."""
    rows = slice(int(case.updates.searchsorted(start, side="right")), row)
    return bool(case.agrees(case.schedule.lr(case.updates[rows] - start), rows).all())


def skipped_updates(case: Case) -> Iterator[Explanation]:
    lags = case.evidence.skipped if case.evidence.skipped is not None else _least_lags(case)
    if lags is None or not case.agrees(case.schedule.lr(np.maximum(case.updates - lags, 0))).all():
        return
    # A skipped update leaves the scheduler where it was, so it shows in the update after it.
    rises = np.diff(lags, prepend=0)
    rows = np.flatnonzero(rises > 0)[:100]
    at = [max(0, int(case.updates[row]) - back) for row in rows for back in range(min(rises[row], 100), 0, -1)]
    cost = 0.9 if case.evidence.skipped is not None else 2.6 + (len(rows) > 1) * 0.6
    yield Explanation("skipped_updates", cost, {"at_update": at[0], "skipped": int(lags[-1]), "skipped_at": at[:100]})


def _least_lags(case: Case) -> Ints | None:
    """The slowest-growing lag behind the update count that fits each rate in turn."""
    lags, rows = np.zeros(case.size, dtype=np.int64), np.arange(case.size)
    row = case.first_bad
    lag = 0
    for _ in range(_MAX_SKIP_EVENTS):
        update = int(case.updates[row])
        candidates = np.arange(lag + 1, min(update, most_skips(update), lag + 4096) + 1)
        kept, lasted = case.longest_lasting(candidates, _behind, rows[row : row + 1], case.schedule)
        if not lasted:
            return None
        lag = lags[row] = int(kept[0])
        row += case.longest_lasting(kept[:1], _behind, rows[row:], case.schedule)[1]
        if row == case.size:
            # A scheduler that waits never moves back, so a lag must have built up over the updates before.
            positions = case.updates - np.maximum.accumulate(lags)
            return case.updates - np.minimum.accumulate(positions[::-1])[::-1]
    return None


def _behind(lag: Ints | int, t: Ints) -> Ints:
    return t - lag


def jumped(case: Case) -> Iterator[Explanation]:
    rates = case.rates[case.sample]
    # The rate nearest the middle of the range is on a slope, where it pins the position down.
    row = int(case.sample[np.abs(rates - (rates.min() + rates.max()) / 2).argmin()])
    lags = case.updates[row] - _positions_of(case, row)
    lags = lags[(np.abs(lags) > 1) & (lags <= case.onset)]
    if lag := case.solve(lags[np.abs(lags).argsort()], _behind):
        for found in _explain(case, _behind, lag, "jumped", 0, at_update=case.onset, offset=-lag):
            yield found._replace(cost=3.3)


def _positions_of(case: Case, row: int) -> Ints:
    """The updates at which the schedule has a row's rate, found by narrowing down where it crosses that rate."""
    curve = case.curves[-1]
    updates = landmarks(curve, 0, 2 * curve.total)
    while True:
        excess = curve.lr(updates) - case.rates[row]
        side = np.sign(excess) * (np.abs(excess) > case.tolerance[row])
        crossings = np.flatnonzero((side[:-1] * side[1:] <= 0) & (np.diff(updates) > 1))
        if not len(crossings) or len(crossings) > _MAX_CANDIDATES // 16:
            return updates.compress(side == 0)
        finer = np.linspace(updates[crossings], updates[crossings + 1], 17).round()
        updates = distinct(np.concatenate([updates, finer.ravel()]))


def _up_to(last: int, first: int) -> Ints:
    return grid(first, last, _MAX_CANDIDATES)


def _explain(
    case: Case, positions: Positions, value: int, cause: str, cost: float, **facts: object
) -> Iterator[Explanation]:
    return case.explain_positions(lambda t: positions(value, t), cause, cost, **facts)
