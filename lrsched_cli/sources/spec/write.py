"""Write a plan as a spec."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from lrsched_cli.core.batches import Batches, Exact, Stage
from lrsched_cli.core.phases import Cooldown, Phase
from lrsched_cli.core.plan import DECAY_KEYS, Plan
from lrsched_cli.sources.spec.keys import BATCH_KEYS, SPEC_KEYS
from lrsched_cli.sources.spec.phases import level_as_written


def batch_change(old: Stage, new: Stage) -> dict[str, Any]:
    """The keys of `batch_changes` that turn one stage into the next."""
    return {key: getattr(new, key) for key in (*BATCH_KEYS, "rate_scale") if getattr(new, key) != getattr(old, key)}


def spec_values(plan: Plan) -> dict[str, Any]:
    """The keys that read back as `plan`."""
    batches, first = plan.batches, plan.batches.first
    uneven: list[Exact] = []

    def written(updates: Exact | None, examples: Exact | None = None, under: Batches = batches) -> int | str | None:
        if updates is None:
            return None
        if plan.unit == "epochs" and updates and (epochs := under.consumed(updates, "epochs")).denominator == 1:
            return "1 epoch" if epochs == 1 else f"{epochs} epochs"
        if updates.denominator > 1:
            uneven.append(updates)
            examples = examples or (under.consumed(updates) if under.known else None)
        if examples and examples.denominator == 1:
            return f"{examples} examples"
        return int(updates) if updates.denominator == 1 else f"{float(updates)!r} updates"

    counts_examples = plan.every and plan.every_unit == "examples" and plan.unit == "examples"
    every_in_examples = (plan.every or 0) * (first.examples or 0) if counts_examples else None
    shape = {
        "decay_start": written(plan.decay_start),
        "decay_end": written(plan.decay_end),
        "cycles": plan.cycles if plan.cycles > 1 else None,
        "power": plan.power,
        "gamma": plan.gamma,
        "every": written(plan.every, every_in_examples, replace(batches, stages=(first,))),
        "milestones": [written(at) for at in plan.milestones] or None,
    }
    changes = [{"at": new.at} | batch_change(old, new) for old, new in pairwise(batches.stages)]
    one_decay = {
        "floor": None if plan.decay == "constant" else plan.floor,
        "warmup": written(plan.warmup),
        "total": written(plan.total),
        "decay": plan.decay,
        "update_zero": None if plan.update_zero == "zero" else plan.update_zero,
        "warmup_shape": None if plan.warmup_shape == "linear" else plan.warmup_shape,
        **{key: shape[key] for key in DECAY_KEYS[plan.decay]},
    }
    phased = {"total": written(plan.total), "phases": list(_phase_entries(plan, written))}
    cooldowns = [
        {"at": written(each.at), "total": written(each.total)} | _slope(each, plan.peak) for each in plan.cooldowns
    ]
    values = {
        "peak": plan.peak,
        **(phased if plan.phases else one_decay),
        **{key: getattr(first, key) for key in BATCH_KEYS if first.batch_size or getattr(first, key) != 1},
        "sequence_length": batches.sequence_length,
        "dataset_size": batches.dataset_size,
        "updates_per_epoch": batches.stated_epoch,
        "weight_decay": plan.weight_decay,
        "indexed_by": None if plan.indexed_by == "updates" else plan.indexed_by,
        "batch_changes": [change for change in changes if len(change) > 1] or None,
        "total_changes": [{"at": at, "total": written(total)} for at, total in plan.total_changes] or None,
        "cooldowns": cooldowns or None,
    }
    if uneven:
        values["round_lengths"] = False
    return {key: value for key, value in values.items() if value is not None}


def _phase_entries(plan: Plan, written: Callable[[Exact], object]) -> Iterator[dict[str, Any]]:
    level = 0.0
    for phase in plan.phases:
        entry: dict[str, Any] = {"until": written(phase.until)}
        if phase.first != level:
            entry["from"] = level_as_written(phase.first, plan.peak)
        yield entry if phase.last == phase.first else entry | _slope(phase, plan.peak)
        level = phase.last


def _slope(slope: Phase | Cooldown, peak: float) -> dict[str, Any]:
    entry: dict[str, Any] = {"to": level_as_written(slope.last, peak)}
    if slope.shape != "linear":
        entry["shape"] = slope.shape
    return entry | {"power": slope.power} if slope.shape == "polynomial" else entry


def spec_text(values: dict[str, Any], heading: str, syntax: str, *, suggest: bool = False) -> str:
    """JSON, or commented YAML or TOML. With `suggest`, the optional facts that are not set appear as comments."""
    if syntax == "json":
        return json.dumps(values, indent=2) + "\n"
    lines = ["# " + "".join(c if c.isprintable() else "?" for c in line) for line in heading.split("\n")]
    for name, value in values.items():
        if isinstance(value, list) and isinstance(value[0], dict) and syntax == "yaml":
            lines.append(_commented(f"{name}:", name))
            lines += [f"  - {_inline(entry, syntax)}" for entry in value]
        else:
            lines.append(_commented(_pair(name, value, syntax), name))
    for name, key in SPEC_KEYS.items():
        if suggest and key.suggestion is not None and name not in values:
            lines.append(_commented(f"# {_pair(name, key.suggestion, syntax)}", name))
    return "\n".join(lines) + "\n"


def _commented(line: str, name: str) -> str:
    comment = SPEC_KEYS[name].comment
    return f"{line:<24} # {comment}" if comment else line


def _pair(key: str, value: Any, syntax: str) -> str:
    return f"{key}{':' if syntax == 'yaml' else ' ='} {_inline(value, syntax)}"


def _inline(value: Any, syntax: str) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pair(key, item, syntax) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_inline(item, syntax) for item in value) + "]"
    if isinstance(value, float) and "e" in repr(value) and "." not in repr(value):
        return repr(value).replace("e", ".0e")  # YAML 1.1 readers take 3e-05 for text
    return value if isinstance(value, str) and syntax == "yaml" else json.dumps(value)
