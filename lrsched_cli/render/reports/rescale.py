"""The report of `rescale`."""

import json
from collections.abc import Iterator

from lrsched_cli.analysis.rescale.change import Change
from lrsched_cli.core.batches import Stage
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.render.terminal import Page

_RULES = {"linear": "in proportion to the batch, SGD's", "sqrt": "by the square root of the batch, Adam's"}
_TO_CONTINUE = (
    "lrsched_cli.Scheduler(optimizer, spec, allow_change=True), which continues from a torch scheduler's state"
)


def print_report(change: Change) -> None:
    page, source = Page(), change.source
    page.heading(f"{source.title}, " + (f"changed from update {count(change.at)}" if change.at else "planned anew"))
    before, after = (
        _values(schedule, change.at, change.batch_of(schedule)) for schedule in (source.schedule, change.after)
    )
    page.table(["", "before", "after"], [[name, before.get(name, "unknown"), value] for name, value in after.items()])
    page.line()
    for sentence in _remarks(change):
        page.say(sentence)
    if source.framework and change.keys is None:
        how = _TO_CONTINUE if change.at else "lrsched_cli.Scheduler(optimizer, spec)"
        # A cooldown may need another of the framework's schedulers, and only the present one's keys are tried.
        who = f"The keys of {source.name}'s scheduler" if change.cooldown else source.framework
        page.say(f"{who} cannot express this plan. Train with the spec and {how}.")
    elif source.framework:
        page.line()
        page.heading(f"In {source.name}" + ("" if change.keys else ", no key changes"))
        for key, value in (change.keys or {}).items():
            name = change.key_as_written(key)
            page.line(f"  remove {name}" if value is None else f"  set {name} to {json.dumps(value)}")


def _values(schedule: Schedule, at: int, stage: Stage) -> dict[str, str]:
    batches = schedule.batches
    values = {key: count(getattr(stage, key)) for key in ("batch_size", "accumulation", "workers", "global_batch")}
    values = values if batches.known else {}
    values |= {
        "peak": rate(schedule.peak * stage.rate_scale, 7),
        "warmup": count(schedule.warmup),
        "total": count(schedule.total),
    }
    if batches.first.global_batch:
        values["examples"] = count(int(batches.consumed(schedule.total)))
    return values | ({f"lr({at})": rate(schedule.lr(at), 7)} if at else {})


def _remarks(change: Change) -> Iterator[str]:
    if change.at:
        yield f"Updates before {count(change.at)} keep their rates and example counts exactly."
    if cooldown := change.cooldown:
        at, after = change.at, change.after
        yield (
            f"The cooldown is {cooldown.shape}, from {rate(after.lr(at), 7)} to {rate(after.lr(after.total), 7)} "
            f"over {count(after.total - at)} updates."
        )
    for name, old, new in change.moved_decays[:8]:
        yield f"The start of {'the decay' if name == 'decay' else name} moves from update {count(old)} to {count(new)}."
    if (view := change.by_example) and view.largest:
        gap = abs(view.largest.first_lr - view.largest.other_lr) / change.after.peak
        reason = "rounding" if change.rounded else "counting the warmup from one update ahead"
        yield f"By example, {reason} moves the rate by at most {100 * gap:.2g}% of the peak."
    elif view:
        yield "The rate at each example count is unchanged."
    if change.keeps_epochs:
        yield "The rate in each epoch is unchanged."
    for key, exact, updates in change.rounded[:8]:
        yield f"Rounded: {key} comes to {exact:,.10g} updates, rounded up to {count(updates)}."
    if change.warmup_caveat:
        yield change.warmup_caveat
    if change.processes_per_worker > 1:
        yield f"Workers are data-parallel here; each is {change.processes_per_worker} processes."
    if change.rule:
        yield f"The rate is scaled {_RULES[change.rule]} rule of thumb. It is no guarantee."
    if (accumulation := change.same_batch_accumulation) is not None:
        if accumulation.denominator == 1:
            yield f"With accumulation={accumulation} instead, the global batch stays, and nothing else need change."
        else:
            yield f"No accumulation keeps the old global batch: it would have to be {accumulation}."
    if change.edited_lr is not None:
        now = change.source.schedule.lr(change.at)
        jump = f"make the rate jump from {rate(now, 4)} to {rate(change.edited_lr, 4)}"
        effect = jump if change.edited_lr != now else "cause no jump"
        yield f"Simply editing the total would {effect} at update {count(change.at)}."
