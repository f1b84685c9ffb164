"""Optimizers that apply other rates than Trainer's scheduler gives and Trainer logs.

No one curve is then both what the run applies and what its log shows, so these are refused.

Source: transformers 5.1.0 and 5.27.1, `trainer.py` and `trainer_optimizer.py`; schedulefree 1.4.1.
"""

from lrsched_cli.formats.values import key_name
from lrsched_cli.sources.documents import SavedArguments
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.spelling import option

# From this release Trainer builds the scheduler after Accelerate has wrapped the optimizer, which hides its layers.
_LAYERS_UNSCHEDULED = (5, 1)


def check_optimizer(reader: KeyReader, key: str, kind: str, warmup_steps: int) -> None:
    """Refuse the optimizer named under `key`, if it departs from a scheduler of type `kind`."""
    name = key_name(reader.document.get(key))
    if name.endswith("_layerwise"):
        check_layerwise(reader, key, kind)
    elif name == "schedule_free_radam":
        reader.refuse(key, "it multiplies the rate by a warmup of its own, which is neither modelled nor logged")
    elif name.startswith("schedule_free") and warmup_steps:
        for_log = f". To check a log, pass {option('warmup', 0)}" if kind == "constant" else ""
        reader.refuse(
            key,
            "it takes warmup_steps too, and multiplies the scheduler's rate by (t + 1) / warmup_steps until that "
            f"is 1. Trainer logs the rate without that factor, so no one curve is both applied and logged{for_log}",
        )


def check_layerwise(reader: KeyReader, key: str, kind: str) -> None:
    """Refuse an optimizer for each layer, which `key` asks for, unless the release is known to schedule them."""
    is_release_known = reader.is_release_named or isinstance(reader.document, SavedArguments)
    if kind == "constant" or (is_release_known and reader.version < _LAYERS_UNSCHEDULED):
        return
    reader.refuse(
        key,
        f"from transformers 5.1, the {kind} schedule is logged but never applied, and each layer's optimizer keeps "
        f"the peak at every update. Use an optimizer that is not layerwise, or name an older release, as in "
        f"{option('framework', f'{reader.framework}@4.57')}",
    )
