"""A DeepSpeed config that a Trainer names: Trainer fills in its "auto" values, and its scheduler section wins."""

import math
from pathlib import Path

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats import values
from lrsched_cli.formats.files import find_beside
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.sources.documents import Document, from_mapping, read_file
from lrsched_cli.sources.frameworks.deepspeed import ACCUMULATION, GLOBAL, PARAMS, SIZE, warmup_schedule
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.frameworks.trainer_curves import Run
from lrsched_cli.sources.source import Finding

_RATE = "optimizer.params.lr"


def deepspeed_schedule(keys: KeyReader, config: Document | None, run: Run, type_key: str) -> Schedule | None:
    """None if no DeepSpeed scheduler replaces Trainer's own."""
    if config is None:
        return None
    shared = _shared_values(keys, config, run)
    if not config.has("scheduler"):
        return None
    origins = dict(keys.origins)
    filled = keys.within(config.with_values({_RATE: run.peak, **shared}), keep_flags=False)
    schedule = warmup_schedule(filled, run.batches, run.total, run.weight_decay)
    for role in ("peak", "warmup"):
        if role in origins and keys.origins[role] in (*shared, _RATE):
            keys.origins[role] += f", from Trainer's {origins[role]}"
    asked = keys.document.get(type_key)
    # Pickled arguments hold Trainer's default type whether or not anyone asked for it.
    if asked and not (keys.document.syntax == "pickle" and asked == "linear"):
        message = (
            f"{config.name} has a scheduler section, so DeepSpeed's {config.get('scheduler.type')} runs and "
            f"{type_key} = {values.brief(asked)} does not. Delete that section to get the schedule you asked for."
        )
        keys.findings.append(Finding("scheduler_overridden", message))
    return schedule


def _shared_values(keys: KeyReader, config: Document, run: Run) -> dict[str, float]:
    """Trainer's values for the keys that both files have. It fails on a literal that differs, unless a flag is why."""
    stage, batch_flags = run.batches.first, ("batch_size", "accumulation", "workers")
    trainer = {
        _RATE: (run.peak, ("peak",)),
        PARAMS + "warmup_max_lr": (run.peak, ("peak",)),
        PARAMS + "warmup_num_steps": (run.warmup, ("warmup", "total")),
        PARAMS + "total_num_steps": (run.total, ()),
        SIZE: (stage.batch_size, batch_flags[:1]),
        ACCUMULATION: (stage.accumulation, batch_flags[1:2]),
        GLOBAL: (stage.global_batch, batch_flags),
    }
    inner, shared = keys.within(config, keep_flags=False), {}
    for key, (value, flags) in trainer.items():
        literal = inner.optional(key, values.signed)
        if value is None or not config.has(key):
            continue
        if literal is not None and key.endswith("total_num_steps") and "total" in keys.flags:
            continue  # --total leaves a stated horizon alone
        if literal is not None and not math.isclose(literal, value) and keys.flags.keys().isdisjoint(flags):
            inner.refuse(key, f'Trainer has {value:.12g}, and fails on the mismatch. Write "auto"')
        shared[key] = value
    return shared


def named_config(keys: KeyReader) -> Document | None:
    document, chosen = keys.document, keys.overrides.deepspeed
    if chosen is not None:
        return None if chosen.lower() == "none" else read_file(Path(chosen))
    named = document.get("hf_deepspeed_config.config") or document.get("deepspeed")
    name = f"{document.name}: deepspeed"
    if isinstance(named, str) and named.lstrip().startswith("{"):
        named = parse_mapping(named, "json", name)
    if isinstance(named, dict):
        return from_mapping(name, "json", named)
    if not named:
        return None
    path = find_beside(named, document.paths[0] if document.paths else None) if isinstance(named, str) else None
    if path is None:
        keys.need("deepspeed", f"the DeepSpeed file {values.brief(named)} was not found, and may replace the schedule")
    return read_file(path) if path else None
