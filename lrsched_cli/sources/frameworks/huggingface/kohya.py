"""kohya's sd-scripts: a command, or the TOML file that it takes as `--config_file`.

The shapes are those of `curves.py`, and the scheduler ticks w times an update (`ticking.py`). The run's length is
multiplied by w to match, but a whole number of warmup or decay steps is not:

    T = max_train_epochs x ceil(ceil(N / b) / (w K)) if that is set, or else max_train_steps
    W = lr_warmup_steps / w, or floor(x w T) / w for a share x; lr_decay_steps likewise
    P = unet_lr if a network is trained and that is set, or else learning_rate

So lr(0) = 0 with a warmup, and lr(W) = P. The polynomial's floor is 1e-7 P / learning_rate.

Source: sd-scripts 0.10.1, `get_scheduler_fix` in `library/train_util.py`, and `train_network.py`.
"""

import re
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.constructors.diffusers import piecewise_constant
from lrsched_cli.sources.frameworks.constructors.library import Curve, described
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.huggingface import kohya_files, releases, ticking
from lrsched_cli.sources.frameworks.huggingface.curves import TYPES, as_flagged
from lrsched_cli.sources.frameworks.huggingface.kohya_files import SIZE
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Logging, Origin

_ACCUMULATION, _STEPS, _EPOCHS = "gradient_accumulation_steps", "max_train_steps", "max_train_epochs"
_WARMUP, _DECAY, _ARGUMENTS = "lr_warmup_steps", "lr_decay_steps", "lr_scheduler_args"
_CYCLES, _POWER, _TIMESCALE, _RATIO = (
    f"lr_scheduler_{name}" for name in ("num_cycles", "power", "timescale", "min_lr_ratio")
)
_TYPES = ("piecewise_constant", *(kind for kind in TYPES if kind != "cosine_warmup_with_min_lr"))
# Each option with its default, and the types that receive it.
_RECEIVERS = {
    _CYCLES: (1, ("cosine_with_restarts", "cosine_with_min_lr", "warmup_stable_decay")),
    _POWER: (1, ("polynomial",)),
    _TIMESCALE: (0, ("inverse_sqrt",)),
    _RATIO: (0, ("cosine_with_min_lr", "warmup_stable_decay")),
    _DECAY: (0, ("warmup_stable_decay",)),
}
_DEFAULT_RATE = 2e-6
_UNRELATED = ("huber_schedule", "token_warmup_min", "token_warmup_step", "schedulefree_wrapper_args")
_REFUSED = ("lr_scheduler_type", "optimizer_schedulefree_wrapper", "block_lr", "initial_step", "initial_epoch")
_OWN_STEP_SIZE = re.compile(r"prodigy|dadapt|schedule_?free")
# Only the first of the schedulers that these make is prepared, so the others keep another pace.
_SEVERAL_SCHEDULERS = ("fused_optimizer_groups", "blockwise_fused_optimizers")


def read(reader: KeyReader) -> Schedule:
    """The rates of the U-Net, or of the text encoder if only that is trained."""
    reader = reader.within(kohya_files.pooled(reader.document))
    # Its requirements pin transformers 4.44 up to 0.9, whose warmup-stable-decay starts at 0.
    reader = reader.as_release("4.44" if reader.version < (0, 10) else releases.RELEASES[-1])
    reader.expect_only(("lr_scheduler", _WARMUP, _ARGUMENTS, _STEPS, *_RECEIVERS, *_REFUSED, *_UNRELATED), "kohya")
    _refuse_other_rates(reader)
    kind = reader.choice("lr_scheduler", _TYPES, "constant")
    reader.derive("decay", "lr_scheduler", kind)
    kind = as_flagged(reader, kind)
    rate_key = _rate_key(reader.document)
    peak = reader.read(rate_key, values.positive, 1e-4 if rate_key == "control_net_lr" else _DEFAULT_RATE, "peak")
    if not _trains_network(reader.document):
        reader.ignored("unet_lr", "A script that trains no network", "Set learning_rate instead.")
    batches = _batches(reader)
    total = _total(reader, batches)
    for key, (default, receivers) in _RECEIVERS.items():
        if kind not in receivers and reader.optional(key, _steps_or_share) not in (None, default):
            reader.ignored(key, f"The {kind} scheduler", f"Remove it, or choose {' or '.join(receivers)}.")
    curve = _curve(reader, kind, peak, total, batches)
    if kind != "constant" and (batches.first.workers, batches.first.accumulation) != (1, 1):
        for key in _SEVERAL_SCHEDULERS:
            if reader.document.get(key):
                reader.unsupported(key)
    return ticking.in_updates(reader, curve, batches.first.workers or 1, total, batches)


