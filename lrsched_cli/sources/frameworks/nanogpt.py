"""nanoGPT's config files: Python that runs over the defaults of its `train.py`.

With peak P, floor F = min_lr, W = warmup_iters and E = lr_decay_iters:

    t < W         P (t + 1) / (W + 1); before 2024-12-09, P t / W
    W <= t <= E   F + (P - F) (1 + cos(pi (t - W) / (E - W))) / 2
    t > E         F

So lr(0) = P / (W + 1) and lr(W) = P. The loop runs iterations 0 to max_iters, so T = max_iters + 1.

Source: nanoGPT at commit 3adf61e1, `get_lr` in `train.py`.
"""

import re
from typing import Any

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, PythonFile
from lrsched_cli.sources.frameworks.contract import Framework, Restating
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.python_documents import over_defaults

_DEFAULTS: dict[str, Any] = {
    "learning_rate": 6e-4,
    "min_lr": 6e-5,
    "warmup_iters": 2000,
    "lr_decay_iters": 600_000,
    "max_iters": 600_000,
    "decay_lr": True,
    "batch_size": 12,
    "block_size": 1024,
    "gradient_accumulation_steps": 40,
    "weight_decay": 0.1,
}


def recognises(document: Document) -> bool:
    """By the names of its settings, in a Python file or as flags of `train.py`."""
    own = ["max_iters", "lr_decay_iters", "warmup_iters", "decay_lr", "eval_iters", "always_save_checkpoint", "n_embd"]
    is_python = isinstance(document.config, PythonFile) or document.runs("train.py")
    return is_python and document.has(*own) and not document.has("param_scheduler", "optim_wrapper", "lr_config")


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config. A file with training code of its own is refused."""
    reader = reader.within(over_defaults(reader.document, _DEFAULTS))
    for name, value in reader.document.values.items():
        if name == "get_lr" or re.search(r"optim|Adam|SGD", getattr(value, "text", "")):
            raise Unsupported(reader.document.name, f"found {name}, and so a training script with code of its own")
    reader.expect_only(list(_DEFAULTS), "nanogpt")

    def setting(key: str, parse: Any, role: str = "") -> Any:
        return reader.read(key, parse, _DEFAULTS[key], role)

    size = reader.optional("batch_size", values.positive_count, _DEFAULTS["batch_size"], "batch_size")
    key = "gradient_accumulation_steps"  # counted over all workers
    microbatches = reader.optional(key, values.positive_count, _DEFAULTS[key])
    global_batch = size * microbatches if size and microbatches else None
    stage = reader.stage(global_batch, key, size, reader.workers())
    batches = reader.batches(stage, sequence_key="block_size", sequence_default=_DEFAULTS["block_size"])
    total = reader.length("total", batches)
    if total is None:
        total = setting("max_iters", values.count, "total") + 1
        reader.origins["total"] = reader.origins["total"]._replace(wording="{} + 1")
        reader.explain("total", "the loop runs iterations 0 to max_iters")
    peak = setting("learning_rate", values.positive, "peak")
    facts = {"peak": peak, "weight_decay": reader.optional("weight_decay", values.non_negative, 0.1, "weight_decay")}
    if not setting("decay_lr", values.boolean):
        for ignored in ("warmup_iters", "lr_decay_iters", "min_lr"):
            reader.ignored(ignored, "With decay_lr = False, nanoGPT", "Remove it, or set decay_lr = True.")
        return reader.schedule([hold(0, peak, "stable")], total, batches, floor=peak, **facts)
    warmup = reader.updates("warmup_iters", "warmup", batches, total, _DEFAULTS["warmup_iters"])
    end, floor = setting("lr_decay_iters", values.count), reader.floor("min_lr", peak, _DEFAULTS["min_lr"])
    reader.origins["decay"] = reader.origins["lr_decay_iters"]._replace(wording="to {}").explained(str(end))
    # P (t + 1) / (W + 1) is a line that is 0 at t = -1.
    ramp = rise(warmup, 0.0, peak, origin=0 if reader.version < (2024, 12, 9) else -1)
    segments = [ramp, fall(warmup, end, peak, floor, "cosine"), hold(max(end, warmup), floor)]
    return reader.schedule(segments, total, batches, floor=floor, decay="cosine", warmup_end=warmup, **facts)


def restate(_: Document, plan: Plan) -> dict[str, Any]:
    """nanoGPT's settings for a plan. Its accumulation counts the microbatches of all workers."""
    batch = plan.batches.stages[-1]
    keys: dict[str, Any] = {
        "batch_size": batch.batch_size,
        "gradient_accumulation_steps": (batch.accumulation or 1) * (batch.workers or 1),
        "learning_rate": plan.peak,
        "max_iters": plan.final_total - 1,
    }
    if plan.decay != "constant":
        keys |= {"warmup_iters": plan.warmup, "lr_decay_iters": plan.decay_span[1], "min_lr": plan.floor}
    return keys


_CAVEAT = "With nanoGPT's keys, the warmup starts at peak / (W + 1) of the new W. The spec keeps the old start."

FRAMEWORK = Framework(
    versions=("2025",),  # it has no releases, so its versions are dates
    recognises=recognises,
    read=read,
    needs_no_scheduler_state=True,
    restating=Restating(restate, batch_keys=("batch_size", "gradient_accumulation_steps"), warmup_caveat=_CAVEAT),
)
