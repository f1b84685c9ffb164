"""`optax.schedules`."""

from dataclasses import replace

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, drops, fall, hold, joined
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.calls import Constructor, build, call_schedule, children, is_call_of, line
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader


def _polynomial(keys: KeyReader, power: float | None = None) -> list[Segment]:
    first, last = keys.read("init_value", values.non_negative), keys.read("end_value", values.non_negative)
    begin, length = (
        max(0, keys.read("transition_begin", values.integer, 0)),
        keys.read("transition_steps", values.signed),
    )
    if length <= 0:
        return [hold(0, first, "stable")]
    return line(begin, begin + length, first, last, power or keys.read("power", values.positive))


def _cosine(keys: KeyReader, peak: float, floor: float, length: float) -> list[Segment]:
    if length <= 0:
        keys.refuse("decay_steps", "it includes the warmup, so it must be longer than that")
    exponent = keys.read("exponent", values.positive, 1.0)
    return [fall(0, length, peak, floor, "cosine", parameter=exponent), hold(length, floor)]


def _cosine_decay(keys: KeyReader) -> list[Segment]:
    peak = keys.read("init_value", values.positive, role="peak")
    floor = peak * keys.read("alpha", values.non_negative, 0.0)
    return _cosine(keys, peak, floor, keys.read("decay_steps", values.positive))


def _exponential(keys: KeyReader, peak: float) -> list[Segment]:
    length, gamma = keys.read("transition_steps", values.signed), keys.read("decay_rate", values.non_negative)
    if length <= 0 or not gamma:
        return [hold(0, peak, "stable")]
    floor = keys.given("end_value", values.non_negative)
    if floor is not None and gamma >= 1:
        keys.unsupported("decay_rate")  # end_value would be an upper clip
    begin = max(0, keys.read("transition_begin", values.integer, 0))
    shape = "staircase" if keys.read("staircase", values.boolean, False) else "exponential"
    return [
        hold(0, max(peak, floor or 0), "stable"),
        Segment(begin, "decay", shape, peak, floor or 0, begin, length, gamma),
    ]


def _warmup(keys: KeyReader) -> tuple[list[Segment], float, float]:
    """The ramp, its length and the peak."""
    first, peak = keys.read("init_value", values.non_negative), keys.read("peak_value", values.positive, role="peak")
    length = keys.read("warmup_steps", values.non_negative)
    keys.origins["warmup"] = "warmup_steps"
    ramp = line(0, length, first, peak) if length else [hold(0, first, "stable")]
    return [replace(s, phase="warmup") if s.start < length else s for s in ramp], length, peak


def _warmup_cosine(keys: KeyReader) -> tuple[Segment, ...]:
    ramp, warmup, peak = _warmup(keys)
    floor, end = keys.read("end_value", values.non_negative, 0.0), keys.read("decay_steps", values.positive)
    return joined([ramp, _cosine(keys, peak, floor, end - warmup)], [warmup])


def _warmup_exponential(keys: KeyReader) -> tuple[Segment, ...]:
    ramp, warmup, peak = _warmup(keys)
    return joined([ramp, _exponential(keys, peak)], [warmup])


def _piecewise_constant(keys: KeyReader) -> list[Segment]:
    def pairs(scales: object) -> list[tuple[float, float]]:
        if not isinstance(scales, dict):
            raise values.BadValue("write a mapping such as {1000: 0.1}")
        return [(values.non_negative(at), values.non_negative(scale)) for at, scale in scales.items()]

    return drops(keys.read("boundaries_and_scales", pairs, []), keys.read("init_value", values.positive, role="peak"))


def _join(keys: KeyReader) -> tuple[Segment, ...]:
    calls, boundaries = children(keys, "schedules", "boundaries")
    return joined([build(keys, call, _FUNCTIONS) for call in calls], boundaries)


_RAMP = "init_value peak_value warmup_steps"
_GEOMETRIC = "transition_steps decay_rate transition_begin staircase end_value"
_FUNCTIONS: dict[str, Constructor] = {
    "constant_schedule": Constructor(
        "value", lambda keys: [hold(0, keys.read("value", values.non_negative), "stable")]
    ),
    "linear_schedule": Constructor(
        "init_value end_value transition_steps transition_begin", lambda keys: _polynomial(keys, 1.0)
    ),
    "polynomial_schedule": Constructor("init_value end_value power transition_steps transition_begin", _polynomial),
    "cosine_decay_schedule": Constructor("init_value decay_steps alpha exponent", _cosine_decay),
    "exponential_decay": Constructor(
        f"init_value {_GEOMETRIC}",
        lambda keys: _exponential(keys, keys.read("init_value", values.positive, role="peak")),
    ),
    "warmup_constant_schedule": Constructor(_RAMP, lambda keys: _warmup(keys)[0]),
    "warmup_cosine_decay_schedule": Constructor(f"{_RAMP} decay_steps end_value exponent", _warmup_cosine),
    "warmup_exponential_decay_schedule": Constructor(f"{_RAMP} {_GEOMETRIC}", _warmup_exponential),
    "piecewise_constant_schedule": Constructor("init_value boundaries_and_scales", _piecewise_constant),
    "join_schedules": Constructor("schedules boundaries", _join),
}


def read(keys: KeyReader) -> Schedule:
    return call_schedule(keys, build(keys, keys.document.call, _FUNCTIONS), float32=True)


FRAMEWORK = Framework(("0.2",), lambda document: is_call_of(document, _FUNCTIONS), read)
