"""Console output of Megatron, DeepSpeed and fairseq, and lines of the form `step 10 ... lr 3e-4`."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.cells import BATCH, Cells
from lrsched_cli.evidence.records import Column, Counting, LogOptions, Table
from lrsched_cli.evidence.trainer_console import TrainerConsole

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class _Format(NamedTuple):
    kind: str
    counting: Counting | None
    sign: str  # text that every line with a rate holds, checked before the pattern is tried
    pattern: re.Pattern[str]  # its groups become columns
    has_turns: bool = False


# A number counts only once something follows it, because a running job may have written half of it.
_FORMATS = (
    _Format(
        "Megatron console log",
        "next",
        "learning rate",
        re.compile(
            r"iteration +(?P<iteration>\d+)/ *(?P<total_steps>\d+) \|(?: consumed samples: +(?P<consumed_samples>\d+))?"
            rf".{{0,400}}?\| learning rate: *(?P<lr>{_NUMBER})\s"
        ),
    ),
    _Format(
        "DeepSpeed console log",
        "next",
        "skipped=",
        re.compile(rf"step=(?P<step>\d+), skipped=(?P<skipped>\d+), lr=\[(?:np\.float64\()?(?P<lr>{_NUMBER})[,\])]"),
        has_turns=True,
    ),
    _Format(
        "fairseq console log",
        "next",
        "num_updates",
        re.compile(
            rf"\b(?:train_)?num_updates\W{{1,4}}(?P<num_updates>{_NUMBER})\W{{1,5}}(?:train_)?lr\W{{1,4}}(?P<lr>{_NUMBER})[\"\s,]"
        ),
    ),
    _Format(
        "console log",
        None,
        "",
        re.compile(
            r"\b(?:global_step|step|iter(?:ation)?)\W{1,12}(?P<step>\d{1,3}(?:,\d{3})+|\d+)\b"
            rf".{{0,400}}?\b(?:lr|learning[ _]rate)\W{{1,4}}?(?P<lr>{_NUMBER})[\s,|;)\]}}]",
            re.IGNORECASE,
        ),
    ),
)


def read_console(lines: Iterable[str], name: str, options: LogOptions) -> Table:
    """Of the formats that a log holds lines of, the first in this order: Trainer's, then those above."""
    trainer, formats, rest = TrainerConsole(), list(_FORMATS), iter(lines)
    columns: dict[str, Cells] = {}
    done = 0
    while batch := list(islice(rest, BATCH)):
        trainer.read(batch)
        for rank, (_, _, sign, pattern, _) in enumerate([] if trainer.rates else formats):
            rows = [match.groups() for line in batch if sign in line and (match := pattern.search(line))]
            if rows:
                if rank < len(formats) - 1 or not columns:
                    formats, columns = formats[: rank + 1], {key: Cells() for key in pattern.groupindex}
                for cells, values in zip(columns.values(), zip(*rows, strict=True), strict=True):
                    cells.add(range(done, done + len(rows)), values)
                done += len(rows)
                break
    if trainer.rates:
        return trainer.table(name, options)
    if not columns:
        raise LrschedError(
            f"{name}: found no learning rates. lrsched reads trainer_state.json, TensorBoard files, CSV or TSV with a "
            "header, JSON Lines, and the console output of Trainer, Megatron, DeepSpeed and fairseq."
        )
    kept = {
        key: _exact_steps(cells.column()) if key == "num_updates" else cells.column() for key, cells in columns.items()
    }
    return Table(formats[-1].kind, kept, counting=formats[-1].counting, has_turns=formats[-1].has_turns)


def _exact_steps(steps: Column) -> Column:
    """fairseq prints its step to six digits, so past a million only steps on its logging interval are exact."""
    gaps = np.sort(np.diff(steps.values))
    interval = max(1, gaps[len(gaps) // 2]) if len(gaps) else 1
    is_exact = (steps.values < 1e6) | (steps.values % interval == 0)
    return steps._replace(rows=steps.rows[is_exact], values=steps.values[is_exact])
