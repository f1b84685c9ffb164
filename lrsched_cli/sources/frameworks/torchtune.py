"""torchtune's recipe configs, and `tune run`.

With peak P = optimizer.lr, W = num_warmup_steps and c = num_cycles (0.5):

    t < W   P t / W
    later   P (1 + cos(2 pi c (t - W) / (T - W))) / 2

Without an lr_scheduler, P holds. T = epochs x min(U, max_steps_per_epoch), with U = floor(floor(ceil(N / w) / b) / K).

Source: torchtune 0.6.1, `torchtune/training/lr_schedulers.py` and `recipes/`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, after, flag_value
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.contract import Framework, Launch, OwnLauncher, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging, Origin

_COMPONENT, _WARMUP, _CYCLES = "lr_scheduler._component_", "lr_scheduler.num_warmup_steps", "lr_scheduler.num_cycles"
_LENGTH, _ACCUMULATION = "lr_scheduler.num_training_steps", "gradient_accumulation_steps"
_LAUNCHER = OwnLauncher(keys={key: key for key in ("nproc_per_node", "nnodes")})


def recognises(document: Document) -> bool:
    """By the components that it builds."""
    return document.has("model._component_") and document.has("optimizer._component_")


def composition(words: Sequence[str]) -> Composition | None:
    """The config of `tune run`, and the overrides after it."""
    arguments = after(words, "tune")
    name = flag_value(arguments, "--config") if arguments else None
    return Composition([name], arguments) if name and arguments else None


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    reader = reader.interpolating()
    document = reader.document
    for key in ("ppo_epochs", "grpo_samples"):  # recipes with loops of another kind
        if document.has(key):
            reader.unsupported(key)
    reader.notes.consulted.add("profiler")  # its warmup_steps are its own
    batches = _batches(reader)
    total = reader.length("total", batches)
    if total is None:
        reader.need_batch(batches, "the run lasts whole epochs", dataset=True)
        epochs = reader.read("epochs", values.positive_count, None, "total")
        total = epochs * (batches.stated_epoch or 1)
        reader.explain("total", f"{epochs} x {batches.stated_epoch} updates")
    peak = reader.read("optimizer.lr", values.positive, None, "peak")
    weight_decay = reader.optional("optimizer.weight_decay", values.non_negative, None, "weight_decay")
    facts = {"peak": peak, "weight_decay": weight_decay}
    if not document.has("lr_scheduler"):
        return reader.schedule([hold(0, peak, "stable")], total, batches, floor=peak, **facts)
    _check_scheduler(reader)
    warmup = reader.updates(_WARMUP, "warmup", batches, total)
    half_wave = max(1, total - warmup) / (2 * reader.read(_CYCLES, values.positive, 0.5))
    segments = [rise(warmup, 0.0, peak), fall(warmup, warmup + half_wave, peak, 0.0, "cosine")]
    return reader.schedule(segments, total, batches, decay="cosine", warmup_end=warmup, **facts)


def _batches(reader: KeyReader) -> Batches:
    document = reader.document
    size = reader.optional("batch_size", values.positive_count, None, "batch_size")
    accumulation = reader.optional(_ACCUMULATION, values.positive_count, None, "accumulation")
    workers = reader.workers(["tensor_parallel_dim"])
    recipes = document.program if isinstance(document, LaunchCommand) else ()
    if "workers" not in reader.flags and any(word.removesuffix(".py").endswith("single_device") for word in recipes):
        workers, reader.origins["workers"] = 1, Origin("rule", "a recipe for a single device")
    batches = reader.batches(Stage(0, size, accumulation, workers), sequence_key="tokenizer.max_seq_len")
    if not (size and accumulation and workers and batches.dataset_size):
        return batches
    updates = ceil_div(batches.dataset_size, workers) // size // accumulation
    if not updates:
        reader.refuse("batch_size", f"{batches.dataset_size} examples do not fill one update. Use a smaller batch")
    cap = reader.given("max_steps_per_epoch", values.positive_count)
    return replace(batches, stated_epoch=min(updates, cap or updates))


def _check_scheduler(reader: KeyReader) -> None:
    document = reader.document
    reader.expect_in("lr_scheduler", (_COMPONENT, _WARMUP, _CYCLES, _LENGTH))
    component = reader.read(_COMPONENT, values.word)
    if not (component.startswith("torchtune.") and component.endswith(".get_cosine_schedule_with_warmup")):
        reader.unsupported(_COMPONENT)
    reader.derive("decay", _COMPONENT)
    reader.ignored(_LENGTH, "The recipe works out its own length, and", "Set epochs or max_steps_per_epoch instead.")
    if reader.read("optimizer_in_bwd", values.boolean, False):
        raise Unsupported(document.name, "found a scheduler over one optimizer for each parameter (optimizer_in_bwd)")
    if document.has("quantizer") and not document.has("model.lora_rank"):
        raise Unsupported(document.name, "found an lr_scheduler for full QAT, whose recipe may not build one")


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """torchtune's keys for a plan. They keep the epochs, since no key states the run's length in updates."""
    batch = plan.batches.stages[-1]
    keys = {"batch_size": batch.batch_size, _ACCUMULATION: batch.accumulation, "optimizer.lr": plan.peak}
    return keys | ({_WARMUP: plan.warmup} if document.has("lr_scheduler") else {})


FRAMEWORK = Framework(
    versions=("0.6",),
    recognises=recognises,
    read=read,
    signs=Signs("torchtune", ("model._component_", "optimizer._component_", "lr_scheduler._component_"), ("tune",)),
    logging=lambda reader: Logging("next"),
    wraps=("transformers",),
    launch=Launch(
        programs=("tune",),
        composition=composition,
        is_other_job=lambda words: (after(words, "tune") or ["run"])[0] != "run",
        own_launcher=_LAUNCHER,
    ),
    restating=Restating(restate, batch_keys=("batch_size", _ACCUMULATION)),
)
