"""Trainer's console output. Its lines of metrics carry no step, so the steps come from the progress bars."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import ne
from typing import Any

import numpy as np

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence.names import Vocabulary, plain_titles
from lrsched_cli.evidence.records import Array
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.precision import digits_of, half_step
from lrsched_cli.evidence.tables.scores import ScoreLines
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.spelling import option

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"  # matched sooner than with \d
_RATE, _EPOCH, _LOSS = (re.compile(rf"'{key}': '?({_NUMBER})'?[,}}]") for key in ("learning_rate", "epoch", "loss"))
_BAR = re.compile(r"\s*[0-9]+%\|[^|]*\| *([0-9]{1,12})/([0-9]{1,12}) \[")
_OWN_STEP = re.compile(r"'(global_step(/max_steps)?|step|iter|iteration)': ")
_NO_LINE = "\n"  # no line holds it
_FIRST_REDRAWS = 20  # enough to see the logging interval
_FEWEST_LINES = 4
_PLACING_ROWS = 200
_MOST_LINES_BEFORE = 20_000
_KEPT_LINES = 256  # of those that have been placed, since each is placed with its neighbours
_MOST_UNPLACED = 20_000
_BETTER_LOG = "use the run's trainer_state.json"


class TrainerConsole:
    """Feed it passages of whole lines, in which carriage returns have become newlines."""

    def __init__(self, vocabulary: Vocabulary, scores: ScoreLines | None = None) -> None:
        self.scores = scores
        self.scored: dict[int, str] = {}  # by the line of metrics above: an evaluation's loss
        self.options = vocabulary.options
        self.rates: list[str] = []
        self.epochs: list[str | None] = []
        self.losses: list[str | None] = []
        # By the bar's total: the first step drawn after each rate, and the steps drawn just after a wipe.
        self.after: dict[int, dict[int, int]] = defaultdict(dict)
        self.redrawn: dict[int, list[int]] = defaultdict(list)
        self.next_total: dict[int, int] = {}  # that of the very first bar after each rate
        self.was_wiped = False
        self.same_bar = _NO_LINE  # what marks another draw of the last bar, which tells nothing new
        self.last_epoch: str | None = None  # of the summary that ends a run
        self.forgotten = 0  # lines before those that are kept
        self.start: tuple[int, str | None] | None = None  # under a stated interval, once the first lines are gone

    def read(self, passage: str) -> bool:
        has_bars_or_metrics = "'" in passage or "%|" in passage or "     \n" in passage
        for line in passage.split("\n") if has_bars_or_metrics else ():
            if "%|" in line:
                if self.same_bar not in line and (bar := _BAR.match(line)):
                    self._take_bar(int(bar[1]), int(bar[2]))
            elif line.startswith("     ") and line.isspace():
                self.was_wiped, self.same_bar = True, _NO_LINE
            if "'" in line:
                self._take_metrics(line)
        if not self.rates:  # another program's bars
            for steps in self.redrawn.values():
                del steps[:-_MOST_UNPLACED]
        return bool(self.rates)

    def _take_bar(self, step: int, total: int) -> None:
        row = len(self.rates) - 1
        self.after[total].setdefault(row, step)
        self.next_total.setdefault(row, total)
        if self.was_wiped:
            self.redrawn[total].append(step)
        self.was_wiped, self.same_bar = False, f"/{total} ["

    def _take_metrics(self, line: str) -> None:
        if "'learning_rate'" in line and "loss'" in line and (rate := _RATE.search(line)):
            # Any console reader can place a line with a step. One that is cut short may have had one.
            has_step = ("step" in line or "iter" in line) and _OWN_STEP.search(line)
            if has_step or not (self.rates or "}" in line):
                return
            self.rates.append(rate[1])
            self.epochs.append(_value(_EPOCH, line))
            self.losses.append(_value(_LOSS, line) if self.options.with_loss else None)
            self.same_bar = _NO_LINE
        elif "'train_runtime'" in line:
            self.last_epoch = _value(_EPOCH, line)
        elif self.scores and "'eval_" in line and (score := self.scores.value(line)):
            self.scored[len(self.rates) - 1] = score

    def table(self, name: str) -> Table:
        total, unplaced = self._training_bar(), None
        if interval := self.options.log_every:
            steps, unplaced = self._from_interval(interval)
        else:
            steps = self._after_each_line(total) if total else []
            if not steps and (launches := self._from_launches()):
                total, steps = launches
            steps = steps or (self._from_redraws(total) or self._from_the_end(total) if total else [])
        if is_numbered := not steps:
            unplaced = (
                "Trainer's lines carry no step, and the progress bars here do not give it. "
                f"Pass {option('log_every')} with its logging_steps, or {_BETTER_LOG}"
            )
            if not self.options.may_number_rows:
                raise (NothingYet if len(self.rates) < _MOST_UNPLACED else LrschedError)(f"{name}: {unplaced}.")
            steps = list(range(1, len(self.rates) + 1))
        cells: dict[str, list[Any]] = {"step": steps, "learning_rate": self.rates, "epoch": self.epochs}
        cells |= {"loss": self.losses, "total_steps": [total]}
        if self.scores and self.scored:
            cells.setdefault(self.scores.title.text, [self.scored.get(row) for row in range(len(steps))])
        titles, columns, first = plain_titles(list(cells)), Columns(), self.forgotten
        for title in titles:
            own = cells[title.text][: len(steps)]
            columns.add(title, range(first, first + len(own)), own)
        if len(steps) > 2 * _KEPT_LINES:
            self._forget(steps[:-_KEPT_LINES], unplaced)
        table = Table("Trainer console log", columns.finished(), titles[:3], repeats_from=first, unplaced=unplaced)
        return replace(table, is_to_scale=is_numbered)

    def _forget(self, steps: list[int], unplaced: str | None) -> None:
        """Drop the first lines, which are at these steps, so that a log of any length can be followed."""
        count = len(steps)
        del self.rates[:count], self.epochs[:count], self.losses[:count]
        self.forgotten += count
        self.start = steps[-1] // (self.options.log_every or 1) + 1, unplaced
        self.next_total = {row - count: total for row, total in self.next_total.items() if row >= count}
        for total, drawn in list(self.after.items()):
            self.after[total] = {row - count: step for row, step in drawn.items() if row >= count}
            self.redrawn[total] = [step for step in self.redrawn[total] if step > steps[-1]]

    def _training_bar(self) -> int | None:
        """Its total. Evaluation and loading have bars of their own; training's is wiped and redrawn most."""

        def activity(total: int) -> tuple[int, int, int]:
            return len(set(self.redrawn[total])), len(self.after[total]), total

        # One that first appears after the last line is some later task's.
        last = len(self.rates) - 1
        during = (
            total for total, drawn in self.after.items() if self.redrawn[total] or min(drawn, default=last) < last
        )
        return max(during, key=activity, default=None)

    def _from_launches(self) -> tuple[int, list[int]] | None:
        """The last total and the steps, where a resume has changed the total. Each launch's bar follows its lines."""
        count = len(self.rates) - (len(self.rates) - 1 not in self.next_total)
        if not count or any(row not in self.next_total for row in range(count)):
            return None
        bars = [(self.next_total[row], self.after[self.next_total[row]][row]) for row in range(count)]
        totals = [total for total, _ in groupby(total for total, _ in bars)]
        if len(totals) > len(set(totals)) or any(a == b for a, b in pairwise(bars)):
            return None
        is_training = all(self.redrawn[total] for total in totals) and all(step for _, step in bars)
        return (totals[-1], [step for _, step in bars]) if is_training else None

    def _after_each_line(self, total: int) -> list[int]:
        """The bar drawn after a line has its step. A running job may not have drawn the last one yet."""
        drawn = self.after[total]
        count = len(self.rates) if len(self.rates) - 1 in drawn else len(self.rates) - 1
        steps = [drawn[row] for row in range(count) if row in drawn]
        return steps if len(steps) == count and all(map(ne, steps, steps[1:])) else []

    def _from_redraws(self, total: int) -> list[int]:
        """Buffered lines arrive late, in clumps. The bar was still wiped and redrawn when each was printed."""
        redrawn = sorted(set(self.redrawn[total]))
        first = redrawn[:_FIRST_REDRAWS]
        for interval in sorted({b - a for a, b in pairwise([0, *first])}.union(first) - {0}):
            steps = [step for step in redrawn if step % interval == 0]
            if len(steps) > 1 and all(b - a == interval for a, b in pairwise(steps)):
                if redrawn[0] == 1 and interval > 1:  # logging_first_step
                    steps = [1, *steps]
                return steps[: len(self.rates)] if len(steps) >= len(self.rates) else []
        return []

    def _from_the_end(self, total: int) -> list[int]:
        """A finished run has a line for each whole interval of its total. The lines' epochs must agree with one."""
        texts = [text for text in (*self.epochs, self.last_epoch) if text is not None]
        count = len(self.rates)
        if self.forgotten or len(texts) <= count or count < _FEWEST_LINES:
            return []
        epochs, error = _with_error(texts)
        found = []
        for first in (0, 1):  # 0 under logging_first_step
            whole = count - 1 + first
            for interval in range(total // (whole + 1) + 1, total // whole + 1)[:_MOST_LINES_BEFORE]:
                steps = np.append(np.maximum(1, np.arange(first, first + count) * interval), total)
                is_steady = ((epochs - error) / steps).max() <= ((epochs + error) / steps).min() * (1 + 1e-9)
                if is_steady and steps[0] < steps[1]:
                    found.append(steps[:-1].tolist())
        return found[0] if len(found) == 1 else []

    def _from_interval(self, interval: int) -> tuple[list[int], str | None]:
        """Steps at a stated interval, and what is amiss if the epochs do not say where they start."""
        first, unplaced = self.start or self._start(interval)
        return [max(1, (first + row) * interval) for row in range(len(self.rates))], unplaced

    def _start(self, interval: int) -> tuple[int, str | None]:
        starts = self._possible_starts(interval)
        first = starts[len(starts) // 2] if starts and 1 not in starts else 1
        if len(starts) == 1:
            return first, None
        return first, f"its epochs are too coarse to say at which step the lines start. Instead, {_BETTER_LOG}"

    def _possible_starts(self, interval: int) -> list[int]:
        """Each k for which the lines may be at k, k + 1, ... intervals, given epochs that grow at a steady pace.

        With k = 0 the first line is at step 1, as `logging_first_step` has it.
        """
        texts = [text for text in self.epochs[:_PLACING_ROWS] if text is not None]
        if len(texts) < min(len(self.epochs), _PLACING_ROWS):
            return []
        epochs, error = _with_error(texts)
        # An epoch may end early, so only the first one's lines count, if there are enough of them.
        in_first = int(np.count_nonzero(epochs < np.floor(epochs[0]) + 1))
        count = in_first if in_first > 2 else len(epochs)
        starts = np.arange(0 if interval > 1 else 1, _MOST_LINES_BEFORE)
        slowest, fastest = np.zeros(len(starts)), np.full(len(starts), np.inf)
        for row in range(count):
            steps = np.maximum(1, (starts + row) * interval)
            slowest = np.maximum(slowest, (epochs[row] - error[row]) / steps)
            fastest = np.minimum(fastest, (epochs[row] + error[row]) / steps)
        possible: list[int] = starts[slowest <= fastest * (1 + 1e-9)].tolist()
        return possible


def _with_error(texts: Sequence[str]) -> tuple[Array, Array]:
    """Printed epochs, and how far rounding may have moved each."""
    epochs = np.array(texts, dtype=np.float64)
    digits, decimals = (max(counts) for counts in zip(*map(digits_of, texts), strict=True))
    return epochs, np.maximum(half_step(epochs, max(digits, 4)), 0.5 * 10.0 ** -np.clip(decimals, 2, 12))


def _value(pattern: re.Pattern[str], line: str) -> str | None:
    match = pattern.search(line)
    return match[1] if match else None
