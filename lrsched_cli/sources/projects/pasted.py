"""A pasted function, `LambdaLR` or scheduler class, followed inside the plainest loop that could use it."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.values import checked, positive
from lrsched_cli.sources.documents import MappingDocument, PastedCode, Script
from lrsched_cli.sources.picking import NoTraining
from lrsched_cli.sources.projects.reading import read_project
from lrsched_cli.sources.source import Origin, Overrides, Source
from lrsched_cli.sources.spec.keys import BATCH_KEYS
from lrsched_cli.sources.spec.overlay import with_spec_flags
from lrsched_cli.sources.spec.read import read_spec
from lrsched_cli.spelling import option, option_name

# The flags that describe the run. Any other changes the curve, as it would a spec's.
_RUN_KEYS = ("total", "indexed_by", "updates_per_epoch", "dataset_size", "sequence_length", *BATCH_KEYS)
_PROBE = 1e-12  # a second rate for the optimizer, which shows whether the code goes by it
_OPTIMIZER = re.compile(r"opt|optim|optimi[sz]er\w*")
_COUNTER = re.compile(r"\w*(step|iter|epoch|update|count)(ation)?(_?(num|idx|index|id))?|it|[tixsne]")
_TORCH_SCHEDULER = re.compile(r"\b(?:\w+LR|_?LRScheduler|CosineAnnealingWarmRestarts)\b")
# Pasted code comes without its imports.
_SETUP = """\
import math, torch, optax, numpy as np, tensorflow as tf, jax.numpy as jnp
from bisect import bisect_right
from functools import partial
from math import cos, pi, sqrt
from torch.optim import SGD, Adam, AdamW, Optimizer, lr_scheduler
optimizer = optimiser = opt = optim = SGD(torch.nn.Linear(1, 1).parameters(), lr={rate})
"""
_LOOP = """\
lrsched_subject = {subject}
if hasattr(lrsched_subject, "step"):
    optimizer = getattr(lrsched_subject, "optimizer", optimizer)
    for lrsched_update in range({total}):
        {step}
        if (lrsched_update + 1) % {period} == 0:
            lrsched_subject.step()
else:
    for lrsched_update in range({total}):
        lrsched_rate = lrsched_subject({arguments})
        {apply}
        optimizer.step()
"""


class _Subject(NamedTuple):
    """What the loop uses."""

    code: str  # the pasted code, in which it has a name
    expression: str
    arguments: str = "{counter}"  # should it be called
    sets_rate: bool = False  # it is a function that writes to the optimizer


def read_pasted(document: PastedCode, overrides: Overrides) -> Source:
    """`peak` is the optimizer's own rate, and `total` the length of the loop."""
    flags, subject = overrides.flags, _subject(document)
    if "total" not in flags:
        raise MissingFacts(
            f"{document.name}: the code does not say how long the run is. Pass {option('total')}.", ["total"]
        )
    by_epoch = str(flags.get("indexed_by", "updates")).startswith("epoch")
    has_epoch_length = "dataset_size" in flags or "updates_per_epoch" in flags
    in_epochs = by_epoch and "epoch" in str(flags["total"]) and not has_epoch_length
    run = _run(document.name, overrides.with_flags({"updates_per_epoch": 1}) if in_epochs else overrides)
    period = (run.batches.updates_per_epoch or 1) if by_epoch else 1
    peak = checked(positive, flags["peak"], option_name("peak")) if "peak" in flags else None
    source = _at_peak(document.name, partial(_script, document, subject, run.total, period), peak, overrides)
    schedule = source.schedule
    describes_batches = any(key in flags for key in _RUN_KEYS if key != "total")
    if describes_batches and not in_epochs:
        schedule = schedule_from_rates(schedule.lr(np.arange(run.total)), run.batches)
    origins = {key: origin for key, origin in source.origins.items() if key in ("peak", "warmup", "decay", "floor")}
    origins = dict.fromkeys(origins, Origin("rule", "the pasted code")) | {key: Origin("option", key) for key in flags}
    source = replace(
        source,
        schedule=schedule,
        document=document,
        overrides=overrides,
        origins=origins,
        findings=(),
        in_epochs=in_epochs,
    )
    source = source.assuming(f"the code counts {'epochs' if by_epoch else 'updates'} from 0, and moves on after each")
    changes = {key: value for key, value in flags.items() if key not in ("peak", *_RUN_KEYS)}
    return with_spec_flags(source, changes) if changes else source


def _run(name: str, overrides: Overrides) -> Schedule:
    """The run's length and batches, as a spec with the same flags has them."""
    flags = {key: value for key, value in overrides.flags.items() if key in _RUN_KEYS}
    if str(flags.get("indexed_by", "updates")).rstrip("s") not in ("update", "epoch"):
        raise LrschedError(f"{name}: code counts updates or epochs. Change {option('indexed_by')}.")
    return read_spec(MappingDocument(name, {"peak": 1, "decay": "constant"}), Overrides(flags)).schedule


