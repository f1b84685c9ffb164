"""A DeepSpeed config that a Trainer names: Trainer fills in its "auto" values, and its scheduler section wins.

The rates are then those of `../deepspeed.py`, with Trainer's peak, W and T.

Source: transformers 5.27.1, `integrations/deepspeed.py`.
"""

import math
from pathlib import Path

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats import values
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.sources.documents import Document, SavedArguments, normalised
from lrsched_cli.sources.frameworks.deepspeed import ACCUMULATION, FRAMEWORK, GLOBAL, PARAMS, SIZE, warmup_schedule
from lrsched_cli.sources.frameworks.huggingface.curves import Run
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.opening import path_named_by, read_file

_RATE = "optimizer.params.lr"
_SECTION = "deepspeed."
# The key under which a launcher's config file is named, if it was not found.
UNREAD_LAUNCHER_CONFIG = "unread_launcher_config"


def deepspeed_schedule(reader: KeyReader, config: Document | None, run: Run, type_key: str) -> Schedule | None:
    """None if no DeepSpeed scheduler replaces Trainer's own."""
    if config is None:
        return None
    shared = _shared_values(reader, config, run)
    if not config.has("scheduler"):
        return None
    trainers = dict(reader.origins)
    supplied = {_RATE: run.peak, **shared}
    filled = reader.within(config.with_values(supplied), section=_SECTION, supplied=supplied, keep_flags=False)
    schedule = warmup_schedule(filled.as_release(FRAMEWORK.versions[-1]), run.batches, run.total, run.weight_decay)
    for role in ("peak", "warmup"):
        origin = reader.origins[role]
        if role in trainers and origin.kind == "key" and origin.name in supplied:
            reader.origins[role] = origin._replace(filled_by=("Trainer", trainers[role]))
    asked = reader.document.get(type_key)
    # Saved arguments hold Trainer's default type whether or not anyone asked for it.
    may_be_default = isinstance(reader.document, SavedArguments) and asked == "linear"
    if asked and not may_be_default:
        message = (
            f"{config.name} has a scheduler section, so DeepSpeed's {config.get('scheduler.type')} runs and "
            f"{type_key} = {values.brief(asked)} does not. Delete that section to get the schedule you asked for."
        )
        reader.report("scheduler_overridden", message)
    return schedule


def _shared_values(reader: KeyReader, config: Document, run: Run) -> dict[str, float]:
    """Trainer's values for the keys that both files have. It fails on a literal that differs, unless a flag is why."""
    stage = run.batches.first
    # Each key with Trainer's value, and the flags that could have changed that.
    trainer = {
        _RATE: (run.peak, ("peak",)),
        PARAMS + "warmup_max_lr": (run.peak, ("peak",)),
        PARAMS + "warmup_num_steps": (run.warmup, ("warmup", "total")),
        PARAMS + "total_num_steps": (run.total, ()),
        SIZE: (stage.batch_size, ("batch_size",)),
        ACCUMULATION: (stage.accumulation, ("accumulation",)),
        GLOBAL: (stage.global_batch, ("batch_size", "accumulation", "workers")),
    }
    inner = reader.within(config, section=_SECTION, supplied=trainer, keep_flags=False)
    shared = {}
    for key, (value, flags) in trainer.items():
        literal = inner.optional(key, values.signed)
        if value is None or not config.has(key):
            continue
        if literal is not None and key.endswith("total_num_steps") and "total" in reader.flags:
            continue  # a total given as an option leaves a stated horizon alone
        if literal is not None and not math.isclose(literal, value) and reader.flags.keys().isdisjoint(flags):
            inner.refuse(key, f'Trainer has {value:.12g}, and fails on the mismatch. Write "auto"')
        shared[key] = value
    return shared


def named_config(reader: KeyReader) -> Document | None:
    """The DeepSpeed config that the user passed, or else the one that the document holds or names."""
    document, chosen = reader.document, reader.overrides.deepspeed
    reader.notes.consulted.add("deepspeed")
    if chosen is not None:
        return None if chosen.lower() == "none" else read_file(Path(chosen))
    named = document.get("hf_deepspeed_config.config") or document.get("deepspeed")
    name = f"{document.name}: deepspeed"
    if isinstance(named, str) and named.lstrip().startswith("{"):
        named = parse_mapping(named, "json", name)
    if isinstance(named, dict):
        return Document(name, normalised(name, named))
    if not named:
        if unread := document.values.get(UNREAD_LAUNCHER_CONFIG):
            reason = f"Accelerate's file {unread} was not found, and may name a DeepSpeed config that sets the schedule"
            reader.need("deepspeed", reason, meaning="that config's path, or none")
        return None
    path = path_named_by(document, named)
    if path is None:
        reason = f"the DeepSpeed file {values.brief(named)} was not found, and may replace the schedule"
        reader.need("deepspeed", reason, meaning="its path, or none if it has no scheduler section")
        return None
    return read_file(path)
