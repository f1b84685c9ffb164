"""`rescale` as a whole: from a source and the user's targets to a checked spec, and what to tell them about it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lrsched_cli.analysis.compare import View, by_example
from lrsched_cli.analysis.rescale.cooldown import branched
from lrsched_cli.analysis.rescale.framework_keys import Edits, framework_edits, processes_per_worker, without_lag
from lrsched_cli.analysis.rescale.own_clock import own_clock_of, rekeyed
from lrsched_cli.analysis.rescale.plan import SCALE_RULES, Rounded, replan
from lrsched_cli.core.batches import Exact, Stage
from lrsched_cli.core.phases import PHASE_SHAPES, Cooldown
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.values import BadValue, checked, one_of
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.source import Source
from lrsched_cli.sources.spec.from_schedule import plan_of
from lrsched_cli.sources.spec.keys import BATCH_KEYS, KEYS, known_key
from lrsched_cli.sources.spec.lengths import Length
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import flag_name, option, option_name, spelled

TARGETS = {**BATCH_KEYS, "total": KEYS["total"]}


@dataclass(frozen=True)
class Change:
    """A new plan, and how it relates to the old one."""

    source: Source
    at: int
    spec: Mapping[str, Any] | None  # None if only the framework's own keys can state the curve
    after: Schedule
    rounded: tuple[Rounded, ...]
    by_example: View | None  # None on the epoch clock, or if the length or the peak was changed on purpose
    keeps_epochs: bool  # whether it keeps the rate in each epoch instead
    same_batch_accumulation: Fraction | None  # what would keep the old global batch
    edited_lr: float | None  # the rate at `at` if the source's total were simply edited
    rule: str | None
    processes_per_worker: int
    edits: Edits | None  # to the framework's own file; None for a spec, or if it cannot express the plan
    cooldown: Cooldown | None = None

    @property
    def moved_decays(self) -> list[tuple[str, int, int]]:
        """Each decay after a plateau that now starts at another update: its name, and the old and new start."""
        old, new = (_decay_starts(schedule) for schedule in (self.source.schedule, self.after))
        moved = [(name, start, new[name]) for name, start in old.items() if new.get(name, start) != start]
        return [] if self.cooldown else moved

    def batch_of(self, schedule: Schedule) -> Stage:
        """The batch to show. A framework on its own clock may take its first updates to grow the accumulation."""
        return schedule.batches.stages[-1] if self.spec is None else schedule.batches.stage_at(self.at)

    @property
    def keys(self) -> Mapping[str, Any] | None:
        """The framework's own keys to change."""
        return self.edits.keys if self.edits else None

    @property
    def warmup_caveat(self) -> str:
        """How those keys fall short of the plan, if they do."""
        return self.edits.caveat if self.edits else ""

    def key_as_written(self, key: str) -> str:
        """One of `keys` as the framework's users write it."""
        return flag_name(key) if self.edits and self.edits.as_flags else key


def _decay_starts(schedule: Schedule) -> dict[str, int]:
    if schedule.is_phased:
        starts = {name: first for first, name in schedule.phases if name.startswith("decay")}
    else:
        starts = {} if schedule.decay_start is None else {"decay": schedule.decay_start}
    return {name: start for name, start in starts.items() if start != schedule.warmup}


def change_plan(
    source: Source,
    targets: Mapping[str, Any],
    at: int | str = 0,
    rule: str | None = None,
    *,
    cooldown: int | str | None = None,
    decay: str | None = None,
) -> Change:
    """Re-plan a source from the length `at` on, for `targets`: some of the `TARGETS`, each a number or text.

    With a `rule`, one of `SCALE_RULES`, the rate follows the change of batch. With a `cooldown`, the run then falls
    to its floor over that length, in the shape `decay`.
    """
    batch = _parsed(targets, may_be_empty=cooldown is not None)
    length = batch.pop("total", None)
    if rule is not None:
        rule = checked(one_of(SCALE_RULES), rule, option_name("scale_lr"))
    if rule and not batch:
        add = spelled(command="Add --to", python="Add")
        raise LrschedError(
            f"{option_name('scale_lr')} follows a change of batch. {add} batch_size=, accumulation= or workers=."
        )
    at = _end_of(checked(KEYS["total"], at, option_name("at")), 0, source.schedule, option_name("at"))
    fall, shape = _cooldown(cooldown, decay, at, has_total=length is not None)
    plan = _plan(source, at, needs_batch=bool(batch))
    if plan is None:
        return _without_a_spec(source, batch, length, rule, is_under_way=at > 0)

    def total(rebatched: Plan) -> Exact:
        if lacking := length.lacks(rebatched.batches):
            raise _missing(f"{_target('total')} counts {length.unit}", lacking)
        updates: Fraction = length.updates(rebatched.batches, rebatched.final_total)
        return updates if length.unit == rebatched.unit == "epochs" else math.ceil(updates)

    new_epoch = _framework_epoch(source, batch) if plan.batches.stated_epoch else None
    replanned = replan(
        plan, batch=batch, total=total if length else None, at=at, rule=rule, new_epoch=new_epoch, goes_on=bool(fall)
    )
    new, branch = replanned.plan, None
    if fall:
        end = _end_of(fall, at, new.schedule() if batch else source.schedule, option_name("cooldown"))
        new, branch = branched(new, at, end, shape)
    spec = spec_values(new)
    # What is reported is what the written spec reads back as.
    after = plan_from("the new plan", spec).schedule()
    edited_lr = None
    if length and at and not source.is_code:  # a total only cuts a script's run short
        with suppress(LrschedError):
            edited_lr = revised(source, {"total": after.total}).schedule.lr(at)
    keeps_curve, counts_epochs = not (length or rule or fall), plan.unit == "epochs"
    return Change(
        source=source,
        at=at,
        spec=spec,
        after=after,
        rounded=() if fall else replanned.rounded,
        by_example=by_example(source.schedule, after) if keeps_curve and not counts_epochs else None,
        keeps_epochs=keeps_curve and counts_epochs,
        same_batch_accumulation=_same_batch_accumulation(plan.batches.stage_at(at), after.batches.stage_at(at)),
        edited_lr=edited_lr,
        rule=rule,
        processes_per_worker=processes_per_worker(source),
        edits=None if new.phases or new.cooldowns else framework_edits(source, new, after, at),
        cooldown=branch,
    )