def _at_peak(name: str, script: Callable[[float], Script], peak: float | None, overrides: Overrides) -> Source:
    """The peak must be given if, and only if, the code goes by the optimizer's own rate."""
    given = Overrides(values=overrides.values, pick=overrides.pick)
    try:
        source, other = (read_project(script(rate), given) for rate in (peak or 1.0, _PROBE))
    except NoTraining:
        raise _no_rate(name) from None
    if peak is None and other.schedule != source.schedule:
        raise MissingFacts(f"{name}: the rates depend on the optimizer's own rate. Pass {option('peak')}.", ["peak"])
    if peak not in (None, _PROBE) and other.schedule == source.schedule:
        raise LrschedError(
            f"{name}: the code gives the rates by itself. Remove {option('peak')}, "
            "or if it gives a factor, paste it as LambdaLR(optimizer, ...)."
        )
    return source


def _no_rate(name: str) -> LrschedError:
    return LrschedError(f"{name}: the code gives no rate. End it with a function or a scheduler.")


def _script(document: PastedCode, subject: _Subject, total: int, period: int, peak: float) -> Script:
    setup = _SETUP.format(rate=float(peak))
    setup += "".join(
        f"from torch.optim.lr_scheduler import {name}\n" for name in set(_TORCH_SCHEDULER.findall(document.text))
    )
    setup += "from torch import optim\n" if re.search(r"\boptim\.", document.text) else ""
    loop = _LOOP.format(
        subject=subject.expression,
        total=total,
        period=period,
        step="pass" if re.search(r"self\.\w*opt\w*\.step\(", document.text) else "optimizer.step()",
        arguments=subject.arguments.format(counter=f"lrsched_update // {period}" if period > 1 else "lrsched_update"),
        apply="pass" if subject.sets_rate else 'optimizer.param_groups[0]["lr"] = lrsched_rate',
    )
    return Script(document.name, text=subject.code, setup=setup, ending=loop)


def _subject(document: PastedCode) -> _Subject:
    """The last thing that the code defines or builds."""
    is_from_method = not re.search(r"^class ", document.text, re.MULTILINE)
    text = re.sub(r"\bself\.(?=opt(?:imi[sz]er|im)?\b)", "", document.text) if is_from_method else document.text
    for node in reversed(parsed(text, document.name).body):
        match node:
            case ast.FunctionDef(name, parameters) | ast.Assign([ast.Name(name)], ast.Lambda(parameters)):
                return _function(text, name, parameters)
            case ast.Expr(ast.Lambda(parameters)):
                return _function(_named(text, node), "lrsched_pasted", parameters)
            case ast.ClassDef(name, body=body):
                made = (each.args for each in body if isinstance(each, ast.FunctionDef) and each.name == "__init__")
                names = next((_required(parameters)[1:] for parameters in made), ["optimizer"] if node.bases else [])
                return _Subject(text, f"{name}({', '.join(f'{each}={_argument(each)}' for each in names)})")
            case ast.Expr(ast.Call(ast.Attribute(_, "step") | ast.Name("print"))):
                raise LrschedError(
                    f"{document.name}: line {node.lineno} uses the schedule. Paste only what defines it."
                )
            case ast.Assign([target], ast.Call()) if not _is_number(node.value):
                return _Subject(text, ast.unparse(target))
            case ast.Expr(ast.Call()):
                return _Subject(_named(text, node), "lrsched_pasted")
            case ast.For() | ast.While():
                raise LrschedError(
                    f"{document.name}: line {node.lineno} starts a loop. Save the code as a script, and name that."
                )
    raise _no_rate(document.name)


def _is_number(call: ast.expr) -> bool:
    return re.match(r"(int|float|round|min|max|len|math\.\w+)\(", ast.unparse(call)) is not None


def _named(text: str, node: ast.stmt) -> str:
    """The code with a name for the value of one of its statements."""
    lines = text.encode().split(b"\n")
    line = lines[node.lineno - 1]
    lines[node.lineno - 1] = line[: node.col_offset] + b"lrsched_pasted = " + line[node.col_offset :]
    return b"\n".join(lines).decode()


def _required(parameters: ast.arguments) -> list[str]:
    names = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    keywords = [
        each.arg for each, default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True) if not default
    ]
    return names[: len(names) - len(parameters.defaults)] + keywords


def _argument(name: str) -> str:
    """Any but the optimizer is a name that the code sets, or that `--set` does."""
    return "optimizer" if _OPTIMIZER.fullmatch(name) else name


def _function(code: str, name: str, parameters: ast.arguments) -> _Subject:
    required = _required(parameters)
    others = [each for each in required if not _OPTIMIZER.fullmatch(each)] or [each.arg for each in parameters.args[:1]]
    counters = [each for each in others if _COUNTER.fullmatch(each) and not re.match("max|total|num|warm", each)]
    counters = counters or others
    if len(counters) != 1:
        raise LrschedError(f"{name}: cannot tell which argument counts. End the code with `lambda step: {name}(...)`.")
    arguments = [
        f"{each}={{counter}}" if each in counters else f"{each}={_argument(each)}"
        for each in dict.fromkeys([*counters, *required])
    ]
    return _Subject(code, name, ", ".join(arguments), sets_rate=any(map(_OPTIMIZER.fullmatch, required)))
