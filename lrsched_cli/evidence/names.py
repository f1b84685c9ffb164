"""What a column's name says that it holds, whoever wrote it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lrsched_cli.evidence.records import LogOptions

# Words that make "lr" a setting, such as max_lr, rather than the rate of an update.
SETTING_WORDS = ("min", "max", "base", "init", "initial", "peak", "final")
_OTHER_WORDS = ("scale", "decay", "warmup", "mult", "ratio", "factor", "momentum", "loss", "type", "kwargs", "steps?")
_RATE = re.compile(r"(^|_)(lrs?\d*|learning_?rates?)($|_)")
_NOT_THE_RATE = re.compile(rf"(^|_)({'|'.join(SETTING_WORDS + _OTHER_WORDS)})($|_)")
_LONGEST_NAME = 80  # anything longer is a sentence
# Names for the step, the most trustworthy first.
_STEP_RANKS = (
    r"global_?(steps?|it|iters?)|(train_)?num_updates|current_steps|(optimizer|optim|opt|update|train|training)_?steps?|updates_done",
    r"(cur_|current_|n_)?(steps?(_num|_no)?|iter(s|_num)?|iterations?)|itr?|updates?",
    r"_step|t|batch(_idx?)?|total_it(ers?)?",
    r"(cur_|current_|train_)?epochs?|ep",
)
EPOCH_RANK = len(_STEP_RANKS) - 1
EPOCH = "epoch"
ROW = "_row"  # our own column: the rows with a rate, counted from 0
_UNNAMED = "counter"
_COUNTERS = {
    "examples": r"(consumed_|num_|total_|global_)?(train_)?(examples|samples)(_seen)?",
    "tokens": r"(consumed_|num_|n_|total_)?(input_)?tokens(_seen)?",
    "epochs": r"epochs?",
    "batch": r"(global_)?batch_size",
    "skipped": r"skipped(_steps|_updates)?",
    "total": r"total_steps|max_steps",
}
_LOSS = re.compile(r"((train|training|lm)_)*loss")
# Names for the loss, the best measure of a model first.
_LOSS_RANKS = (
    r"(\w+_)?(val|valid|validation|eval|evaluation|dev)_(lm_)?loss(_epoch)?|(lm_)?loss_(val|valid|validation|eval)",
    r"test_loss|loss_test",
    rf"{_LOSS.pattern}(_step)?|loss_train(ing)?|step_loss",
)
TRAINING_LOSS_RANK = len(_LOSS_RANKS) - 1
_GROUP_NUMBER = re.compile(r"[\W_]*((param[\W_]?)?(pg|group))[\W_]*\d+|[_/.\[]?\d+\]?$")


class Title(NamedTuple):
    """A column's title, and the parts of it that a dashboard's export tells apart. Only `metric` has a meaning."""

    text: str
    metric: str
    run: str = ""


def plain_titles(texts: Sequence[str]) -> list[Title]:
    return [Title(text, text) for text in texts]


def same_name(a: str, b: str) -> bool:
    return a.strip().lower() == b.strip().lower()


def words_of(name: str) -> str:
    """Lower-case words joined by underscores. A capital after a small letter starts a word, as in lrG."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def _last_part(name: str) -> str:
    return words_of(re.split(r"[/.]", name.strip(". "))[-1])


def is_rate(name: str) -> bool:
    words = words_of(name)
    return bool(_RATE.search(words)) and not _NOT_THE_RATE.search(words) and len(words) < _LONGEST_NAME


def is_base_rate(name: str) -> bool:
    """As `base_lr` is. It is mostly a setting, but some loops print their rate under that name."""
    first, _, rest = words_of(name).partition("_")
    return first == "base" and is_rate(rest)


def is_loss(name: str) -> bool:
    """Whether it is the training loss."""
    return bool(_LOSS.fullmatch(words_of(name)))


def loss_rank(name: str) -> int | None:
    """How well a loss measures the model, from 0 for a validation loss. None if it is no loss."""
    return next((rank for rank, pattern in enumerate(_LOSS_RANKS) if re.fullmatch(pattern, words_of(name))), None)


def is_wanted_loss(title: Title, options: LogOptions) -> bool:
    if not options.with_loss:
        return False
    if options.loss_key:
        return any(words_of(name) == words_of(options.loss_key) for name in (title.text, title.metric))
    return loss_rank(title.metric) is not None if options.prefers_validation else is_loss(title.metric)


def step_rank(name: str) -> int | None:
    """How surely a name is the step's, from 0 for the surest. None if it is not one."""
    # A leading underscore marks a tracker's own count of calls, which the loop's count outranks.
    word = "_step" if name.strip() == "_step" else _last_part(name)
    return next((rank for rank, pattern in enumerate(_STEP_RANKS) if re.fullmatch(pattern, word)), None)


def counter_kind(name: str) -> str | None:
    """One of examples, tokens, epochs, batch, skipped and total, or None."""
    word = _last_part(name)
    return next((kind for kind, pattern in _COUNTERS.items() if re.fullmatch(pattern, word)), None)


def unnamed_counter(number: int) -> Title:
    """For a console line's number that only its brackets mark. Any step with a name of its own outranks it."""
    return Title(_UNNAMED if number == 1 else f"{_UNNAMED} {number}", "batch")


def is_unnamed(text: str) -> bool:
    return text.partition(" ")[0] == _UNNAMED


def total_of(text: str) -> str:
    """The title of what a counter is out of, as 50 is in 20/50."""
    return f"{text} out of"


def optimizer_of(name: str) -> str:
    """A rate's name without its parameter group, so that the groups of one optimizer have the same."""
    return _GROUP_NUMBER.sub("", name.lower())


@dataclass(frozen=True)
class Vocabulary:
    """All that a container needs to know of names: how to take titles apart, and which columns to keep."""

    options: LogOptions
    may_be_rate: Callable[[str], bool] = is_rate
    titles: Callable[[Sequence[str]], list[Title]] = plain_titles

    def is_step(self, title: Title) -> bool:
        return step_rank(title.metric) is not None or is_chosen(title, self.options.step_key)

    def is_rate(self, title: Title) -> bool:
        return self.may_be_rate(title.metric) or is_chosen(title, self.options.lr_key)

    def is_chosen_step(self, name: str) -> bool:
        return is_chosen(Title(name, name), self.options.step_key)

    def is_chosen_rate(self, name: str) -> bool:
        return is_chosen(Title(name, name), self.options.lr_key)

    def is_count(self, title: Title) -> bool:
        """Whether a column holds whole numbers."""
        if counter_kind(title.metric) == "epochs":
            return is_chosen(title, self.options.step_key)
        return self.is_step(title) or counter_kind(title.metric) is not None

    def wants(self, title: Title) -> bool:
        if is_wanted_loss(title, self.options):
            return True
        return self.is_step(title) or self.is_rate(title) or counter_kind(title.metric) is not None


def is_chosen(title: Title, key: str | None) -> bool:
    """A key may pick one optimizer or group of a column, as in lr#2 or lr[1]."""
    return key is not None and any(
        same_name(title.text, name) for name in (key, re.sub(r"(\[\d+\])?(#\d+)?$", "", key))
    )