def _refuse_other_rates(reader: KeyReader) -> None:
    document = reader.document
    for key in _REFUSED:
        if document.get(key):
            reader.unsupported(key)
    name = reader.read("optimizer_type", lambda value: str(value).lower(), "adamw")
    is_relative = False
    if name == "adafactor":
        given = kohya_files.arguments(reader, "optimizer_args")
        is_relative = given.get("relative_step") != "False" or given.get("warmup_init") == "True"
    if is_relative or _OWN_STEP_SIZE.search(name):
        found = f"found {values.brief(document.get('optimizer_type'))}, an optimizer that sets its own step size"
        raise Unsupported(document.name, found, "Or add relative_step=False to optimizer_args." if is_relative else "")


def _trains_network(document: Document) -> bool:
    script = kohya_files.script_of(document)
    return script.endswith("train_network.py") if script else document.has("network_module", "network_dim", "unet_lr")


def _rate_key(document: Document) -> str:
    if document.runs("sdxl_train_control_net.py"):
        return "control_net_lr"
    own = "text_encoder_lr" if document.get("network_train_text_encoder_only") else "unet_lr"
    return own if _trains_network(document) and document.has(own) else "learning_rate"


def _batches(reader: KeyReader) -> Batches:
    size, is_grouped = kohya_files.microbatch(reader)
    accumulation = ticking.accumulation(reader)
    workers = ticking.launched_workers(reader)
    batches = reader.batches(Stage(batch_size=size, accumulation=accumulation, workers=workers))
    # Each bucket and each dataset has a last batch of its own, which may be short.
    is_countable = size == 1 or not is_grouped
    if reader.document.has(_EPOCHS) and "total" not in reader.flags and not is_countable:
        reason = "the run's length is in epochs, and those depend on how the images fall into datasets and buckets"
        reader.need("total", reason, meaning="the total optimization steps that the script prints")
    if not (is_countable and batches.dataset_size and size and accumulation and workers):
        return batches
    return replace(batches, stated_epoch=ceil_div(ceil_div(batches.dataset_size, size), workers * accumulation))


def _total(reader: KeyReader, batches: Batches) -> int:
    if (total := reader.length("total", batches)) is not None:
        return total
    if not reader.document.has(_EPOCHS):
        return reader.read(_STEPS, values.positive_count, 1600, "total")
    if "total" in reader.notes.missing:
        return STAND_IN
    epochs = reader.read(_EPOCHS, values.positive_count, role="total")
    reader.ignored(_STEPS, f"With {_EPOCHS} set, kohya", "Keep one of the two.")
    reason = "the run's length is in epochs"
    reader.need_batch(batches, reason)
    if not batches.dataset_size:
        reader.need("dataset_size", reason, meaning="the images times their repeats, with regularisation images")
    reader.explain("total", f"{epochs} epochs x {batches.stated_epoch} updates")
    return epochs * (batches.stated_epoch or STAND_IN)


def _steps_or_share(value: object) -> Any:
    """Steps as an int, or a share as a float. TOML keeps the type that is written; a flag goes by its size."""
    if isinstance(value, str) and value.endswith("%"):
        return values.non_negative(value[:-1]) / 100.0
    number = values.non_negative(value)
    return number if isinstance(value, float) or number % 1 else int(number)


def _in_ticks(reader: KeyReader, key: str, role: str, total: int, batches: Batches) -> int:
    """The warmup, or the decay of warmup-stable-decay."""
    workers = batches.first.workers or STAND_IN
    if role and (flagged := reader.length(role, batches, total)) is not None:
        return flagged * workers
    amount: int | float = reader.read(key, _steps_or_share, 0, role)
    if amount and batches.first.workers is None:
        reader.need("workers", f"kohya divides {key} by the workers")
    if isinstance(amount, float):
        if amount > 1:
            reader.report(
                "scaled_lengths",
                f"{key} = {amount} has a point, so it is a share: {amount:g} times the run. Write a whole number.",
            )
        ticks = int(amount * (total * workers))
        reader.explain(role or key, f"floor({amount:g} x {total} x {workers} workers) / {workers}")
        return ticks
    if amount and workers > 1:
        reader.explain(role or key, f"{amount} / {workers} workers")
        reader.report(
            "scaled_lengths",
            f"The scheduler steps once for each of {workers} workers, so {key} = {amount} lasts "
            f"{amount / workers:,.8g} updates. Write a share of the run, such as {amount / total:.4g} for {amount}.",
        )
    return amount


