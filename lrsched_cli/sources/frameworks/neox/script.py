"""The rates that a project's own `megatron/learning_rates.py` gives. It is interpreted, never run."""

from collections.abc import Sequence
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, read_bytes
from lrsched_cli.formats.python.plain import read_names

_PROBE = """
def _rate(update):
    scheduler = AnnealingLR(_Optimizer(), last_iter=update, **_arguments)
    return scheduler.optimizer.param_groups[0]["lr"]

class _Optimizer:
    def __init__(self):
        self.param_groups = [{}]

_rates = [_rate(update) for update in _updates]
"""


def rates_in(script: Path, updates: Sequence[int], **arguments: object) -> list[float] | None:
    """What its scheduler sets at these updates, if it is built with these arguments. None if that cannot be told."""
    try:
        text = as_text(read_bytes(script, MAX_CONFIG_BYTES), script)
        known = {"_arguments": arguments, "_updates": list(updates)}
        rates = read_names(f"{text}\n{_PROBE}", str(script), known).get("_rates")
    except LrschedError:
        return None
    return rates if type(rates) is list and all(type(rate) in (int, float) for rate in rates) else None
