"""A command that starts one of diffusers' example scripts, where the script itself is not at hand.

The shapes are those of `curves.py`. A script multiplies its lengths by a factor m, and the scheduler ticks w times an
update (`ticking.py`). With V = lr_warmup_steps, N examples, a microbatch of b, accumulation K and w processes:

    T = max_train_steps, or else epochs x ceil(ceil(ceil(N / b) / w) / K)
    T0 = max_train_steps, or else epochs x ceil(ceil(N / b) / K), which forgets w
    W = V m / w, and the decay ends at T0 m / w. Most scripts now take T for T0
    P = learning_rate, times b K w with --scale_lr

m is w, K or 1: the script's name decides, in `diffusers_examples.py`. So lr(0) = 0 with a warmup, and lr(W) = P.

Source: diffusers at commit 58eb52c0, `examples/*/train_*.py`.
"""

from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.huggingface import ticking
from lrsched_cli.sources.frameworks.huggingface.curves import as_flagged
from lrsched_cli.sources.frameworks.huggingface.diffusers_examples import EXAMPLES, UNKNOWN, Example, Rule
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Logging, Origin

_SIZE, _ACCUMULATION = "train_batch_size", "gradient_accumulation_steps"
_STEPS, _EPOCHS, _WARMUP = "max_train_steps", "num_train_epochs", "lr_warmup_steps"
_DECAYS = ("linear", "cosine", "cosine_with_restarts", "polynomial")
_TYPES = ("constant", "constant_with_warmup", *_DECAYS)
# Each option, with the one type that receives it.
_RECEIVERS = {"lr_num_cycles": "cosine_with_restarts", "lr_power": "polynomial"}
_MODELS = ("pretrained_model_name_or_path", "pretrained_teacher_model")
_ADAM_DEFAULT_RATE = 1e-3
_UNRELATED = ("validation_scheduler", "prodigy_safeguard_warmup")
_BESIDE = "Run lrsched where the script is at hand, and its code is followed."


def recognises(document: Document) -> bool:
    """By the script's name, with the flag that names its model."""
    return document.runs(*EXAMPLES) and document.has(*_MODELS)


def read(reader: KeyReader) -> Schedule:
    """The schedule that diffusers' own copy of the script gives."""
    example = _example(reader)
    reader.expect_only(("lr_scheduler", _WARMUP, _STEPS, *_RECEIVERS, *_UNRELATED), "diffusers")
    if reader.read("optimizer", values.word, "adamw") == "prodigy":
        raise Unsupported(reader.document.name, "found Prodigy, an optimizer that sets its own step size")
    kind = reader.choice("lr_scheduler", _TYPES, None if example is UNKNOWN else "constant")
    reader.derive("decay", "lr_scheduler", kind)
    kind = as_flagged(reader, kind)
    batches = _batches(reader, example)
    peak, total = _peak(reader, example, batches), _total(reader, example, batches)
    ticks = _ticks(reader, example, kind, total, batches)
    curve = ticking.ticked_curve(reader, kind, peak, ticks, _options(reader, example, kind, peak))
    schedule = ticking.in_updates(reader, curve, ticks.per_update, total, batches)
    return replace(
        schedule, weight_decay=reader.optional("adam_weight_decay", values.non_negative, role="weight_decay")
    )


def _example(reader: KeyReader) -> Example:
    name = next((name for name in EXAMPLES if reader.document.runs(name)), None)
    if name is None:
        return UNKNOWN
    example = EXAMPLES[name]
    if reader.version < (0, example.since):
        raise LrschedError(f"{reader.document.name}: {name} came with diffusers 0.{example.since}. Name that or later.")
    reader.assume(f"{name} is diffusers' own, unedited")
    return example


def _batches(reader: KeyReader, example: Example) -> Batches:
    size = reader.optional(_SIZE, values.positive_count, example.batch_size, "batch_size")
    accumulation = ticking.accumulation(reader)
    if example.accumulates_twice and accumulation and accumulation % 2 == 0:
        raise Unsupported(reader.document.name, "found a script that halves an even accumulation", _BESIDE)
    workers = ticking.launched_workers(reader)
    batches = reader.batches(Stage(batch_size=size, accumulation=accumulation, workers=workers))
    examples = batches.dataset_size
    if not (examples and size and accumulation and workers) or example.loader in ("buckets", "stream"):
        return batches
    examples = min(examples, reader.given("max_train_samples", values.positive_count) or examples)
    if reader.read("with_prior_preservation", values.boolean, False):
        examples = max(examples, reader.read("num_class_images", values.count, 200 if example.prior_scale > 1 else 100))
    epoch = ceil_div(ceil_div(ceil_div(examples, size), workers), accumulation)
    return replace(batches, dataset_size=examples, stated_epoch=epoch)


