"""How many updates a checkpoint has behind it, which it may state in several ways or in none."""

from dataclasses import dataclass

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.stepping import epoch_tick
from lrsched_cli.errors import MissingFacts, NoVerdict
from lrsched_cli.evidence.records import Checkpoint, OptimizerState
from lrsched_cli.spelling import option, option_name


@dataclass(frozen=True)
class Progress:
    schedule: Schedule
    saved: Checkpoint
    step: int | None  # as the user gives it

    def counted(self, optimizer: OptimizerState) -> tuple[int, str]:
        """The updates done, and where that count comes from."""
        saved, scheduler = self.saved, optimizer.scheduler
        if self.step is not None:
            return self.step, option_name("step")
        counts = [each.step for each in (optimizer, *saved.optimizers) if each.step is not None]
        is_overruled = counts and counts[0] and self._may_stand_for(counts[0])
        if saved.step is not None and not is_overruled:
            return saved.step, saved.step_key
        if counts:
            return counts[0], "the optimizer's count"
        if scheduler and scheduler.own_state is not None and scheduler.counter is not None:
            return scheduler.counter, "lrsched's own count"
        length = epoch_tick(self.schedule)
        if length and saved.epoch is not None:
            return self._from_epoch(saved.epoch, length, scheduler.counter if scheduler else None), "epoch"
        raise MissingFacts(f"{saved.name}: does not say how many updates are done. Pass {option('step')}.", ["step"])

    def _from_epoch(self, epoch: int, length: int, counter: int | None) -> int:
        """A saved epoch is the number of epochs done, or the index of the last. The scheduler's counter may tell."""
        as_number, as_index = epoch * length, (epoch + 1) * length
        if counter in (epoch + 1, as_index):
            return as_index
        if counter == as_number and counter > epoch:
            return as_number
        raise MissingFacts(
            f"{self.saved.name}: says only that the epoch is {epoch:,}. Pass {option('step', as_number)} if that many "
            f"epochs are done, or {option('step', as_index)} if it is the last one's index from 0.",
            ["step"],
        )

    def _may_stand_for(self, updates: int) -> bool:
        """Whether a hand-written loop's step may be the index of the last of so many updates, or their microbatches."""
        microbatches = updates * (self.schedule.batches.first.accumulation or 1)
        others = {updates - 1, microbatches - 1, microbatches} - {updates}
        return not self.saved.step_counts_updates and self.saved.step in others

    def refuse_if_unclear(self, counter: int) -> None:
        has_own_count = any(optimizer.step is not None for optimizer in self.saved.optimizers)
        if self.step is None and not has_own_count and counter and self._may_stand_for(counter):
            raise NoVerdict(
                f"{self.saved.name}: {self.saved.step_key} is {self.saved.step:,} and the scheduler's counter "
                f"{counter:,}. That is healthy if the first counts from 0 or counts microbatches, and the optimizer "
                f"has no count to settle it. Pass {option('step')} with the updates done."
            )
