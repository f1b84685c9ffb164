"""The report of `check-resume`."""

from typing import Any

from lrsched_cli.analysis.resume.typed_rate import Resume
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.render.formulas import closed_form
from lrsched_cli.render.numbers import count, rate
from lrsched_cli.render.reports.verdict import print_verdict, verdict_data
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Source


def print_report(source: Source, resume: Resume) -> None:
    page, schedule, done = Page(), source.schedule, resume.updates_done
    batches = schedule.batches
    page.heading(source.title)
    page.say(schedule.summary())
    page.line()
    page.say(f"After {count(done)} updates, the next rate is {rate(resume.expected_lr)}.", "bold")
    page.say(closed_form(schedule, done), label=f"  lr({done}) = ")
    page.line()
    rows = [
        [f"lr({update})", rate(schedule.lr(update)), f"{role} ({schedule.phases[schedule.phase_index(update)][1]})"]
        for update, role in ((done - 1, "last applied"), (done, "next"), (done + 1, "the one after"))
        if update >= 0
    ]
    if batches.known:
        rows.append([f"{batches.label('examples')} seen", count(int(batches.consumed(done))), ""])
    if resume.checkpoint is None and resume.found_lr is not None:
        rows.append(["--lr", rate(resume.found_lr), ""])
    page.facts(rows)
    if resume.checkpoint:
        _print_checkpoint(page, resume)
    if resume.verdict:
        print_verdict(page, resume.verdict, "the resume continues the schedule.")
    page.notes(_notes(schedule, resume))


def _print_checkpoint(page: Page, resume: Resume) -> None:
    saved = resume.checkpoint
    assert saved is not None
    page.line()
    page.heading(f"{saved.name} ({saved.kind})")
    absent = "not known" if saved.has_scheduler else "not saved"
    holder = "optimizer's rate" if saved.optimizer_rates and not saved.own_state else "scheduler's rate"
    page.facts(
        [
            ["updates done", count(resume.updates_done), resume.counted_by],
            ["scheduler's counter", absent if saved.counter is None else count(saved.counter), saved.counter_key],
            [holder, "not saved" if resume.found_lr is None else rate(resume.found_lr), ""],
            ["closed form", rate(resume.expected_lr), f"lr({resume.updates_done})"],
        ]
    )


def _notes(schedule: Schedule, resume: Resume) -> list[str]:
    if resume.updates_done < schedule.total:
        return list(resume.notes)
    where = "at" if resume.updates_done == schedule.total else "past"
    return [
        f"Update {count(resume.updates_done)} is {where} the end of the run, T = {count(schedule.total)}, so nothing "
        "is left to resume. To train on, extend it with rescale --at N --to total=T2.",
        *resume.notes,
    ]


def as_data(source: Source, resume: Resume) -> dict[str, Any]:
    schedule, done = source.schedule, resume.updates_done
    return verdict_data(resume.verdict) | {
        "updates_done": done,
        "expected_lr": resume.expected_lr,
        "found_lr": resume.found_lr,
        "previous_lr": schedule.lr(done - 1) if done else None,
        "following_lr": schedule.lr(done + 1),
        "examples": int(schedule.batches.consumed(done)) if schedule.batches.first.global_batch else None,
        "scheduler_counter": resume.checkpoint.counter if resume.checkpoint else None,
        "source": source.name,
        "notes": _notes(schedule, resume),
    }
