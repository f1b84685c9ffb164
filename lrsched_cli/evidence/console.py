"""Console output of Megatron, DeepSpeed and fairseq, and lines of the form `step 10 ... lr 3e-4`."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Column, Counting, LogOptions, Table
from lrsched_cli.evidence.trainer_console import TrainerConsole

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class _Format(NamedTuple):
    kind: str
    counting: Counting | None
    sign: str  # text that every line with a rate holds, checked before the pattern is tried
    pattern: re.Pattern[str]  # its groups become columns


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
            r"\b(?:global_step|step|iter(?:ation)?)\W{1,12}(?P<step>\d+)\b"
            rf".{{0,400}}?\b(?:lr|learning[ _]rate)\W{{1,4}}?(?P<lr>{_NUMBER})[\s,|;)\]}}]",
            re.IGNORECASE,
        ),
    ),
)


def read_console(lines: Iterable[str], name: str, options: LogOptions) -> Table:
    """Of the formats that a log holds lines of, the first one in this order: Trainer's, then those above."""
    trainer = TrainerConsole()
    found: list[list[tuple[str | None, ...]]] = [[] for _ in _FORMATS]
    live = len(_FORMATS)
    for line in lines:
        if trainer.read(line):
            live = 0
        for index in range(live):
            if _FORMATS[index].sign in line and (match := _FORMATS[index].pattern.search(line)):
                found[index].append(match.groups())
                live = index + 1
                break
    if not live:
        return trainer.table(name, options)
    for (kind, counting, _, pattern), rows in zip(_FORMATS, found, strict=True):
        if rows:
            cells = dict(zip(pattern.groupindex, zip(*rows, strict=True), strict=True))
            table = Table(kind, {key: Column(range(len(rows)), cells[key]) for key in cells}, counting=counting)
            return _without_rounded_steps(table) if "num_updates" in cells else table
    raise LrschedError(
        f"{name}: found no learning rates. lrsched reads trainer_state.json, TensorBoard files, CSV or TSV with a "
        "header, JSON Lines, and the console output of Trainer, Megatron, DeepSpeed and fairseq."
    )


def _without_rounded_steps(table: Table) -> Table:
    """fairseq prints its step to six digits, so past a million only steps on its logging interval are exact."""
    steps = table.columns["num_updates"]
    counts = [float(cell) for cell in steps.cells]
    gaps = sorted(b - a for a, b in itertools.pairwise(counts) if b > a)
    interval = gaps[len(gaps) // 2] if gaps else 1
    exact = [row for row, count in enumerate(counts) if count < 1e6 or not count % interval]
    return replace(table, columns={**table.columns, "num_updates": Column(exact, [counts[row] for row in exact])})
