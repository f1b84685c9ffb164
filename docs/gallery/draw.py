"""Write docs/gallery.md and its pictures: a log with each fault, and what `lrsched audit` makes of it."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PLAN = "--peak 1e-3 --warmup 100 --total 1000 --batch-size 10 --accumulation 4 --workers 2 --dataset-size 8000"
BY_EPOCH = f"{PLAN} --indexed-by epochs"
IN_PHASES = "--config phases.yaml"
HEAD = """# Gallery of faults

Each picture is `lrsched audit --plot` on a made-up log with one fault. The plan warms up for 100 updates and then decays
by a cosine, over 10 epochs of 100 updates, with an accumulation of 4 on 2 workers. Two causes need
another plan: `per_update` one by epochs, and `phase_mismatch` [one in phases](gallery/phases.yaml). [Diagnoses](diagnoses.md) has each
cause's formula and facts. `python docs/gallery/draw.py` writes this page.
"""
TAIL = """
## Causes that no log shows

| Cause | Looks like | Fix |
|---|---|---|
| `no_scheduler_state`, from `check-resume` | [restarted](#restarted), once the run is resumed | Save the scheduler's state in the checkpoint |
| `ranks_differ`, from `watch` | [never_stepped](#never_stepped), on all ranks but one | Step the scheduler on every rank |
"""


def cosine(t: float, peak: float = 1e-3, warmup: int = 100, total: int = 1000, floor: float = 0) -> float:
    if t < warmup:
        return peak * t / warmup
    return floor + (peak - floor) * (1 + math.cos(math.pi * (t - warmup) / (total - warmup))) / 2


FAULTS = {
    "per_microbatch": lambda t: cosine(4 * t + 3),
    "per_worker": lambda t: cosine(2 * t),
    "per_epoch": lambda t: cosine(t // 100),
    "per_update": lambda t: cosine(100 * t),
    "never_stepped": lambda t: 0.0,
    "off_by_one": lambda t: cosine(t + 1),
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


def section(cause: str, folder: Path) -> str:
    updates = range(0, 1000, 10) if cause != "per_update" else [*range(40), *range(40, 1000, 7)]
    examples = [80 * (t + max(0, t - 400) * (cause == "batch_drift")) for t in updates]
    rows = (f"{t},{FAULTS[cause](t)!r},{seen}\n" for t, seen in zip(updates, examples, strict=True))
    (folder / "log.csv").write_text("step,lr,samples\n" + "".join(rows))
    view = "examples" if cause == "batch_drift" else "updates"
    figure = ["--plot", HERE / f"{cause}.png", "--view", view, "--size", "4.4x2.4", "--title", ""]
    plan = {"per_update": BY_EPOCH, "phase_mismatch": IN_PHASES}.get(cause, PLAN).split()
    command = [sys.executable, "-m", "lrsched_cli", "audit", folder / "log.csv", *plan, *figure, "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=False, cwd=HERE).stdout)
    assert found["cause"] == cause, found
    return f"\n## {cause}\n\n![{cause}](gallery/{cause}.png)\n\n{found['message']}\n\n**Fix:** {found['fix']}\n"


with tempfile.TemporaryDirectory() as scratch:
    HERE.with_suffix(".md").write_text(HEAD + "".join(section(cause, Path(scratch)) for cause in FAULTS) + TAIL)
