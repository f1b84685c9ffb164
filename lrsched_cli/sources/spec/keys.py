"""The keys of a spec, and how each one's value is read. Flags are read in the same way."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from lrsched_cli.core.plan import DECAY_KEYS, WARMUP_SHAPES
from lrsched_cli.formats import values
from lrsched_cli.formats.values import BadValue, brief, key_name, nearest
from lrsched_cli.sources.spec.lengths import length

Parser = Callable[[object], Any]

MAX_CHANGES = 2_000
ALIASES = {"w": "warmup", "t": "total", "k": "accumulation"}
# Other people's names for our keys. They are suggested, never accepted: their meanings differ in detail.
_LOOKALIKES = {
    **dict.fromkeys(("lr", "learning_rate", "max_lr", "peak_lr", "base_lr"), "peak"),
    **dict.fromkeys(("min_lr", "final_lr", "end_lr", "eta_min"), "floor"),
    **dict.fromkeys(("steps", "max_steps", "total_steps", "epochs", "updates"), "total"),
    **dict.fromkeys(("schedule", "scheduler"), "decay"),
    **dict.fromkeys(("gpus", "world_size"), "workers"),
    "gradient_accumulation_steps": "accumulation",
}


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
    name = ALIASES.get(key_name(key), key_name(key))
    if name in parsers:
        return name
    hint = _LOOKALIKES[name] if _LOOKALIKES.get(name) in parsers else nearest(name, parsers)
    advice = f"did you mean {hint}?" if hint else f"the keys are {', '.join(parsers)}"
    raise BadValue(f"unknown key {brief(key)}; {advice}")


def _changes(parsers: Mapping[str, Parser], example: str) -> Parser:
    def parse_entry(entry: object) -> dict[str, Any]:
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
        if "at" not in parsed or len(parsed) < 2:
            raise BadValue(f"each entry needs `at` and a change, such as {example}")
        return parsed

    def parse(value: object) -> list[dict[str, Any]]:
        if isinstance(value, list) and len(value) > MAX_CHANGES:
            raise BadValue(f"the limit is {MAX_CHANGES:,} changes")
        return values.list_of(parse_entry)(value)

    return parse


BATCH_KEYS: dict[str, Parser] = dict.fromkeys(("batch_size", "accumulation", "workers"), values.positive_count)
KEYS: dict[str, Parser] = {
    "peak": values.positive,
    "floor": _floor,
    "warmup": length,
    "total": length,
    "decay": values.one_of(DECAY_KEYS),
    "update_zero": _update_zero,
    "warmup_shape": values.one_of(WARMUP_SHAPES),
    "decay_start": length,
    "decay_end": length,
    "cycles": values.positive_count,
    "power": values.positive,
    "gamma": _gamma,
    "every": length,
    "milestones": values.list_of(length),
    **BATCH_KEYS,
    "sequence_length": values.positive_count,
    "dataset_size": values.positive_count,
    "weight_decay": values.non_negative,
    "batch_changes": _changes({"at": length, **BATCH_KEYS, "rate_scale": values.positive}, "{at: 5000, workers: 16}"),
    "total_changes": _changes({"at": length, "total": length}, "{at: 5000, total: 12000}"),
    "indexed_by": values.one_of(("updates", "examples")),
    "round_lengths": values.boolean,
}
