"""Trainer's console output. Its lines of metrics carry no step, so the steps come from the progress bars."""

import re
from itertools import pairwise
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Column, LogOptions, Table

_RATE = re.compile(r"'learning_rate': '?([-+.\deE]+)'?[,}]")
_EPOCH = re.compile(r"'epoch': '?([-+.\deE]+)'?[,}]")
_BAR = re.compile(r"\s*\d+%\|[^|]*\| *(\d{1,12})/(\d{1,12}) \[")


class TrainerConsole:
    """Feed it lines, split at carriage returns too."""

    def __init__(self) -> None:
        self.rates: list[str] = []
        self.epochs: list[str | None] = []
        self.bars_after: list[dict[int, int]] = []  # for each rate, the first step drawn after it, by the bar's total
        self.redrawn: dict[int, dict[int, None]] = {}  # by the bar's total, steps drawn just after a wipe
        self.was_wiped = False

    def read(self, line: str) -> bool:
        """Whether the line held a rate."""
        has_rate = False
        if "%|" in line and (bar := _BAR.match(line)):
            step, total = int(bar[1]), int(bar[2])
            if self.bars_after and len(self.bars_after[-1]) < 4:
                self.bars_after[-1].setdefault(total, step)
            if self.was_wiped:
                self.redrawn.setdefault(total, {})[step] = None
            self.was_wiped = False
        elif line.startswith("     ") and line.isspace():
            self.was_wiped = True
        if "'learning_rate'" in line and "loss'" in line and (rate := _RATE.search(line)):
            epoch = _EPOCH.search(line)
            self.rates.append(rate[1])
            self.epochs.append(epoch[1] if epoch else None)
            self.bars_after.append({})
            has_rate = True
        return has_rate

    def table(self, name: str, options: LogOptions) -> Table:
        totals = self.redrawn or {total: {} for bars in self.bars_after for total in bars}
        # Evaluation and loading have bars of their own. Training's is the one that is wiped and redrawn most.
        total = max(totals, key=lambda total: (len(totals[total]), total), default=None)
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
            "Trainer console log", {k: Column(rows, v) for k, v in columns.items()}, counting="trainer", total=total
        )

    def _from_bars(self, total: int) -> list[int] | None:
        after = [bars.get(total) for bars in self.bars_after]
        steps = [step for step in (after[:-1] if after[-1] is None else after) if step is not None]
        if (
            steps
            and len(steps) >= len(after) - 1
            and all(a != b for a, b in pairwise(steps))
            and None not in after[:-1]
        ):
            return steps
        # Buffered lines arrive late, in clumps. The bar was still wiped and redrawn when each was printed.
        redrawn = sorted(self.redrawn.get(total, ()))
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
