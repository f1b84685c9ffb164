"""nanoGPT's config files: Python that runs over the defaults of its `train.py`."""

import re
from typing import Any

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, over_defaults
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader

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
    own = ["max_iters", "lr_decay_iters", "warmup_iters", "decay_lr", "eval_iters", "always_save_checkpoint", "n_embd"]
    is_python = document.syntax == "python" or document.runs(r"train\.py")
    return is_python and document.has(*own) and not document.has("param_scheduler", "optim_wrapper", "lr_config")


def read(keys: KeyReader) -> Schedule:
    keys = keys.within(over_defaults(keys.document, _DEFAULTS))
    for name, value in keys.document.values.items():
        if name == "get_lr" or re.search(r"optim|Adam|SGD", getattr(value, "name", "")):
            raise Unsupported(keys.document.name, f"found {name}, and so a training script with code of its own")
    keys.expect_only(list(_DEFAULTS), "nanogpt")

    def setting(key: str, parse: Any, role: str = "") -> Any:
        return keys.read(key, parse, _DEFAULTS[key], role)

    size = keys.optional("batch_size", values.positive_count, _DEFAULTS["batch_size"], "batch_size")
    key = "gradient_accumulation_steps"  # counted over all workers
    microbatches = keys.optional(key, values.positive_count, _DEFAULTS[key])
    stage = keys.stage(size and microbatches and size * microbatches, key, size, keys.workers())
    batches = keys.batches(stage, sequence_key="block_size", sequence_default=_DEFAULTS["block_size"])
    total = keys.length("total", batches)
    if total is None:
        total = setting("max_iters", values.count, "total") + 1
        keys.origins["total"] += " + 1: the loop runs iterations 0 to max_iters"
    peak = setting("learning_rate", values.positive, "peak")
    facts = {"peak": peak, "weight_decay": keys.optional("weight_decay", values.non_negative, 0.1, "weight_decay")}
    if not setting("decay_lr", values.boolean):
        for ignored in ("warmup_iters", "lr_decay_iters", "min_lr"):
            keys.ignored(ignored, "With decay_lr = False, nanoGPT", "Remove it, or set decay_lr = True.")
        return keys.schedule([hold(0, peak, "stable")], total, batches, floor=peak, **facts)
    warmup = keys.updates("warmup_iters", "warmup", batches, total, _DEFAULTS["warmup_iters"])
    end, floor = setting("lr_decay_iters", values.count), keys.floor("min_lr", peak, _DEFAULTS["min_lr"])
    keys.origins["decay"] = f"to {keys.origins['lr_decay_iters']}: {end}"
    ramp = rise(warmup, 0.0, peak, origin=0 if keys.version < (2024, 12, 9) else -1)
    segments = [ramp, fall(warmup, end, peak, floor, "cosine"), hold(max(end, warmup), floor)]
    return keys.schedule(segments, total, batches, floor=floor, decay="cosine", warmup_end=warmup, **facts)


def restate(_: Document, plan: Plan) -> dict[str, Any]:
    batch = plan.batches.stages[-1]
    return {
        "batch_size": batch.batch_size,
        "gradient_accumulation_steps": (batch.accumulation or 1) * (batch.workers or 1),
        "learning_rate": plan.peak,
        "max_iters": plan.final_total - 1,
        **(
            {"warmup_iters": plan.warmup, "lr_decay_iters": plan.decay_span[1], "min_lr": plan.floor}
            if plan.decay != "constant"
            else {}
        ),
    }


_CAVEAT = "With nanoGPT's keys, the warmup starts at peak / (W + 1) of the new W. The spec keeps the old start."
# nanoGPT has no releases, so its versions are dates.
FRAMEWORK = Framework(("2025",), recognises, read, restate=restate, warmup_caveat=_CAVEAT)
