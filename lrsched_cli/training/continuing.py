"""Which saved states a run may continue from."""

from dataclasses import dataclass

from lrsched_cli.core.difference import differences
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError


@dataclass(frozen=True)
class Continuing:
    schedule: Schedule
    allow_change: bool
    updates_done: int | None  # as the caller states it, for a state that lrsched did not count
    caller: str  # what takes these arguments

    def check(self, saved: Schedule) -> None:
        if not self.allow_change and (changes := differences(saved, self.schedule)):
            self.require_leave(f"the state was saved under another schedule: {'; '.join(changes)}")

    def require_leave(self, reason: str) -> None:
        if not self.allow_change:
            raise LrschedError(f"{reason}. Pass allow_change=True to {self.caller} to continue under the new one.")