def _curve(reader: KeyReader, kind: str, peak: float, total: int, batches: Batches) -> Curve:
    workers = batches.first.workers or STAND_IN
    given = kohya_files.arguments(reader, _ARGUMENTS)
    if kind in ("piecewise_constant", "inverse_sqrt") and batches.first.workers is None:
        reader.need("workers", "the scheduler steps once for each worker")
    if kind == "piecewise_constant":
        reader.ignored(_WARMUP, "The piecewise_constant scheduler", "Remove it.")
        reader.origins["warmup"] = Origin("rule", "the piecewise_constant scheduler has none")
        curve = piecewise_constant(reader.within(Document(f"{reader.document.name}: {_ARGUMENTS}", given)), peak)
        return curve._replace(facts=described(curve.segments))
    if kind == "constant" and reader.read(_WARMUP, _steps_or_share, 0, "warmup"):
        reader.refuse(_WARMUP, "kohya fails on a warmup with the constant scheduler. Choose constant_with_warmup")
    ticks = ticking.Ticks(_in_ticks(reader, _WARMUP, "warmup", total, batches), total * workers, workers)
    options = _options(reader, kind, ticks, total, batches)
    for name in given:
        if name in options or name not in TYPES[kind][1]:
            reader.refuse(_ARGUMENTS, f"the {kind} scheduler fails on {values.brief(name)} there. Remove it")
    options |= given
    if kind == "polynomial":
        is_own = _rate_key(reader.document) == "learning_rate"
        own_rate = peak if is_own else reader.read("learning_rate", values.positive, _DEFAULT_RATE)
        end = values.checked(values.non_negative, given.get("lr_end", ticking.POLYNOMIAL_END), f"{_ARGUMENTS}: lr_end")
        options["lr_end"] = ticking.polynomial_floor(reader, peak, own_rate, end)
    return ticking.ticked_curve(reader, kind, peak, ticks, options)


def _options(reader: KeyReader, kind: str, ticks: ticking.Ticks, total: int, batches: Batches) -> dict[str, Any]:
    """What kohya itself passes to the type."""
    if kind == "polynomial":
        return {"power": reader.read(_POWER, values.positive, 1.0)}
    if kind == "inverse_sqrt":
        return {"timescale": reader.given(_TIMESCALE, values.positive_count)}
    if kind not in _RECEIVERS[_CYCLES][1]:
        return {}
    cycles = reader.read(_CYCLES, values.positive_count, 1)
    if kind == "cosine_with_restarts":
        ticking.report_no_restart(reader, _CYCLES, cycles)
        return {"num_cycles": cycles}
    if kind == "cosine_with_min_lr" and not reader.document.has(_RATIO):
        reader.refuse(_RATIO, "the cosine_with_min_lr scheduler fails without it")
    ratio = reader.read(_RATIO, values.share, 0.0)
    reader.derive("floor", _RATIO)
    if kind == "cosine_with_min_lr":
        return {"num_cycles": cycles / 2, "min_lr_rate": ratio}
    decay = _in_ticks(reader, _DECAY, "", total, batches)
    if not decay:
        reader.report("decay_unfinished", f"With {_DECAY} at 0, the rate never decays. Set it.")
    stable = ticks.horizon - ticks.warmup - decay
    return {"num_cycles": cycles / 2, "min_lr_ratio": ratio, "num_decay_steps": decay, "num_stable_steps": stable}


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """kohya's keys for a plan. Its warmup and decay count the steps of all workers."""
    batch, settings = plan.batches.stages[-1], kohya_files.pooled(document)
    workers = batch.workers or 1
    keys: dict[str, Any] = {
        SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        _rate_key(settings): plan.peak,
        _STEPS: plan.final_total,
        _EPOCHS: None,
    }
    if plan.warmup or settings.has(_WARMUP):
        keys[_WARMUP] = plan.warmup * workers
    if settings.get("lr_scheduler") == "warmup_stable_decay":
        start, end = plan.decay_span
        keys[_DECAY] = (end - start) * workers
    return keys


FRAMEWORK = Framework(
    versions=("0.9", "0.10"),
    recognises=kohya_files.recognises,
    read=read,
    aliases=("sd_scripts", "kohya_ss"),
    wraps=("transformers", "trl", "diffusers"),  # diffusers has a train_controlnet.py too
    logging=lambda reader: Logging("next"),
    launch=Launch(checkout_file="library/train_util.py", from_launcher=ticking.from_launcher),
    restating=Restating(restate, batch_keys=(SIZE, _ACCUMULATION), size_elsewhere=kohya_files.size_place),
)
