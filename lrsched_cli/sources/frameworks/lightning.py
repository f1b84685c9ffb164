"""Lightning CLI's YAML and flags, where the optimizer and the scheduler are set at the top level.

The scheduler is PyTorch's (see `constructors/pytorch.py`), and is stepped once an epoch: lr(t) is its rate at
floor(t / U). An epoch has U = ceil(L / K) updates, of L = ceil(ceil(N / w) / b) batches.
T = min(max_epochs U, max_steps), where -1 is no limit. With neither key, the run has 1,000 epochs.

Source: Lightning 2.6.6, `lightning/pytorch/cli.py` and `loops/training_epoch_loop.py`.
"""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import hold, on_clock
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.files import project_folder
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.class_paths import RATE, fabric_workers, optimizer_rate, spelled_out
from lrsched_cli.sources.frameworks.contract import Framework, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Logging, Origin
from lrsched_cli.spelling import option

_EPOCHS, _STEPS, _ACCUMULATION = "trainer.max_epochs", "trainer.max_steps", "trainer.accumulate_grad_batches"
_CLASS = "lr_scheduler.class_path"
# Callbacks and strategies that change the rate, the batch or the number of workers.
_INTERFERES = re.compile(
    r"\w*(?:StochasticWeightAveraging|Scheduler|Finder|Finetuning|Warm[Uu]p|ModelParallel)\w*|DeepSpeedStrategy"
)
_OWN_SETUP = re.compile(
    r"def configure_optimizers\([^)]{0,200}lr_scheduler|link_to *=|auto_configure_optimizers *= *False"
)


def _settings(document: Document) -> Document:
    """One file may hold a section for each subcommand."""
    if isinstance(section := document.values.get("fit"), dict):
        document = document.with_values({**section, **document.values})
    return spelled_out(document, "optimizer", "lr_scheduler", "data", "model")


def recognises(document: Document) -> bool:
    """By an optimizer beside `trainer`, and some sign of jsonargparse. Hydra's projects have those sections too."""
    top = "fit." if document.has("fit.trainer") else ""
    has_trainer = document.has(f"{top}trainer") or any(key.startswith("trainer.") for key in document.values)
    signs = ("optimizer.class_path", "lr_scheduler.class_path", "model.class_path")
    is_cli = document.runs("fit") or document.has(*(top + sign for sign in signs))
    return has_trainer and is_cli and document.has(f"{top}optimizer")


def read(reader: KeyReader) -> Schedule:
    """The schedule of `fit`."""
    reader = reader.within(_settings(reader.document))
    document = reader.document
    if not document.has("optimizer"):
        reader.refuse("optimizer", "the model's own code then decides the schedule. Pass the script instead")
    reader.expect_only(["lr_scheduler"], "lightning")
    _refuse_other_loops(reader)
    batches = _batches(reader)
    total = reader.length("total", batches) or _total(reader, batches)
    weight_decay = reader.optional("optimizer.init_args.weight_decay", values.non_negative, role="weight_decay")
    if not document.has("lr_scheduler"):
        reader.origins["decay"] = Origin("rule", "no lr_scheduler")
        peak = optimizer_rate(reader)
        schedule = reader.schedule([hold(0, peak, "stable")], total, batches, peak=peak, floor=peak)
    else:
        schedule = _stepped(reader, total, batches)
    return replace(schedule, weight_decay=weight_decay)


def _refuse_other_loops(reader: KeyReader) -> None:
    document = reader.document
    for key in ("trainer.fast_dev_run", "trainer.overfit_batches"):
        if document.get(key) not in (None, False, "0", "false", "False"):
            reader.unsupported(key)
    parts = [value for key, value in document.values.items() if key.startswith(("trainer.callbacks", "trainer.strat"))]
    for part in (*parts, document.get("trainer.callbacks"), document.get("trainer.strategy")):
        for each in part if isinstance(part, list) else [part]:
            name = each.get("class_path") if isinstance(each, dict) else each
            if isinstance(name, str) and (found := _INTERFERES.search(name[:200])):
                raise Unsupported(document.name, f"found {found[0]}, which may change the rates")
    if reader.overrides.framework is None and document.paths and (script := _own_cli(document.paths[0])):
        raise LrschedError(
            f"{document.name}: the LightningCLI in {os.path.relpath(script)} sets up its optimizer in its own way. "
            f"Pass that script, or if it steps the scheduler once an epoch, {option('framework', 'lightning')}."
        )
    reader.assume("the CLI sets up the optimizer itself, and so steps any scheduler once an epoch")


def _own_cli(config: Path) -> Path | None:
    """A file of the project in which a CLI replaces the part that is modelled here."""
    from lrsched_cli.sources.projects.survey import Survey

    survey = Survey(project_folder(config.parent))
    scripts = (path for path in survey.files(survey.root) if path.suffix == ".py")
    return next(
        (each for each in scripts if "LightningCLI" in (text := survey.text(each)) and _OWN_SETUP.search(text)), None
    )


def _size_key(document: Document) -> str:
    """The batch belongs to the user's own classes, so only its usual names are known."""
    keys = [f"{owner}.init_args.{name}" for owner in ("data", "model") for name in ("train_batch_size", "batch_size")]
    return next((key for key in keys if document.has(key)), keys[1])