def _peak(reader: KeyReader, example: Example, batches: Batches) -> float:
    rate = reader.read("learning_rate", values.positive, example.rate, "peak")
    if "peak" in reader.flags or not reader.read("scale_lr", values.boolean, False):
        return rate
    if not example.scales_rate:
        reader.ignored("scale_lr", "This script", "Remove it, and scale learning_rate yourself.")
        return rate
    reader.need_batch(batches, "scale_lr multiplies the rate by the batch")
    stage = batches.first
    factors = [each or STAND_IN for each in (stage.accumulation, stage.batch_size, stage.workers)]
    if example.prior_scale > 1 and reader.read("with_prior_preservation", values.boolean, False):
        factors.append(example.prior_scale)
    reader.explain("peak", f"{rate:g} x {' x '.join(map(str, factors))}, by scale_lr")
    for factor in factors:  # in the script's order, for the same last digit
        rate *= factor
    return rate


def _counts_epochs(reader: KeyReader, example: Example) -> bool:
    return not (example.steps or reader.document.has(_STEPS))


def _total(reader: KeyReader, example: Example, batches: Batches) -> int:
    if (total := reader.length("total", batches)) is not None:
        return total
    if not _counts_epochs(reader, example):
        fix = f"Set {_STEPS} instead." if example.steps else "Keep one of the two."
        reader.ignored(_EPOCHS, f"With {_STEPS} set{' by default' if example.steps else ''}, the script", fix)
        return reader.read(_STEPS, values.positive_count, example.steps, "total")
    if example.loader == "steps":
        reader.refuse(_STEPS, "this script fails without it")
    if example.loader != "plain":
        reader.need("total", f"the run's length is in epochs, and those depend on the script's {example.loader}")
        return STAND_IN
    epochs = reader.read(_EPOCHS, values.positive_count, example.epochs, "total")
    _need_epoch(reader, batches, "the run's length is in epochs")
    reader.explain("total", f"{epochs} epochs x {batches.stated_epoch} updates")
    return epochs * (batches.stated_epoch or STAND_IN)


def _need_epoch(reader: KeyReader, batches: Batches, reason: str) -> None:
    reader.need_batch(batches, reason)
    if not batches.dataset_size:
        reader.need("dataset_size", reason, meaning="the training images, times any repeats")


def _ticks(reader: KeyReader, example: Example, kind: str, total: int, batches: Batches) -> ticking.Ticks:
    if kind == "constant":
        reader.ignored(_WARMUP, "The constant scheduler", "Set lr_scheduler to constant_with_warmup.")
        reader.origins["warmup"] = Origin("rule", "the constant scheduler has none")
        return ticking.Ticks(0, total, 1)
    rule = example.rule_in(reader.version)
    warmup = reader.updates(_WARMUP, "warmup", batches, total, None if example is UNKNOWN else 500)
    if not warmup and kind not in _DECAYS:
        return ticking.Ticks(0, total, 1)
    factor, per_update = _pace(reader, example, rule, batches.first)
    horizon = total
    forgets_workers = rule is not Rule.SHARDED and not example.splits_batches and batches.first.workers != 1
    if kind in _DECAYS and forgets_workers and _counts_epochs(reader, example):
        horizon = _horizon_of_one_worker(reader, example, total, batches)
    # A warmup that is given as an option is the one that is wanted, in updates.
    ticks = ticking.Ticks(warmup * (per_update if "warmup" in reader.flags else factor), horizon * factor, per_update)
    if ticks.warmup != warmup * per_update:
        reader.explain("warmup", f"{warmup} x {factor} / {per_update} workers")
    if factor != per_update:
        _report_pace(reader, rule, kind, ticks, total)
    return ticks


def _pace(reader: KeyReader, example: Example, rule: Rule, stage: Stage) -> tuple[int, int]:
    """What the script multiplies its lengths by, and the scheduler's ticks in an update."""
    if example is UNKNOWN and (stage.workers, stage.accumulation) != (1, 1):
        raise LrschedError(
            f"{reader.document.name}: runs none of diffusers' example scripts, and those differ unless there is one "
            f"worker and no accumulation. {_BESIDE}"
        )
    if example.splits_batches or rule in (Rule.SHARDED, Rule.WORKERS):
        return 1, 1  # the factor and the ticks cancel
    if stage.workers is None:
        reader.need("workers", "the scheduler steps once for each worker")
    if rule is Rule.ACCUMULATION and stage.accumulation is None:
        reader.need("accumulation", "the script multiplies its lengths by the accumulation")
    return (stage.accumulation or STAND_IN) if rule is Rule.ACCUMULATION else 1, stage.workers or STAND_IN


