"""`lrsched_cli.check_resume`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrsched_cli.analysis.resume.result import Resume
from lrsched_cli.api.counts import update_number
from lrsched_cli.api.plans import PathLike, PlanLike, default_file, is_named, source_of
from lrsched_cli.api.releases import as_releases
from lrsched_cli.api.results import Result
from lrsched_cli.api.verdicts import attempts_data, verdict_data
from lrsched_cli.core.batches import Batches
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.values import brief
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option, option_name, spelled

if TYPE_CHECKING:
    from lrsched_cli.evidence.records import Checkpoint

_OWN_CONFIG = "This is the checkpoint's own config. To check a plan that has changed since, pass the new one."


@dataclass(frozen=True, repr=False)
class ResumeResult(Result):
    """False if a fault was found."""

    _summary_keys = ("ok", "cause", "updates_done", "expected_lr")
    plan_source: Source
    details: Resume
    batches_so_far: Batches  # those of the plan that the checkpoint was saved under, where it says

    def __bool__(self) -> bool:
        return self.details.verdict is None or self.details.verdict.ok

    @property
    def all_notes(self) -> list[str]:
        done, total = self.details.updates_done, self.plan_source.schedule.total
        if done < total:
            return list(self.details.notes)
        how = spelled(command="rescale --at N --to total=T2", python="rescale(plan, at=, total=)")
        ended = (
            f"Update {done:,} is {'at' if done == total else 'past'} the end of the run, T = {total:,}, so nothing "
            f"is left to resume. To train on, extend it with {how}."
        )
        return [ended, *self.details.notes]

    def _data(self) -> dict[str, Any]:
        resume, schedule, done = self.details, self.plan_source.schedule, self.details.updates_done
        scheduler = resume.optimizer.scheduler if resume.optimizer else None
        return verdict_data(resume.verdict, resume.groups) | {
            "updates_done": done,
            "expected_lr": resume.expected_lr,
            "found_lr": resume.found_lr,
            "previous_lr": schedule.lr(done - 1) if done else None,
            "following_lr": schedule.lr(done + 1),
            "examples": int(self.batches_so_far.consumed(done)) if self.batches_so_far.first.global_batch else None,
            "scheduler_counter": scheduler.counter if scheduler else None,
            "source": self.plan_source.name,
            "notes": self.all_notes,
            "tried": attempts_data(resume.verdict),
        }


def check_resume(
    plan: PlanLike = None,
    *,
    step: int | str | None = None,
    lr: float | str | None = None,
    checkpoint: PathLike | None = None,
    optimizer: str | None = None,
    rate_from_step: bool = False,
    fallback: PlanLike = None,
    **keys: Any,
) -> ResumeResult:
    """The rate that a resume must continue with after `step` updates, and a verdict on `lr` or on a checkpoint.

    Without `plan`, the config that the checkpoint carries is used, or else `fallback`, or else a default file in the
    checkpoint's folder. Without `step`, a run's folder as `plan` is the checkpoint too. `keys` are those of `load`.
    """
    done = update_number(step, "step")
    if checkpoint is not None and lr is not None:
        raise LrschedError(f"{option('lr')} and {option('checkpoint')} both give the rate to check. Pass one of them.")
    # The readers and the engine are imported late, since a plain step needs neither.
    if checkpoint is not None:
        from lrsched_cli.evidence.checkpoints import read_checkpoint

        saved = _with_optimizer(read_checkpoint(Path(checkpoint)), optimizer)
        fallback = default_file(Path(checkpoint)) if fallback is None else fallback
        return _of_checkpoint(saved, plan, keys, fallback, done, rate_from_step)
    if done is None and (held := _checkpoint_in(plan)):  # a run's folder says where it stands
        found = _of_checkpoint(_with_optimizer(held, optimizer), None, keys, plan, None, rate_from_step)
        if lr is None:
            return found
        done = found.details.updates_done
    if done is None:
        message = f"say where the run stands. Pass {option('step')} with the updates done, or {option('checkpoint')}."
        raise MissingFacts(message, ["step"])
    source = source_of(plan if is_named(plan, keys) else fallback, **keys)
    if lr is None:
        return ResumeResult(source, Resume(done, source.schedule.lr(done)), source.schedule.batches)
    from lrsched_cli.analysis.resume.typed_rate import check_rate

    source, resume = _under_any_release(source, lambda each: check_rate(each.schedule, done, lr))
    return ResumeResult(source, resume, source.schedule.batches)


def _under_any_release(source: Source, check: Callable[[Source], Resume]) -> tuple[Source, Resume]:
    """A fault stands only if no other release that may have run would clear it."""
    resume = check(source)
    if resume.verdict and not resume.verdict.ok:
        for other in as_releases(source, source.open_releases):
            if (theirs := check(other)).verdict and theirs.verdict.ok:
                return other, replace(theirs, notes=(*theirs.notes, f"That is the rate of {other.title}."))
    return source, resume


def _checkpoint_in(plan: PlanLike) -> Checkpoint | None:
    from lrsched_cli.evidence.checkpoints import read_checkpoint

    if isinstance(plan, str | os.PathLike) and Path(plan).is_dir():
        with suppress(LrschedError):
            return read_checkpoint(Path(plan))
    return None


def _with_optimizer(saved: Checkpoint, name: str | None) -> Checkpoint:
    if name is None:
        return saved
    chosen = tuple(each for each in saved.optimizers if each.name.lower() == name.lower())
    if not chosen:
        names = ", ".join(brief(each.name) for each in saved.optimizers) or "none"
        raise LrschedError(f"{option_name('optimizer')} is {brief(name)}: the optimizers in {saved.name} are {names}.")
    return replace(saved, optimizers=chosen)


def _of_checkpoint(
    saved: Checkpoint, plan: PlanLike, keys: dict[str, Any], fallback: PlanLike, done: int | None, rate_from_step: bool
) -> ResumeResult:
    from lrsched_cli.analysis.resume.checkpoint import check_checkpoint
    from lrsched_cli.api.carried import edit_between, intended_plan, readable_plan

    source = intended_plan(plan, keys, saved.plan, fallback, saved.name)
    is_own = saved.plan is not None and not is_named(plan, keys)
    old = readable_plan(saved.plan) if saved.plan and not is_own else None
    edit = edit_between(old, source, None) if old else None
    is_stateless = rate_from_step or source.needs_no_scheduler_state
    source, resume = _under_any_release(
        source, lambda each: check_checkpoint(each.schedule, saved, done, rate_from_step=is_stateless, edit=edit)
    )
    batches = old.schedule.batches if old and old.schedule.batches.first.global_batch else source.schedule.batches
    return ResumeResult(source, replace(resume, notes=(*resume.notes, _OWN_CONFIG)) if is_own else resume, batches)
