"""The report of `show`."""

from typing import Any

from lrsched_cli.analysis.findings import Preflight
from lrsched_cli.core.difference import headline
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.render.numbers import count, rate
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import flag_name

_MAX_CHANGES = 6


def print_report(found: Preflight) -> None:
    page, schedule = Page(), found.source.schedule
    page.heading(found.source.title)
    page.facts(_values(found.source))
    page.line()
    page.heading("Applied")
    updates = {"first rate": 0, "highest rate": found.highest_update, "last rate": schedule.total - 1}
    rows = [[name, rate(schedule.lr(update), 7), f"update {count(update)}"] for name, update in updates.items()]
    rows.append(["area", rate(found.totals.area, 7), "the sum of all rates"])
    if schedule.weight_decay:
        rows.append(["weight retained", rate(found.totals.weight_retained, 7), "of the initial weights, after decay"])
    page.facts(rows)
    page.line()
    page.heading("For a hand-written scheduler")
    page.table(["stepped", "warmup", "total"], _hand_written(schedule))
    page.line()
    if not found.findings:
        page.say("No findings.", "green")
    for finding in found.findings:
        page.say(finding.message, "bold yellow", label=f"{finding.code}: ")


def _values(source: Source) -> list[list[str]]:
    schedule, batches = source.schedule, source.schedule.batches
    stage = batches.first
    values = {
        "peak": rate(schedule.peak),
        "floor": f"{rate(schedule.floor, 7)} ({100 * schedule.floor / schedule.peak:.4g}% of peak)",
        "warmup": count(schedule.warmup),
        "total": count(schedule.total),
        "decay": schedule.decay,
        **{key: count(getattr(stage, key)) for key in ("batch_size", "accumulation", "workers")},
        **{key: count(getattr(batches, key)) for key in ("sequence_length", "dataset_size") if getattr(batches, key)},
        **({"weight_decay": rate(schedule.weight_decay)} if schedule.weight_decay is not None else {}),
    }
    for key in (
        "update_zero",
        "warmup_shape",
        "decay_start",
        "decay_end",
        "cycles",
        "power",
        "gamma",
        "every",
        "indexed_by",
    ):
        if source.plan and source.origins[key] != "default":
            value = getattr(source.plan, key)
            values[key] = value if isinstance(value, str) else rate(value) if isinstance(value, float) else count(value)
    lacking = {"accumulation": "workers"} if stage.stated_batch and not stage.workers else {}
    rows = [
        [
            key,
            value,
            f"pass {flag_name(lacking.get(key, key))}" if value == "unknown" else source.origins.get(key, "default"),
        ]
        for key, value in values.items()
    ]
    if batches.known:
        seen = f"{count(int(batches.consumed(schedule.total)))} in the run"
        rows.append([f"{batches.label('examples')}/update", count(stage.examples), seen])
    changes = [
        [f"from update {count(later.at)}", count(later.examples), "examples/update"] for later in batches.stages[1:]
    ]
    changes += [[f"from update {count(at)}", count(total), "is the total"] for at, total in schedule.clock.stretches]
    more = [["", "", f"and {len(changes) - _MAX_CHANGES} more changes"]] * (len(changes) > _MAX_CHANGES)
    return [*rows, *changes[:_MAX_CHANGES], *more]


def _hand_written(schedule: Schedule) -> list[list[str]]:
    """The lengths that keep the curve where it is, for each way in which a loop may step its scheduler."""
    stage = schedule.batches.first
    ways = {"once per update": 1}
    if len(schedule.batches.stages) == 1:
        if (stage.accumulation or 1) > 1:
            ways[f"on every microbatch (x{stage.accumulation})"] = stage.accumulation or 1
        if (stage.workers or 1) > 1:
            ways[f"by Accelerate, per worker (x{stage.workers})"] = stage.workers or 1
    return [[way, count(schedule.warmup * factor), count(schedule.total * factor)] for way, factor in ways.items()]


def as_data(found: Preflight) -> dict[str, Any]:
    source, schedule = found.source, found.source.schedule
    return headline(schedule) | {
        "first_lr": schedule.lr(0),
        "highest_lr": schedule.lr(found.highest_update),
        "highest_update": found.highest_update,
        "last_lr": schedule.lr(schedule.total - 1),
        **found.totals._asdict(),
        "findings": [finding._asdict() for finding in found.findings],
        "source": source.name,
        "framework": source.framework,
        "version": source.version or None,
        "origins": dict(source.origins),
    }
