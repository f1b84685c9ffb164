"""Findings for mmengine's entries that act at other ticks than their numbers suggest.

A config that allows for the offset looks like one that does not. So each rule needs a sign that the written number
was the one meant, and the fix that it gives removes that sign.
"""

import math
from collections.abc import Collection

from lrsched_cli.core.batches import ceil_div
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.frameworks.mmengine.entries import Edits, Span

# A smaller share is no other schedule. Stock configs move their drops by 1.25% of the run, and cut 0.2% off a warmup.
_NOTICEABLE = 0.02


def report_early_end(reader: KeyReader, title: str, span: Span, edits: Edits, handovers: Collection[int]) -> None:
    """`ConstantLR` lets go a tick early. The sign is an `end` at which another entry begins, or the run ends."""
    ticks, unit = span.end - span.begin, _unit(span)
    if edits.held == 1 or span.ticks < ticks or (span.period == 1 and ticks * _NOTICEABLE > 1):
        return
    if ticks == 1:
        if (span.end * span.period) < max(handovers):
            found = f"{title} lasts one {unit}, so it never undoes its factor of {edits.held:g}."
            reader.report("shifted_boundary", f"{found} For one {unit} at that factor, raise end by one {unit}.")
    elif span.end * span.period in handovers:
        found = f"{title} undoes its factor of {edits.held:g} at {unit} {span.end - 1:,}, one before its end."
        reader.report("shifted_boundary", f"{found} To hold it until {span.end:,}, raise end by one {unit}.")


def report_milestones(reader: KeyReader, title: str, span: Span, edits: Edits, microbatches: int) -> None:
    """Milestones count from `begin`. The sign is that they are rounder than the ticks at which the drops come."""
    run = ceil_div(microbatches, span.period)
    written = [int(each) for each in edits.milestones]
    actual = [span.begin + each for each in written]
    # A drop that never comes has a finding of its own.
    if not written or span.begin < _NOTICEABLE * run or min(written) <= span.begin or max(written) >= span.ticks:
        return
    if math.gcd(run, *written) > math.gcd(run, *actual):
        begin, unit = span.begin / span.scale, "epoch" if span.scale > 1 else _unit(span)
        drops, fixed = (", ".join(f"{each / span.scale + by:.10g}" for each in written) for by in (begin, -begin))
        found = f"{title} counts its milestones from begin = {begin:.10g}, so the rate drops at {unit} {drops}."
        reader.report("shifted_boundary", f"{found} For drops at the numbers written, set milestones=[{fixed}].")


def _unit(span: Span) -> str:
    return "epoch" if span.period > 1 else "iteration"