def _without_a_spec(
    source: Source, batch: Mapping[str, Any], total: Length | None, rule: str | None, *, is_under_way: bool
) -> Change:
    """The change in the keys of a framework that has a clock of its own. Any other such source is refused."""
    clock = own_clock_of(source)
    if clock is None or is_under_way:
        curve = "custom curve, which follows no formula" if source.schedule.has_table else "curve"
        when = " once it is under way" if clock else ""
        raise LrschedError(
            f"{source.title}: a spec cannot express this {curve}, so it cannot be rescaled exactly{when}. To keep it, "
            "keep the global batch, by changing the accumulation along with the workers or the batch size."
        )
    after, edits = rekeyed(source, clock, batch, total, rule)
    before = source.schedule
    keeps_curve, counts_epochs = not (total or rule), source.at_epoch_ends is not None
    same_batch = _same_batch_accumulation(before.batches.stages[-1], after.batches.stages[-1])
    return Change(
        source=source,
        at=0,
        spec=None,
        after=after,
        rounded=(),
        by_example=by_example(before, after) if keeps_curve and not counts_epochs else None,
        keeps_epochs=keeps_curve and counts_epochs,
        same_batch_accumulation=same_batch if counts_epochs else None,
        edited_lr=None,
        rule=rule,
        processes_per_worker=1,
        edits=edits,
    )


def _end_of(length: Length, start: int, run: Schedule, name: str) -> int:
    """The first whole update at or past the end of a length that begins at `start`."""
    if lacking := length.lacks(run.batches):
        raise _missing(f"{name} counts {length.unit}", lacking)
    return math.ceil(length.end_from(start, run.batches, run.total))


def _cooldown(length: object, decay: str | None, at: int, *, has_total: bool) -> tuple[Length | None, str | None]:
    name = option_name("cooldown")
    if length is None:
        if decay is not None:
            raise LrschedError(f"{option_name('decay')} is the shape of a cooldown. Pass {name} too.")
        return None, None
    if has_total:
        raise LrschedError(f"{name} and {_target('total')} both say where the run ends. Pass one of them.")
    if not at:
        raise LrschedError(f"{name} branches off a run. Pass {option('at')} with where it starts, after update 0.")
    shape = None if decay is None else checked(one_of(PHASE_SHAPES), decay, option_name("decay"))
    return checked(KEYS["total"], length, name), shape


def _framework_epoch(source: Source, batch: Mapping[str, int]) -> int | None:
    """The updates in an epoch at the new batch, if a framework rounds them by a rule of its own."""
    if not source.framework or "updates_per_epoch" in source.overrides.flags:
        return None
    return revised(source, batch).schedule.batches.updates_per_epoch


def _parsed(targets: Mapping[str, Any], *, may_be_empty: bool) -> dict[str, Any]:
    try:
        named = {known_key(key, TARGETS): value for key, value in targets.items() if value is not None}
    except BadValue as error:
        raise LrschedError(f"{spelled(command='--to', python='rescale()')}: {error}") from None
    if not (named or may_be_empty):
        pass_ = spelled(command="Pass --to with", python="Pass")
        raise LrschedError(
            f"say what changes. {pass_} batch_size=, accumulation=, workers= or total=. "
            f"To branch a cooldown, pass {option('cooldown')}."
        )
    return {key: checked(TARGETS[key], value, _target(key)) for key, value in named.items()}


def _target(key: str) -> str:
    return spelled(command=f"--to {key}", python=key)


def _missing(reason: str, keys: list[str]) -> MissingFacts:
    """Facts about the old plan. In Python they go to `load`, since the keywords of `rescale` are the new values."""
    options = " and ".join(map(option, keys))
    return MissingFacts(f"{reason}. Pass {spelled(command=options, python=f'{options} to load(...)')}.", keys)


def _same_batch_accumulation(old: Stage, new: Stage) -> Fraction | None:
    if not (old.examples and new.examples) or old.examples == new.examples:
        return None
    return Fraction(old.examples * (new.accumulation or 1), new.examples)


def _plan(source: Source, at: int, *, needs_batch: bool) -> Plan | None:
    plan = source.plan or plan_of(source.schedule)
    if plan is None and (meant := without_lag(source, source.schedule, at)):
        plan = plan_of(meant)
    if plan is None:
        return None
    first = plan.batches.first
    unknown = [key for key in ("batch_size", "workers") if getattr(first, key) is None]
    if unknown and (needs_batch or plan.batches.varies):
        raise _missing(f"{source.name}: the present batch is not known", unknown)
    if unknown and source.plan is None:
        # A spec would take unknown workers for one, so it gets no batch at all.
        plan = plan.with_stages([Stage()])
    return plan