def _batches(reader: KeyReader) -> Batches:
    size = reader.optional(_size_key(reader.document), values.positive_count, role="batch_size")
    accumulation = reader.read(_ACCUMULATION, values.positive_count, 1, "accumulation")
    workers = fabric_workers(reader, "trainer.", 1 if reader.document.get("trainer.accelerator") == "cpu" else None)
    batches = reader.batches(Stage(batch_size=size, accumulation=accumulation, workers=workers))
    if stated := reader.flag("updates_per_epoch"):
        return replace(batches, stated_epoch=stated)
    if not (size and workers and batches.dataset_size):
        return batches
    is_shared = reader.read("trainer.use_distributed_sampler", values.boolean, True)
    if not is_shared and workers > 1:
        reader.need("updates_per_epoch", "use_distributed_sampler is off, so your own sampler sets an epoch's length")
    share = ceil_div(batches.dataset_size, workers)
    length = share // size if reader.read("data.init_args.drop_last", values.boolean, False) else ceil_div(share, size)
    key = "trainer.limit_train_batches"
    if (limit := reader.given(key, values.positive)) is not None:
        # 1 is one batch, and 1.0 is all of them.
        is_share = limit < 1 or str(reader.document.get(key)) == "1.0"
        length = int(length * limit) if is_share else min(length, int(limit))
    if not length:
        reader.refuse(key if limit else "data.init_args.drop_last", "an epoch then has no batch")
    return replace(batches, stated_epoch=ceil_div(length, accumulation))


def _epoch_length(reader: KeyReader, batches: Batches) -> int:
    if not batches.stated_epoch:
        reader.need_batch(batches, "Lightning counts in epochs", dataset=True)
    return batches.stated_epoch or STAND_IN


def _total(reader: KeyReader, batches: Batches) -> int:
    steps = reader.read(_STEPS, values.integer, -1)
    is_limited = steps >= 0 or reader.document.has("trainer.max_time")
    epochs = reader.read(_EPOCHS, values.integer, -1 if is_limited else 1000)
    limits = {} if steps < 0 else {_STEPS: steps}
    if epochs >= 0:
        length = _epoch_length(reader, batches)
        limits[_EPOCHS] = epochs * length
        reader.explain(_EPOCHS, f"{epochs} x {length:,} updates")
    if not limits:
        reader.need("total", "neither max_epochs nor max_steps limits the run")
        return STAND_IN
    key = min(limits, key=limits.__getitem__)
    reader.derive("total", key)
    return limits[key]


def _stepped(reader: KeyReader, total: int, batches: Batches) -> Schedule:
    from lrsched_cli.formats.python.objects import Call
    from lrsched_cli.sources.frameworks.constructors.curves import library_curve
    from lrsched_cli.sources.frameworks.constructors.pytorch import LIBRARY

    document = reader.document
    name = reader.read(_CLASS, str).removeprefix("torch.optim.lr_scheduler.")
    if name not in LIBRARY.constructors:
        reader.unsupported(_CLASS)
    parameters = {each.lower(): each for each in LIBRARY.constructors[name].parameters.split()}
    arguments = {}
    for key in document.keys_under("lr_scheduler.init_args"):
        if (value := reader.given(f"lr_scheduler.init_args.{key}", _argument)) is not None:
            arguments[parameters.get(key, key)] = value
    has_own_rate = name in ("OneCycleLR", "CyclicLR")
    if has_own_rate:
        reader.ignored(RATE, name, "Set max_lr instead.")
        reader.origins["peak"] = Origin("key", "lr_scheduler.init_args.max_lr")
        arguments["max_lr"] = reader.flag("peak") or arguments.get("max_lr")
    call = Call(f"torch.optim.lr_scheduler.{name}", [None], arguments)
    curve = library_curve(call, None if has_own_rate else optimizer_rate(reader), document.name)
    length, own = _epoch_length(reader, batches), curve.schedule
    epochs = ceil_div(total, length)
    if curve.error_past_last and epochs > (curve.last_position or 0):
        raise curve.error_past_last
    reach = own.horizon or own.decay_start or own.warmup or math.ceil(own.segments[0].period or 0)
    seems_in_updates = length > 1 and reach >= max(2 * epochs, length)
    if seems_in_updates:
        found = f"The CLI steps {name} once an epoch, so the run takes {epochs:,} of the {reach:,} steps it counts on."
        fix = "Write its lengths in epochs, or return it from configure_optimizers with interval='step'."
        reader.report("per_epoch", f"{found} {fix}")
    reader.origins.update(dict.fromkeys(("warmup", "decay", "floor"), Origin("key", _CLASS)))
    facts = {"peak": own.peak, "floor": own.floor, "decay": own.decay, "warmup_end": own.warmup_end}
    return reader.schedule(on_clock(own.segments, "epochs"), total, batches, **facts)


def _argument(value: object) -> object:
    """A flag gives a list as text."""
    is_list = isinstance(value, str) and value.startswith("[")
    return re.findall(r"[^\s,\[\]]+", str(value)) if is_list else value


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """The keys of the batch and the peak. The scheduler's lengths count epochs, which a new batch leaves alone."""
    settings, batch = _settings(document), plan.batches.stages[-1]
    size_key = _size_key(settings)
    short_key = size_key.replace(".init_args", "")
    rate_key = "lr_scheduler.init_args.max_lr" if settings.has("lr_scheduler.init_args.max_lr") else RATE
    keys: dict[str, Any] = {short_key if document.has(short_key) else size_key: batch.batch_size, rate_key: plan.peak}
    if document.has(_ACCUMULATION) or batch.accumulation != 1:
        keys[_ACCUMULATION] = batch.accumulation
    if str(settings.get(_STEPS)).isdigit():
        keys[_STEPS] = plan.final_total
    if settings.has("lr_scheduler.init_args.eta_min"):
        keys["lr_scheduler.init_args.eta_min"] = plan.floor
    return keys


FRAMEWORK = Framework(
    versions=("2.6",),
    recognises=recognises,
    read=read,
    logging=lambda reader: Logging("applied", 0),
    aliases=("lightning_cli", "pytorch_lightning"),
    restating=Restating(restate, batch_keys=("data.init_args.batch_size", "data.batch_size", _ACCUMULATION)),
)
