"""The report of `show`."""

import math
from typing import Any

from lrsched_cli.analysis.findings import Preflight
from lrsched_cli.analysis.phase_list import PhaseFacts, phase_list
from lrsched_cli.core.difference import headline
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Origin, Source
from lrsched_cli.sources.spec.keys import BATCH_KEYS, SPEC_KEYS
from lrsched_cli.spelling import option

_MAX_CHANGES = 6
_LENGTHS = ("warmup", "total", "decay_start", "decay_end", "every")
# The JSON values that are null in an answer in epochs.
_NEED_UPDATES = (
    "warmup_updates",
    "total_updates",
    "decay_start",
    "decay_end",
    "highest_update",
    "updates_per_epoch",
    "area",
    "phases",
    "weight_retained",
)


def print_report(found: Preflight) -> None:
    """Print the values with their origins, the rates that will be applied, and the findings."""
    page, source, schedule = Page(), found.source, found.source.schedule
    page.heading(found.source.title)
    page.facts([*_value_rows(found.source), *_change_rows(schedule)])
    page.line()
    if schedule.is_phased:
        page.heading("Phases")
        page.table(
            ["phase", "start", "until", "length", "from", "to", "shape"], [*map(_phase_row, phase_list(schedule))]
        )
        page.line()
    page.heading("Applied")
    updates = {"first rate": 0, "highest rate": found.highest_update, "last rate": schedule.total - 1}
    rows = [[name, rate(schedule.lr(update), 7), f"{source.tick} {count(update)}"] for name, update in updates.items()]
    if source.in_epochs:
        page.facts(rows)
        page.line()
        page.say(f"This counts epochs. Pass {option('dataset_size')} to count updates.")
    else:
        page.facts([*rows, *_sum_rows(found)])
    # A framework builds its own, and phases have more lengths than these two.
    if not (source.in_epochs or source.is_code or source.framework or schedule.is_phased):
        page.line()
        page.heading("For a hand-written scheduler")
        page.table(["stepped", "warmup", "total"], _hand_written(schedule))
    page.line()
    if source.assumptions:
        page.heading("Assumed")
        for assumption in source.assumptions:
            page.say(assumption, label="  ")
        page.line()
    if not found.findings:
        page.say("No findings.", "green")
    for finding in found.findings:
        page.say(finding.message, "bold yellow", label=f"{finding.code}: ")


def _phase_row(phase: PhaseFacts) -> list[str]:
    lengths = map(count, (phase.start, phase.until, phase.until - phase.start))
    return [f"{phase.number} {phase.name}", *lengths, rate(phase.from_lr, 7), rate(phase.to_lr, 7), phase.shape]


def _sum_rows(found: Preflight) -> list[list[str]]:
    rows = [["area", rate(found.totals.area, 7), "the sum of all rates"]]
    if found.source.schedule.weight_decay:
        rows.append(["weight retained", rate(found.totals.weight_retained, 7), "of the initial weights, after decay"])
    return rows


def _value_rows(source: Source) -> list[list[str]]:
    rows = [[key, value, _origin(source, key, value)] for key, value in _values(source).items()]
    schedule, batches = source.schedule, source.schedule.batches
    if batches.known:
        seen = f"{count(int(batches.consumed(schedule.total)))} in the run"
        rows.append([f"{batches.label('examples')}/update", count(batches.first.examples), seen])
    return rows


def _values(source: Source) -> dict[str, str]:
    schedule, batches = source.schedule, source.schedule.batches
    values = {
        "peak": rate(schedule.peak),
        "floor": f"{rate(schedule.floor, 7)} ({100 * schedule.floor / schedule.peak:.4g}% of peak)",
        "warmup": count(schedule.warmup),
        "total": count(schedule.total),
        "decay": schedule.decay,
    }
    if schedule.is_phased:  # they have a table of their own
        values = {key: values[key] for key in ("peak", "total")}
    if source.in_epochs:
        values |= _decay_lengths(source)
        return {key: f"{value} epochs" if key in _LENGTHS else value for key, value in values.items()}
    values |= {key: count(getattr(batches.first, key)) for key in BATCH_KEYS}
    values |= {
        key: count(getattr(batches, key)) for key in ("sequence_length", "dataset_size") if getattr(batches, key)
    }
    if schedule.indexed_by == "epochs":
        values |= {"indexed_by": "epochs", "updates_per_epoch": count(batches.updates_per_epoch)}
    if schedule.weight_decay is not None:
        values["weight_decay"] = rate(schedule.weight_decay)
    for name, key in SPEC_KEYS.items():
        if source.plan and key.is_shown_if_set and source.origins[name].kind != "default":
            values[name] = _written(getattr(source.plan, name))
    return values if schedule.is_phased else values | _decay_lengths(source)


