"""Each cause in words: what happened, and the fix."""

from collections import defaultdict

from lrsched_cli.analysis.diagnosis import Verdict

WORDS = {
    "ok": ("The rates follow the schedule.", ""),
    "off_by_one": (
        "Update t gets lr(t{offset:+d}), so the schedule runs one update {early_or_late}.",
        "Call scheduler.step() once after optimizer.step(), and save checkpoints after both.",
    ),
    "per_microbatch": (
        "The scheduler steps on every microbatch, {factor} times for each update.",
        "Step it only when the optimizer steps.",
    ),
    "per_worker": (
        "The scheduler steps {factor} times for each update. Accelerate steps one once for each worker.",
        "Multiply its warmup and total by {factor}, or set step_scheduler_with_optimizer=False.",
    ),
    "per_epoch": (
        "The scheduler steps once an epoch, not once an update.",
        'Step it after every update; in Lightning, return it with "interval": "step".',
    ),
    "never_stepped": (
        "The scheduler does not step, so the rate stays where it was.",
        "Call scheduler.step() after each update, on a scheduler built for the optimizer that trains.",
    ),
    "restarted": (
        "The schedule started over from update 0.",
        "Save the scheduler's state with the checkpoint, and load it after the optimizer's.",
    ),
    "no_scheduler_state": (
        "The checkpoint holds no scheduler state, so a resume starts the schedule over, whatever rate was saved.",
        "Save scheduler.state_dict() too (in Trainer, turn save_only_model off). "
        "If your loop computes the rate from the step, pass --rate-from-step.",
    ),
    "total_mismatch": (
        "The scheduler was built for a total of {total_updates:,} updates.",
        "Give it the intended total, counted in updates. To change a run's length smoothly, use rescale --at.",
    ),
    "warmup_mismatch": (
        "The scheduler warms up for {warmup_updates:,} updates.",
        "Give it the intended warmup, counted in updates.",
    ),
    "peak_mismatch": (
        "The peak is {peak:.6g}, {factor:.6g} times the intended one.",
        "Check the optimizer's rate, and any code that scales it by the batch or the workers.",
    ),
    "floor_mismatch": (
        "The decay heads for a floor of {floor:.6g}.",
        "Give the scheduler the intended floor; in Trainer, that takes cosine_with_min_lr.",
    ),
    "skipped_updates": (
        "The scheduler waited during {skipped:,} skipped updates while the step went on, so it is that far behind.",
        "A few skips are usual with fp16 and do little harm; bf16 avoids them.",
    ),
    "batch_drift": (
        "Each update consumes {factor:.4g} times the intended data, which moves the schedule against examples.",
        "Restore batch size x accumulation x workers, or re-plan with rescale --at.",
    ),
    "stretched": (
        "Warmup and total are both {factor:.4g} times too long, so the schedule runs too slowly.",
        "Count them in updates, not in microbatches or once for each worker.",
    ),
    "jumped": (
        "The scheduler's position leaps by {offset:+,d} updates.",
        "On a resume, either load the scheduler's state or fast-forward it, not both.",
    ),
    "unexplained": (
        "The rates do not follow the schedule, and no known fault explains them.",
        "Check which scheduler the run builds. `lrsched fit LOG` recovers the curve that a log follows.",
    ),
}


def in_words(verdict: Verdict) -> tuple[str, str]:
    """What happened, and the fix."""
    facts = defaultdict(int, verdict.facts, early_or_late="early" if verdict.facts.get("offset", 0) > 0 else "late")
    happened, fix = (text.format_map(facts) for text in WORDS[verdict.cause])
    if verdict.facts.get("at_update"):
        happened += f" It begins at or shortly before update {verdict.facts['at_update']:,}."
    return happened, fix
