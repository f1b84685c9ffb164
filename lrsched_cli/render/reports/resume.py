"""The report of `check-resume`."""

from lrsched_cli.analysis.resume.result import Resume
from lrsched_cli.api.check_resume import ResumeResult
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.render.formulas import closed_form
from lrsched_cli.render.reports.verdict import print_attempts, print_verdict
from lrsched_cli.render.terminal import Page


def print_report(result: ResumeResult, *, explain: bool = False) -> None:
    source, resume = result.plan_source, result.details
    page, schedule, done = Page(), source.schedule, resume.updates_done
    batches = result.batches_so_far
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
        page.line()
        print_verdict(page, resume.verdict, resume.groups, "the resume continues the schedule.")
    page.notes(result.all_notes)
    if explain and resume.verdict:
        print_attempts(page, resume.verdict)


def _print_checkpoint(page: Page, resume: Resume) -> None:
    saved, optimizer = resume.checkpoint, resume.optimizer
    assert saved is not None and optimizer is not None
    scheduler = optimizer.scheduler
    counter = ["not saved", ""]
    if scheduler:
        counter = ["not known", ""] if scheduler.counter is None else [count(scheduler.counter), scheduler.counter_key]
    is_schedulers = not optimizer.rates or (scheduler and scheduler.own_state)
    found = "not saved" if resume.found_lr is None else rate(resume.found_lr)
    page.line()
    page.heading(f"{saved.name} ({saved.kind})")
    page.facts(
        [
            ["updates done", count(resume.updates_done), resume.counted_by],
            ["scheduler's counter", *counter],
            ["scheduler's rate" if is_schedulers else "optimizer's rate", found, ""],
            ["closed form", rate(resume.expected_lr), f"lr({resume.updates_done})"],
        ]
    )
