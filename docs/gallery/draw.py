"""Write docs/gallery.md and its pictures: a log with each fault, and what `lrsched audit` makes of it."""

import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PLAN = "--peak 1e-3 --warmup 100 --total 1000 --batch-size 10 --accumulation 4 --workers 2 --dataset-size 8000"
SHORT = "--peak 1e-3 --warmup 4 --total 40 --batch-size 80 --dataset-size 320"
# The causes that need another plan, or that would be too fine to see in a long run.
OTHER_PLANS = {
    "off_by_one": SHORT,
    "per_update": f"{SHORT} --indexed-by epochs",
    "phase_mismatch": "--config phases.yaml",
}
HEAD = """# Gallery of faults

Find the picture that looks like your run. Each is `lrsched audit --plot` on a made-up log with one fault: the line is
the plan, and the dots are the rates that were logged. [Diagnoses](diagnoses.md) has each cause's formula.

The plan warms up for 100 updates and then decays by a cosine. It has 10 epochs of 100 updates, with an accumulation of 4
on 2 workers. `off_by_one` and `per_update` use a run of 40 updates, so that they can be seen, and `phase_mismatch` uses
[a plan in phases](gallery/phases.yaml). `python docs/gallery/draw.py` writes this page.
"""
# The causes that no log shows: the fault in their rates, their legend, their words and their fix.
NOT_IN_LOGS = {
    "no_scheduler_state": (
        "restarted",
        ("intended", "resumed at 400"),
        "`check-resume` finds this in a checkpoint that holds no scheduler state. The dots show a resume from it.",
        "Save scheduler.state_dict() too. In Trainer, turn save_only_model off.",
    ),
    "ranks_differ": (
        "never_stepped",
        ("rank 0", "other ranks"),
        "`watch` finds this when one process applies other rates than the next. Here only rank 0 steps its scheduler, so its log looks healthy.",
        "Step the scheduler on every rank.",
    ),
}


def cosine(t: float, peak: float = 1e-3, warmup: int = 100, total: int = 1000, floor: float = 0) -> float:
    if t < warmup:
        return peak * t / warmup
    return floor + (peak - floor) * (1 + math.cos(math.pi * (t - warmup) / (total - warmup))) / 2


FAULTS = {
    "per_microbatch": lambda t: cosine(4 * t + 3),
    "per_worker": lambda t: cosine(2 * t),
    "per_epoch": lambda t: cosine(t // 100),
    "per_update": lambda t: cosine(t, warmup=1, total=10),
    "never_stepped": lambda t: 0.0,
    "off_by_one": lambda t: cosine(t + 1, warmup=4, total=40),
    "restarted": lambda t: cosine(t if t < 400 else t - 400),
    "jumped": lambda t: cosine(t if t < 400 else t + 250),
    "skipped_updates": lambda t: cosine(t - 8 * (t // 150)),
    "stretched": lambda t: cosine(t / 4),
    "total_mismatch": lambda t: cosine(t, total=1600),
    "warmup_mismatch": lambda t: cosine(t, warmup=300),
    "peak_mismatch": lambda t: cosine(t, peak=2e-3),
    "floor_mismatch": lambda t: cosine(t, floor=2e-4),
    "decay_mismatch": lambda t: min(cosine(min(t, 100)), 1e-3 * (1000 - t) / 900),
    "phase_mismatch": lambda t: 1e-5 * min(t, 100) if t < 400 else 3e-4 * min(1, (1000 - t) / 200),
    "batch_drift": cosine,
    "unexplained": lambda t: cosine(t) * (1 + math.sin(t / 40) / 4),
}


def audited(cause: str, picture: str, folder: Path, labels: Sequence[str] = ()) -> dict[str, str]:
    plan = OTHER_PLANS.get(cause, PLAN)
    updates = range(40) if plan.startswith(SHORT) else range(0, 1000, 10)
    examples = [80 * (t + max(0, t - 400) * (cause == "batch_drift")) for t in updates]
    rows = (f"{t},{FAULTS[cause](t)!r},{seen}\n" for t, seen in zip(updates, examples, strict=True))
    (folder / "log.csv").write_text("step,lr,samples\n" + "".join(rows))
    view = "examples" if cause == "batch_drift" else "updates"
    figure = ["--plot", HERE / f"{picture}.png", "--view", view, "--size", "4.4x2.4", "--title", ""]
    figure += [f"--label={label}" for label in labels]
    command = [sys.executable, "-m", "lrsched_cli", "audit", folder / "log.csv", *plan.split(), *figure, "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=False, cwd=HERE).stdout)
    assert found["cause"] == cause, found
    return found


def section(cause: str, folder: Path) -> str:
    if cause in NOT_IN_LOGS:
        fault, labels, message, fix = NOT_IN_LOGS[cause]
        audited(fault, cause, folder, labels)
    else:
        found = audited(cause, cause, folder)
        message, fix = found["message"], found["fix"]
    return f"\n## {cause}\n\n![{cause}](gallery/{cause}.png)\n\n{message}\n\n**Fix:** {fix}\n"


with tempfile.TemporaryDirectory() as scratch:
    sections = [section(cause, Path(scratch)) for cause in (*FAULTS, *NOT_IN_LOGS)]
HERE.with_suffix(".md").write_text(HEAD + "".join(sections))
