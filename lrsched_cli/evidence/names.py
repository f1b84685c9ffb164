"""What a column's name says that it holds."""

import re
from functools import lru_cache

from lrsched_cli.evidence.records import LogOptions

_RATE = re.compile(r"(^|_)(lrs?\d*|learning_?rates?)($|_)")
_NOT_THE_RATE = re.compile(
    r"(^|_)(min|max|base|init|initial|peak|final|scale|decay|warmup|mult|ratio|factor|momentum|loss|type|kwargs|step|steps)($|_)"
)
# Names for the step, the most trustworthy first.
_STEP_RANKS = (
    r"global_?steps?|num_updates|current_steps|(optimizer|optim|opt|update|train|training)_?steps?|updates_done",
    r"steps?(_num|_no)?|iter(s|_num)?|iterations?|it|updates?",
    r"wandb_step|t|batch(_idx)?",
    r"epochs?",
)
EPOCH_RANK = len(_STEP_RANKS) - 1
_COUNTERS = {
    "examples": r"(consumed_|num_|total_|global_)?(train_)?(examples|samples)(_seen)?",
    "tokens": r"(consumed_|num_|n_|total_)?(input_)?tokens(_seen)?",
    "epochs": r"epochs?",
    "batch": r"(global_)?batch_size",
    "skipped": r"skipped(_steps|_updates)?",
    "total": r"total_steps|max_steps",
}


def same_name(a: str, b: str) -> bool:
    return a.strip().lower() == b.strip().lower()


def _plain(name: str) -> str:
    """Lower-case words joined by underscores, without the run's name that W&B puts first."""
    return "_".join(re.findall(r"[a-z0-9]+", name.rpartition(" - ")[2].lower()))


def _last_part(name: str) -> str:
    return _plain(re.split(r"[/.]", name.rpartition(" - ")[2].strip(". "))[-1])


def is_rate(name: str) -> bool:
    words = _plain(name)
    # Lightning names a rate after its optimizer and group, and a group may be called anything.
    if name.lower().startswith("lr-") and not words.endswith(("momentum", "weight_decay", "min", "max")):
        return True
    return bool(_RATE.search(words)) and not _NOT_THE_RATE.search(words) and len(words) < 80


def step_rank(name: str) -> int | None:
    if "__" in name:
        return None
    word = "wandb_step" if name.strip().endswith(" _step") or name.strip() == "_step" else _last_part(name)
    return next((rank for rank, pattern in enumerate(_STEP_RANKS) if re.fullmatch(pattern, word)), None)


def counter_kind(name: str) -> str | None:
    return next((kind for kind, pattern in _COUNTERS.items() if re.fullmatch(pattern, _last_part(name))), None)


def is_count(name: str, options: LogOptions) -> bool:
    """Whether a column holds whole numbers."""
    is_step = step_rank(name) not in (None, EPOCH_RANK) or same_name(name, options.step_key or "")
    return is_step or counter_kind(name) not in (None, "epochs")


def group_stem(name: str) -> str:
    """The name without its parameter group, so that groups of one optimizer have the same stem."""
    if name.lower().startswith("lr-"):
        return name.partition("/")[0].lower()
    return re.sub(r"[\W_]*((param[\W_]?)?(pg|group))[\W_]*\d+|[_/.\[]?(?<!#)\d+\]?$", "", name.lower())


@lru_cache(maxsize=4096)
def is_wanted(name: str, options: LogOptions) -> bool:
    """Whether a reader should keep this column."""
    is_chosen = any(same_name(name, key.partition("#")[0]) for key in (options.step_key, options.lr_key) if key)
    return is_chosen or is_rate(name) or step_rank(name) is not None or counter_kind(name) is not None