def _horizon_of_one_worker(reader: KeyReader, example: Example, total: int, batches: Batches) -> int:
    """T0: the script builds its scheduler before it shares the loader among the workers."""
    if example.loader == "steps":
        return total
    if example.loader != "plain" and not reader.notes.missing:
        reader.refuse(_STEPS, f"unless there is one worker, the decay's length then depends on the {example.loader}")
    _need_epoch(reader, batches, "the decay's length is in epochs")
    stage, epochs = batches.first, reader.read(_EPOCHS, values.positive_count, example.epochs)
    microbatches = ceil_div(batches.dataset_size or STAND_IN, stage.batch_size or STAND_IN)
    horizon = epochs * ceil_div(microbatches, stage.accumulation or STAND_IN)
    if horizon != total:
        reader.report(
            "scaled_lengths",
            f"The script counts its epochs as if there were one worker, so it gives the scheduler {horizon:,} updates "
            f"for a run of {total:,}. Pass --{_STEPS} {total} to the script.",
        )
    return horizon


def _report_pace(reader: KeyReader, rule: Rule, kind: str, ticks: ticking.Ticks, total: int) -> None:
    warmup, horizon = ticks.warmup / ticks.per_update, ticks.horizon / ticks.per_update
    effects = [f"the warmup lasts {warmup:,.6g} updates"] if warmup else []
    effects += [f"the decay ends at update {horizon:,.8g} in a run of {total:,}"] if kind in _DECAYS else []
    multiplies = (
        "multiplies its lengths by the accumulation" if rule is Rule.ACCUMULATION else "leaves its lengths alone"
    )
    workers = f"each of {ticks.per_update} workers" if ticks.per_update > 1 else "its one worker"
    reader.report(
        "scaled_lengths",
        f"The script {multiplies}, while its scheduler steps once an update for {workers}, "
        f"so {' and '.join(effects)}. In its call of get_scheduler, multiply both lengths by "
        "accelerator.num_processes alone.",
    )


def _options(reader: KeyReader, example: Example, kind: str, peak: float) -> dict[str, Any]:
    """What `get_scheduler` passes on to the type."""
    for key, receiver in _RECEIVERS.items():
        if key not in example.options and reader.document.has(key):
            found = "diffusers' own copy of this script has no such option, and fails on it."
            reader.refuse(key, f"{found} {_BESIDE.removesuffix('.')}")
        if kind != receiver and reader.optional(key, values.signed, 1.0) != 1:
            reader.ignored(key, f"The {kind} scheduler", f"Remove it, or choose {receiver}.")
    if kind == "cosine_with_restarts":
        cycles = reader.read("lr_num_cycles", values.positive_count, 1)
        has_option = "lr_num_cycles" in example.options
        ticking.report_no_restart(reader, "lr_num_cycles" if has_option else "num_cycles in the script", cycles)
        return {"num_cycles": cycles}
    if kind != "polynomial":
        return {}
    is_grouped = example.rate_in_groups_from and reader.version >= (0, example.rate_in_groups_from)
    floor = ticking.polynomial_floor(reader, peak, _ADAM_DEFAULT_RATE if is_grouped else peak)
    return {"power": reader.read("lr_power", values.positive, 1.0), "lr_end": floor}


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """The script's flags for a plan. A rate that was scaled by the batch is written out."""
    batch = plan.batches.stages[-1]
    keys = {
        _SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        "learning_rate": plan.peak,
        "scale_lr": None,
        _STEPS: plan.final_total,
        _EPOCHS: None,
    }
    return keys if document.get("lr_scheduler") in (None, "constant") else {**keys, _WARMUP: plan.warmup}


FRAMEWORK = Framework(
    # Each of these is before some scripts changed their rule.
    versions=("0.18", "0.28", "0.33", "0.44"),
    recognises=recognises,
    read=read,
    wraps=("transformers", "trl"),
    logging=lambda reader: Logging("next") if reader.document.runs(*EXAMPLES) else None,
    launch=Launch(script_settles_release=True),
    restating=Restating(restate, batch_keys=(_SIZE, _ACCUMULATION)),
)
