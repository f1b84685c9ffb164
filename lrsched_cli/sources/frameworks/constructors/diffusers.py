"""`diffusers.optimization`, whose functions began as copies of those of transformers.

The rates are those in `transformers.py`, with the optimizer's rate P, apart from these:

    linear               P f_max t / W in the warmup; then a line from P f_max at W to P f_min at T, where it stays
    piecewise_constant   with step_rules "a:m,b:n,c": P a before step m, P b before step n, and P c from n on
    get_scheduler        has step_rules as its third argument. It passes num_cycles to cosine_with_restarts only,
                         and power to polynomial only, so its cosine is always half a period

Source: diffusers 0.44.0, `diffusers/optimization.py`.
"""

import math
from dataclasses import replace

from lrsched_cli.core.segments import in_force
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.constructors import transformers
from lrsched_cli.sources.frameworks.constructors.binding import (
    Constructor,
    bind,
    is_worked_out,
    levels,
    optimizer_rate,
    pasted,
)
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library
from lrsched_cli.sources.frameworks.key_reader import KeyReader

_TYPES = (
    "linear",
    "cosine",
    "cosine_with_restarts",
    "polynomial",
    "constant",
    "constant_with_warmup",
    "piecewise_constant",
)
# The options of `get_scheduler`, each with the one type that receives it. Both are 1 by default.
_RECEIVERS = {"num_cycles": "cosine_with_restarts", "power": "polynomial"}


def _step_rules(text: object) -> tuple[dict[int, float], float]:
    """The factor that ends at each step, and the last factor."""
    *rules, last = str(text).split(",")
    try:
        pairs = [rule.split(":") for rule in rules]
        factors, final = {int(step): float(factor) for factor, step in pairs}, float(last)
    except ValueError:
        raise values.BadValue("write each factor with the step where it ends, such as '1:10,0.1:20,0.01'") from None
    return {values.count(step): values.non_negative(f) for step, f in factors.items()}, values.non_negative(final)


def piecewise_constant(reader: KeyReader, peak: float) -> Curve:
    """The curve of `step_rules`."""
    factors, last = reader.read("step_rules", _step_rules)
    steps = sorted(factors)
    rates = [peak * factor for factor in (*map(factors.__getitem__, steps), last)]
    is_stated = not is_worked_out(reader, "num_training_steps")
    total = reader.given("num_training_steps", values.non_negative) if is_stated else None
    return Curve(in_force(levels(steps, rates)), math.ceil(total) if total else None)


def _linear(reader: KeyReader, rate: float) -> Curve:
    peak = rate * reader.read("f_max", values.positive, 1.0)
    floor = rate * reader.read("f_min", values.non_negative, 0.0)
    curve = transformers.typed_curve(reader, "linear", peak, reader)
    raised = [
        segment
        if segment.phase == "warmup"
        else replace(segment, first=segment.first + floor * (1 - segment.first / peak), last=floor)
        for segment in curve.segments
    ]
    return curve._replace(segments=raised, facts={**curve.facts, "floor": floor})


def _get_scheduler(reader: KeyReader, peak: float) -> Curve:
    kind = transformers.scheduler_type(reader, _TYPES)
    passed = {}
    for key, receiver in _RECEIVERS.items():
        if kind == receiver:
            passed[key] = reader.document.get(key)
        elif reader.document.get(key) != 1 and not is_worked_out(reader, key):
            reader.ignored(key, f"The {kind} scheduler", f"Remove it, or choose {receiver}.")
    if kind == "piecewise_constant":
        return piecewise_constant(reader, peak)
    return transformers.typed_curve(reader, kind, peak, reader.within(Document(reader.document.name, passed)))


_FUNCTIONS = transformers.SHARED | {
    "get_scheduler": Constructor(
        "name optimizer step_rules num_warmup_steps num_training_steps num_cycles power last_epoch", _get_scheduler
    ),
    "get_linear_schedule_with_warmup": Constructor(
        "optimizer num_warmup_steps num_training_steps last_epoch f_min f_max", _linear
    ),
    "get_piecewise_constant_schedule": Constructor("optimizer step_rules last_epoch", piecewise_constant),
}


def _curve(reader: KeyReader) -> Curve:
    arguments, constructor = bind(reader, pasted(reader.document), _FUNCTIONS)
    curve: Curve = constructor.build(arguments, optimizer_rate(reader))
    return curve


LIBRARY = Library(("diffusers",), _FUNCTIONS, _curve, takes_unqualified=lambda call: not transformers.fits(call))
