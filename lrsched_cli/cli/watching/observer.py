"""Take a job's records to the running check, to the comparison of ranks, and to the log."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.job import LiveJob
from lrsched_cli.analysis.running.optimizer import LiveOptimizer
from lrsched_cli.analysis.running.ranks import RankComparison
from lrsched_cli.cli.watching.inbox import Process, Record
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.engine import Verdict
from lrsched_cli.training.probe.lrsched_probe import SKIP, START
from lrsched_cli.training.probe.lrsched_tap import Start


class RateLog:
    """A CSV of the first optimizer's rates. It is opened at the first update, so a failed launch spares an old one."""

    def __init__(self, path: Path) -> None:
        self.path, self.groups = path, 0
        self._file: TextIO | None = None

    def add(self, update: int, rates: list[float]) -> None:
        if self._file is None:
            self._file, self.groups = self.path.open("w"), len(rates)
            self._file.write(",".join(["update", "lr", *(f"lr_group{n}" for n in range(1, self.groups))]) + "\n")
        self._file.write(f"{update},{','.join(map(repr, rates[: self.groups]))}\n")

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()


class Observer:
    """The first process on this machine is checked against the plan, and the others against it."""

    def __init__(
        self,
        schedule: Schedule | None,
        step: int | None,
        limit: int | None,
        log: RateLog | None,
        on_fault: Callable[[Verdict, Audit | None], None],
    ) -> None:
        self.job = LiveJob(schedule, step, lambda found: self._convict(found.verdict, found))
        self.log, self.has_fault = log, False
        self.ranks: set[int] = set()
        self._limit, self._on_fault = limit, on_fault
        self._followers = LiveJob(None, None, lambda found: None)
        self._optimizers: dict[tuple[Process, int], LiveOptimizer] = {}
        self._restarts: dict[Process, int] = {}  # for each process, those that had its launcher and rank before it
        self._comparison = RankComparison()

    @property
    def updates(self) -> int:
        """Those of the first optimizer, over all the launches of the job."""
        return sum(
            live.updates for (process, number), live in self._optimizers.items() if process.is_first and not number
        )

    def has_reached_limit(self) -> bool:
        """Whether every rank has made the updates that were asked for."""
        firsts = [live for (_, number), live in self._optimizers.items() if not number]
        return self._limit is not None and bool(firsts) and all(live.updates >= self._limit for live in firsts)

    def add(self, record: Record) -> None:
        process, kind, number, values = record
        if (live := self._optimizers.get((process, number))) is None:
            live = self._optimizers[process, number] = (
                self.job if process.is_first else self._followers
            ).add_optimizer(process.pid)
            self.ranks.add(process.rank)
            self._restarts.setdefault(process, sum(each[:2] == process[:2] for each in self._restarts))
        if self._limit is not None and live.updates >= self._limit:
            return
        if kind == START:
            done, has_count, is_float32, has_scaler, *bases = values
            live.start(
                Start(None if done < 0 else int(done), bool(has_count), bool(is_float32), bool(has_scaler), bases)
            )
        elif kind == SKIP:
            live.skip(values)
        else:
            live.update(values)
            if self.log and process.is_first and not number:
                self.log.add(live.position - 1, values)
            launch = process.launcher, self._restarts[process], number
            if differ := self._comparison.add(launch, live.updates, process.rank, values):
                update = live.position - 1
                self._convict(Verdict(replace(differ, at_update=update), first_bad_update=update), None)

    def _convict(self, verdict: Verdict, found: Audit | None) -> None:
        if not self.has_fault:
            self.has_fault = True
            self._on_fault(verdict, found)