def _decay_lengths(source: Source) -> dict[str, str]:
    """Where the decay really starts, drops and ends, as far as a spec states it or W and T do not tell."""
    schedule, plan = source.schedule, source.plan
    start, end = schedule.decay_start, schedule.decay_end
    lengths = {}
    if start not in (None, schedule.warmup) or (plan and plan.decay_start is not None):
        lengths["decay_start"] = count(schedule.total if start is None else start)
    if end not in (None, schedule.total) or (plan and plan.decay_end is not None):
        lengths["decay_end"] = count(schedule.total if end is None else end)
    if plan and plan.every and start is not None:
        segment = next(segment for segment in schedule.segments if segment.phase == "decay")
        updates = min(start, schedule.total - 1), (end or schedule.total) - 1
        paces = [schedule.clock.pace(segment.unit, update) for update in updates]
        first, last = (count(round(segment.length / pace, 2)) if pace else "never" for pace in paces)
        lengths["every"] = first if first == last else f"{first} at first, {last} at last"
    return lengths


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value
    return rate(value) if isinstance(value, float) else count(value)


def _origin(source: Source, key: str, value: str) -> str:
    """Where a value came from, or how to supply one that is unknown."""
    is_given = key in source.origins and source.origins[key].kind != "default"
    if key == "updates_per_epoch" and not is_given:
        return "from dataset_size and the batch"
    if key in ("indexed_by", "decay_start", "decay_end") and source.is_code and not is_given:
        return str(source.origins.get("decay", "the code"))
    if key == "indexed_by" and source.framework and not is_given:
        return f"{source.framework}'s loop"
    if key in ("decay_start", "decay_end") and not is_given:
        return "follows from the decay's settings"
    if key == "total" and source.plan and source.plan.cooldowns:
        return "the end of the cooldown"
    if _was_moved(source, key, value):
        return f"{source.origins[key]}, moved by the changes below"
    if value != "unknown":
        return str(source.origins.get(key, Origin("default")))
    stage = source.schedule.batches.first
    follows_from_workers = key == "accumulation" and stage.stated_batch and not stage.workers
    return f"pass {option('workers' if follows_from_workers else key)}"


def _was_moved(source: Source, key: str, value: str) -> bool:
    """Whether a length of a spec is no longer what its key says."""
    plan = source.plan
    if plan is None or key not in _LENGTHS or not (plan.total_changes or plan.batches.varies):
        return False
    written = getattr(plan, key)
    return bool(written) and value not in (count(written), count(math.ceil(written)))


def _change_rows(schedule: Schedule) -> list[list[str]]:
    later = schedule.batches.stages[1:]
    rows = [[f"from update {count(stage.at)}", count(stage.examples), "examples/update"] for stage in later]
    for at, total in schedule.clock.stretches:
        rows.append([f"from update {count(at)}", count(math.ceil(total)), "is the total"])
    if len(rows) > _MAX_CHANGES:
        return [*rows[:_MAX_CHANGES], ["", "", f"and {len(rows) - _MAX_CHANGES} more changes"]]
    return rows


def _hand_written(schedule: Schedule) -> list[list[str]]:
    """The lengths that keep the curve where it is, for each way in which a loop may step its scheduler."""
    if schedule.indexed_by == "epochs":
        lengths = (schedule.batches.consumed(updates, "epochs") for updates in (schedule.warmup, schedule.total))
        return [["once per epoch", *(count(round(float(epochs), 2)) for epochs in lengths)]]
    stage = schedule.batches.first
    ways = {"once per update": 1}
    if len(schedule.batches.stages) == 1:
        if (stage.accumulation or 1) > 1:
            ways[f"on every microbatch (x{stage.accumulation})"] = stage.accumulation or 1
        if (stage.workers or 1) > 1:
            ways[f"by Accelerate, per worker (x{stage.workers})"] = stage.workers or 1
    return [[way, count(schedule.warmup * factor), count(schedule.total * factor)] for way, factor in ways.items()]


def as_data(found: Preflight) -> dict[str, Any]:
    """The report as JSON gives it."""
    source, schedule = found.source, found.source.schedule
    data = headline(schedule) | {
        "warmup_epochs": _epochs(source, schedule.warmup),
        "total_epochs": _epochs(source, schedule.total),
        "decay_start": schedule.decay_start,
        "decay_end": schedule.decay_end,
        "phases": [phase._asdict() for phase in phase_list(schedule)],
        "indexed_by": schedule.indexed_by,
        "updates_per_epoch": schedule.batches.updates_per_epoch,
        "first_lr": schedule.lr(0),
        "highest_lr": schedule.lr(found.highest_update),
        "highest_update": found.highest_update,
        "last_lr": schedule.lr(schedule.total - 1),
        **found.totals._asdict(),
        "findings": [finding._asdict() for finding in found.findings],
        "assumptions": list(source.assumptions),
        "source": source.name,
        "framework": source.framework,
        "version": source.version or None,
        "origins": {key: str(origin) for key, origin in source.origins.items()},
    }
    return data | dict.fromkeys(_NEED_UPDATES) | {"indexed_by": "epochs"} if source.in_epochs else data


def _epochs(source: Source, length: int) -> float | None:
    """A length of the schedule in epochs, if their size is known."""
    batches = source.schedule.batches
    if source.in_epochs:
        return length
    if not batches.updates_per_epoch:
        return None
    epochs = batches.consumed(length, "epochs")
    return int(epochs) if epochs.denominator == 1 else float(epochs)
