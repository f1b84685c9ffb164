"""Trainer's console output. Its lines of metrics carry no step, so the steps come from the progress bars."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.cells import column_of
from lrsched_cli.evidence.records import LogOptions, Table

_RATE = re.compile(r"'learning_rate': '?([-+.\deE]+)'?[,}]")
_EPOCH = re.compile(r"'epoch': '?([-+.\deE]+)'?[,}]")
_BAR = re.compile(r"\s*\d+%\|[^|]*\| *(\d{1,12})/(\d{1,12}) \[")


class TrainerConsole:
    """Feed it lines, split at carriage returns too."""

    def __init__(self) -> None:
        self.rates: list[str] = []
        self.epochs: list[str | None] = []
        # By the bar's total: the first step drawn after each rate, and the steps drawn just after a wipe.
        self.after: dict[int, dict[int, int]] = defaultdict(dict)
        self.redrawn: dict[int, list[int]] = defaultdict(list)
        self.was_wiped = False

    def read(self, lines: list[str]) -> None:
        for line in lines:
            if "%|" in line and (bar := _BAR.match(line)):
                step, total = int(bar[1]), int(bar[2])
                self.after[total].setdefault(len(self.rates) - 1, step)
                if self.was_wiped:
                    self.redrawn[total].append(step)
                self.was_wiped = False
            elif line.startswith("     ") and line.isspace():
                self.was_wiped = True
            if "'learning_rate'" in line and "loss'" in line and (rate := _RATE.search(line)):
                epoch = _EPOCH.search(line)
                self.rates.append(rate[1])
                self.epochs.append(epoch[1] if epoch else None)

    def table(self, name: str, options: LogOptions) -> Table:
        # Evaluation and loading have bars of their own. Training's is the one that is wiped and redrawn most.
        total = max(
            self.after, key=lambda total: (len(set(self.redrawn[total])), len(self.after[total]), total), default=None
        )
        steps = self._from_interval(options.log_every) if options.log_every else total and self._from_bars(total)
        if not steps:
            raise LrschedError(
                f"{name}: Trainer's lines carry no step, and the progress bars here do not give it. "
                "Pass --log-every N (its logging_steps), or use the run's trainer_state.json."
            )
        rows = range(len(steps))
        columns: dict[str, list[Any]] = {
            "step": steps,
            "learning_rate": self.rates[: len(steps)],
            "epoch": self.epochs[: len(steps)],
        }
        return Table(
            "Trainer console log", {k: column_of(rows, v) for k, v in columns.items()}, counting="trainer", total=total
        )

    def _from_bars(self, total: int) -> list[int] | None:
        after = list(map(self.after[total].get, range(len(self.rates))))
        steps = [step for step in (after[:-1] if after[-1] is None else after) if step is not None]
        if (
            steps
            and len(steps) >= len(after) - 1
            and all(a != b for a, b in pairwise(steps))
            and None not in after[:-1]
        ):
            return steps
        # Buffered lines arrive late, in clumps. The bar was still wiped and redrawn when each was printed.
        redrawn = sorted(set(self.redrawn[total]))
        gaps = sorted({b - a for a, b in pairwise([0, *redrawn[:20]])} | set(redrawn[:20]))
        for interval in filter(None, gaps):
            steps = [step for step in redrawn if not step % interval]
            if len(steps) > 1 and all(b - a == interval for a, b in pairwise(steps)):
                steps = [1, *steps] if redrawn[0] == 1 < interval else steps
                return steps[: len(self.rates)] if len(steps) >= len(self.rates) else None
        return None

    def _from_interval(self, interval: int) -> list[int]:
        """Steps at a stated interval. The epochs tell a first line at step 1, or after a resume."""
        count, first = len(self.rates), 1
        if count > 2 and None not in self.epochs:
            try:
                start, second, last = (float(self.epochs[row] or 0) for row in (0, 1, -1))
                pace = (last - second) / (count - 2)
                first = round(second / pace) - 1 if start or pace > 0.01 else 1
            except (ValueError, ArithmeticError):
                first = 1
        return [max(1, (first + row) * interval) for row in range(count)]
