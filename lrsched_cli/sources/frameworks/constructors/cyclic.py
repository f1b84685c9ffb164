"""PyTorch's `CyclicLR`, which takes no notice of the optimizer's own rate.

With B = base_lr, H = max_lr - B, U = step_size_up and D = step_size_down, a cycle has U + D steps. In each, w(t) runs
in a line from 0 up to 1 at U, and back down to 0. So lr(0) = B, and every cycle starts there. In cycle i, from 0:

    triangular    B + H w(t); max_lr at U
    triangular2   B + H w(t) / 2^i
    exp_range     B + H w(t) gamma^t; it stays under max_lr

The first rise counts as the warmup.

Source: PyTorch 2.13.0, `torch/optim/lr_scheduler.py`.
"""

import math
from dataclasses import replace

from lrsched_cli.core.segments import Segment, fall, in_force, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.constructors.binding import first_group_rate
from lrsched_cli.sources.frameworks.constructors.cycles import endless_cycles
from lrsched_cli.sources.frameworks.constructors.library import Curve
from lrsched_cli.sources.frameworks.key_reader import KeyReader

PARAMETERS = (
    "optimizer base_lr max_lr step_size_up step_size_down mode gamma scale_fn scale_mode cycle_momentum "
    "base_momentum max_momentum"
)


def curve(reader: KeyReader) -> Curve:
    """The curve that these arguments give."""
    if reader.document.has("scale_fn"):
        reader.unsupported("scale_fn")
    base, top = reader.read("base_lr", first_group_rate), reader.read("max_lr", first_group_rate, role="peak")
    if top < base:
        reader.refuse("max_lr", "write a rate that is not below base_lr")
    up = reader.read("step_size_up", values.positive, 2000.0)
    period = up + reader.read("step_size_down", values.positive, up)
    if period == up:
        reader.refuse("step_size_down", "it is too short to tell from 0")
    mode = reader.choice("mode", ("triangular", "triangular2", "exp_range"), "triangular")
    gamma = reader.read("gamma", values.share, 1.0) if mode == "exp_range" else 1.0

    def triangle(index: int) -> Segment:
        start, height = index * period, (top - base) * 0.5**index
        return fall(start, start + period, base + height, base, "triangle", parameter=up / period)

    def fading(index: int) -> list[Segment]:
        start, turn = index * period, index * period + up
        rising = replace(rise(up, base, base + (top - base) * gamma**start, "fading_rise"), parameter=gamma)
        falling = fall(turn, start + period, base + (top - base) * gamma**turn, base, "fading_fall", parameter=gamma)
        return [replace(rising.delayed(start), phase="decay" if index else "warmup"), falling]

    facts = {"peak": top, "floor": base, "decay": "cyclic"}
    if gamma < 1:
        # t gamma^t is highest at -1 / ln(gamma), unless the rise ends before that.
        crest = min(up, -1 / math.log(gamma)) if gamma else 0
        peak = base + (top - base) * crest / up * gamma**crest
        return endless_cycles(reader, fading, base)._replace(facts=facts | {"peak": peak})
    if mode == "triangular2":
        cycles = endless_cycles(reader, lambda index: [triangle(index)], base)
    else:
        cycles = Curve([replace(triangle(0), cycles=1)])
    first, *later = cycles.segments
    return Curve(in_force([rise(up, base, top), replace(first, start=up), *later]), limit=cycles.limit, facts=facts)
