"""The one table of spec keys. The reader, the writer, `show` and the command's flags all follow it."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from lrsched_cli.core.phases import PHASE_SHAPES
from lrsched_cli.core.plan import DECAY_KEYS, WARMUP_SHAPES
from lrsched_cli.formats import values
from lrsched_cli.formats.values import BadValue, brief, key_name, nearest
from lrsched_cli.sources.spec.lengths import length

Parser = Callable[[object], Any]

MAX_CHANGES = 2_000
MAX_PHASES = 200


class Flag(NamedTuple):
    """How a key is offered on the command line."""

    metavar: str
    help: str
    short: str | None = None


class SpecKey(NamedTuple):
    """All that is known of one key. Its flag is parsed as its value in a file is."""

    parse: Parser
    default: Any = None
    flag: Flag | None = None
    alias: str | None = None
    # Other people's names for it. They are suggested, never accepted: their meanings differ in detail.
    lookalikes: tuple[str, ...] = ()
    comment: str = ""  # beside it in a written spec
    suggestion: Any = None  # the value with which `init` offers it, commented out
    meaning: str = ""  # said when it is asked for
    is_plan_field: bool = False  # its parsed value goes into the `Plan` field of its name as it is
    is_shown_if_set: bool = False  # `show` lists it only where a spec sets it


def _floor(value: object) -> float | Fraction:
    """A rate, or as a Fraction a share of the peak."""
    if isinstance(value, str) and value.strip().endswith("%"):
        percent = value.strip()[:-1]
        values.non_negative(percent)
        return values.exact(percent) / 100
    return values.non_negative(value)


def floor_rate(floor: float | Fraction, peak: float) -> float:
    """A share is taken of the peak as written, so that 10% of 3e-4 is 3e-5 to the last bit."""
    return float(floor * Fraction(repr(peak))) if isinstance(floor, Fraction) else floor


def _update_zero(value: object) -> str | float:
    if key_name(value) in ("zero", "increment"):
        return key_name(value)
    try:
        return values.non_negative(value)
    except BadValue:
        raise BadValue("write zero, increment, or a rate of 0 or more") from None


def _gamma(value: object) -> float:
    if not 0 < values.signed(value) <= 1:
        raise BadValue("write a factor above 0 and at most 1, such as 0.1")
    return values.signed(value)


def known_key(key: object, parsers: Mapping[str, Parser]) -> str:
    """The proper name of a key as the user wrote it, which must be one of `parsers`."""
    name = _ALIASES.get(key_name(key), key_name(key))
    if name in parsers:
        return name
    hint = likely_key(name, parsers)
    advice = f"did you mean {hint}?" if hint else f"the keys are {', '.join(parsers)}"
    raise BadValue(f"unknown key {brief(key)}; {advice}")


def likely_key(name: str, parsers: Mapping[str, Parser]) -> str | None:
    """The key of `parsers` that a name stands for, or is a misspelling of."""
    meant = _ALIASES.get(name) or _LOOKALIKES.get(name) or name
    return meant if meant in parsers else nearest(name, parsers)


def _entry(entry: object, parsers: Mapping[str, Parser], example: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise BadValue(f"write a list such as [{example}]")
    parsed: dict[str, Any] = {}
    for key, value in entry.items():
        name = known_key(key, parsers)
        if name in parsed:
            raise BadValue(f"duplicate key {name}; keep one of the two")
        try:
            parsed[name] = parsers[name](value)
        except BadValue as error:
            raise BadValue(f"{name} is {brief(value)}: {error}") from None
    return parsed


def _numbered(noun: str, parsers: Mapping[str, Parser], example: str) -> Parser:
    """The parser of a list whose entries are known by their number. As a flag, the list is YAML text."""

    def parse(value: object) -> list[dict[str, Any]]:
        if isinstance(value, str):
            value = _flow_list(value, f"the list of {noun}s")
        if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_PHASES:
            raise BadValue(f"write a list of 1 to {MAX_PHASES} {noun}s, such as [{example}]")
        entries = []
        for number, entry in enumerate(value, 1):
            try:
                entries.append(_entry(entry, parsers, example))
            except BadValue as error:
                raise BadValue(f"{noun} {number}: {error}") from None
        return entries

    return parse


def _flow_list(text: str, name: str) -> object:
    from lrsched_cli.formats.mappings import parse_data

    return parse_data(text, "yaml", name)


def _changes(parsers: Mapping[str, Parser], example: str) -> Parser:
    """The parser of a list of changes, each with `at` and some of the other keys."""

    def parse_entry(entry: object) -> dict[str, Any]:
        parsed = _entry(entry, parsers, example)
        if "at" not in parsed or len(parsed) < 2:
            raise BadValue(f"each entry needs `at` and a change, such as {example}")
        return parsed

    def parse(value: object) -> list[dict[str, Any]]:
        if isinstance(value, list) and len(value) > MAX_CHANGES:
            raise BadValue(f"the limit is {MAX_CHANGES:,} changes")
        return values.list_of(parse_entry)(value)

    return parse


BATCH_KEYS: dict[str, Parser] = dict.fromkeys(("batch_size", "accumulation", "workers"), values.positive_count)
_BATCH_CHANGE: dict[str, Parser] = {"at": length, **BATCH_KEYS, "rate_scale": values.positive}
_FALL: dict[str, Parser] = {"to": _floor, "shape": values.one_of(PHASE_SHAPES), "power": values.positive}
_PHASE: dict[str, Parser] = {"length": length, "until": length, "from": _floor, **_FALL}

SPEC_KEYS = {
    "peak": SpecKey(
        values.positive,
        flag=Flag("RATE", "The highest rate."),
        lookalikes=("lr", "learning_rate", "max_lr", "peak_lr", "base_lr"),
        comment="the highest rate",
        meaning="the optimizer's rate",
        is_plan_field=True,
    ),
    "floor": SpecKey(
        _floor,
        default=0,
        flag=Flag("RATE", "The lowest rate, or a share of the peak such as 10%."),
        lookalikes=("min_lr", "final_lr", "end_lr", "eta_min"),
        comment="a rate, or a share of the peak such as 10%",
    ),
    "warmup": SpecKey(
        length,
        default=0,
        flag=Flag("LENGTH", "Updates, or 2%, '3 epochs', '5M examples', '300B tokens'.", "-W"),
        alias="w",
        comment="W, in updates; or 2%, 1 epoch, 5M examples, 1B tokens",
        meaning="warmup updates",
    ),
    "total": SpecKey(
        length,
        flag=Flag("LENGTH", "The run's length.", "-T"),
        alias="t",
        lookalikes=("steps", "max_steps", "total_steps", "epochs", "updates"),
        comment="T: the run applies lr(0) to lr(T - 1)",
        meaning="updates in the run",
    ),
    "decay": SpecKey(
        values.one_of(DECAY_KEYS),
        default="cosine",
        flag=Flag("NAME", "cosine, linear, constant, step, polynomial, exponential, inverse_sqrt or one_minus_sqrt."),
        lookalikes=("schedule", "scheduler"),
        comment="or linear, constant, step, polynomial, ...",
        is_plan_field=True,
    ),
    "update_zero": SpecKey(
        _update_zero,
        default="zero",
        flag=Flag("START", "The rate of update 0: zero, increment, or a rate."),
        comment="zero, increment, or the rate of update 0",
        is_plan_field=True,
        is_shown_if_set=True,
    ),
    "warmup_shape": SpecKey(values.one_of(WARMUP_SHAPES), default="linear", is_plan_field=True, is_shown_if_set=True),
    "decay_start": SpecKey(
        length, flag=Flag("LENGTH", "Hold the peak until here, such as 80%, and then decay."), is_shown_if_set=True
    ),
    "decay_end": SpecKey(length, is_shown_if_set=True),
    "cycles": SpecKey(values.positive_count, default=1, is_plan_field=True, is_shown_if_set=True),
    "power": SpecKey(values.positive, default=1, is_plan_field=True, is_shown_if_set=True),
    "gamma": SpecKey(
        _gamma, flag=Flag("FACTOR", "For step and exponential decay."), is_plan_field=True, is_shown_if_set=True
    ),
    "every": SpecKey(length, flag=Flag("LENGTH", "The distance over which gamma applies."), is_shown_if_set=True),
    "milestones": SpecKey(values.list_of(length)),
    "phases": SpecKey(
        _numbered("phase", _PHASE, "{length: 100, to: 100%}, {until: 80%}, {to: 0}"),
        flag=Flag("LIST", "In place of a warmup and a decay: '[{length: 100, to: 100%}, {until: 80%}, {to: 0}]'."),
        lookalikes=("stages",),
        comment="each goes on from the last; without `to`, it holds",
    ),
    "batch_size": SpecKey(
        BATCH_KEYS["batch_size"],
        flag=Flag("N", "Examples per microbatch on one worker."),
        comment="examples per microbatch on one worker",
        suggestion=8,
    ),
    "accumulation": SpecKey(
        BATCH_KEYS["accumulation"],
        default=1,
        flag=Flag("N", "Microbatches per update.", "-K"),
        alias="k",
        lookalikes=("gradient_accumulation_steps",),
        comment="K: microbatches per update",
        suggestion=4,
    ),
    "workers": SpecKey(
        BATCH_KEYS["workers"],
        default=1,
        flag=Flag("N", "Data-parallel workers; with model parallelism, all processes."),
        lookalikes=("gpus", "world_size"),
        comment="data-parallel workers",
        suggestion=8,
        meaning="processes, one for each GPU",
    ),
    "sequence_length": SpecKey(
        values.positive_count, flag=Flag("N", "Tokens per example."), comment="adds tokens", suggestion=2048
    ),
    "dataset_size": SpecKey(
        values.positive_count,
        flag=Flag("N", "Training examples, after any split, filter or packing."),
        comment="adds epochs",
        suggestion="1.2M",
        meaning="training examples, after any split, filter or packing",
    ),
    "updates_per_epoch": SpecKey(
        values.positive_count,
        flag=Flag("N", "An epoch's length, for a loader that drops or adds batches."),
        lookalikes=("steps_per_epoch",),
        comment="in place of dataset_size / global batch",
    ),
    "weight_decay": SpecKey(
        values.non_negative,
        flag=Flag("FACTOR", "Decoupled weight decay."),
        comment="adds the share of the initial weights that is left",
        is_plan_field=True,
    ),
    "batch_changes": SpecKey(_changes(_BATCH_CHANGE, "{at: 5000, workers: 16}")),
    "total_changes": SpecKey(
        _changes({"at": length, "total": length}, "{at: 5000, total: 12000}"),
        comment="from `at` on, the rest of the curve is stretched",
    ),
    "cooldowns": SpecKey(
        _numbered("cooldown", {"at": length, "total": length, **_FALL}, "{at: 5000, total: 6000, to: 0}"),
        comment="at `at` the run leaves the curve, and ends at this total",
    ),
    "indexed_by": SpecKey(
        values.one_of(("updates", "examples", "epochs")),
        default="updates",
        flag=Flag("CLOCK", "updates, examples, or epochs if the rate moves once an epoch."),
        comment="the clock of the curve",
        is_plan_field=True,
        is_shown_if_set=True,
    ),
    "round_lengths": SpecKey(values.boolean, default=True, comment="lengths that fall between updates stay exact"),
}

# Views of the table.
KEYS: dict[str, Parser] = {name: key.parse for name, key in SPEC_KEYS.items()}
FLAGS = {name: key.flag for name, key in SPEC_KEYS.items() if key.flag}
_ALIASES = {key.alias: name for name, key in SPEC_KEYS.items() if key.alias}
_LOOKALIKES = {other: name for name, key in SPEC_KEYS.items() for other in key.lookalikes}
