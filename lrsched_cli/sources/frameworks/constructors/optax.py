"""`optax.schedules`, which are functions of the update t, computed in float32.

    polynomial_schedule           end + (init - end) (1 - p)^power, p = (t - begin) / steps, kept within [0, 1]
    linear_schedule               the same, with a power of 1
    cosine_decay_schedule         init (alpha + (1 - alpha) ((1 + cos(pi t / E)) / 2)^exponent); init x alpha from E on
    exponential_decay             init rate^((t - begin) / steps), clipped at end_value; `staircase` floors the power
    piecewise_constant_schedule   init times each scale whose boundary is at or before t
    join_schedules                from each boundary m, the next schedule at t - m
    warmup_*                      a line from init_value at 0 to peak_value at W, joined to the named schedule

E is decay_steps. In `warmup_cosine_decay_schedule` it includes the warmup.

Source: optax 0.2.9, `optax/schedules/_schedule.py` and `_join.py`.
"""

from dataclasses import replace

from lrsched_cli.core.segments import Segment, drops, fall, hold, joined
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.constructors.binding import Constructor, build, children, line, pasted
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library
from lrsched_cli.sources.frameworks.contract import Framework
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Origin


def _polynomial(reader: KeyReader, power: float | None = None) -> list[Segment]:
    first, last = reader.read("init_value", values.non_negative), reader.read("end_value", values.non_negative)
    begin = max(0, reader.read("transition_begin", values.integer, 0))
    length = reader.read("transition_steps", values.signed)
    if length <= 0:
        return [hold(0, first, "stable")]
    return line(begin, begin + length, first, last, power or reader.read("power", values.positive))


def _cosine(reader: KeyReader, peak: float, floor: float, length: float) -> list[Segment]:
    if length <= 0:
        reader.refuse("decay_steps", "it includes the warmup, so it must be longer than that")
    exponent = reader.read("exponent", values.positive, 1.0)
    return [fall(0, length, peak, floor, "cosine", parameter=exponent), hold(length, floor)]


def _cosine_decay(reader: KeyReader) -> list[Segment]:
    peak = reader.read("init_value", values.positive, role="peak")
    floor = peak * reader.read("alpha", values.non_negative, 0.0)
    return _cosine(reader, peak, floor, reader.read("decay_steps", values.positive))


def _exponential(reader: KeyReader, peak: float) -> list[Segment]:
    length, gamma = reader.read("transition_steps", values.signed), reader.read("decay_rate", values.non_negative)
    if length <= 0 or not gamma:
        return [hold(0, peak, "stable")]
    floor = reader.given("end_value", values.non_negative)
    if floor is not None and gamma >= 1:
        reader.unsupported("decay_rate")  # end_value would be an upper clip
    begin = max(0, reader.read("transition_begin", values.integer, 0))
    shape = "staircase" if reader.read("staircase", values.boolean, False) else "exponential"
    return [
        hold(0, max(peak, floor or 0), "stable"),
        Segment(begin, "decay", shape, first=peak, last=floor or 0, origin=begin, length=length, parameter=gamma),
    ]


def _warmup(reader: KeyReader) -> tuple[list[Segment], float, float]:
    """The ramp, its length and the peak."""
    first = reader.read("init_value", values.non_negative)
    peak = reader.read("peak_value", values.positive, role="peak")
    length = reader.read("warmup_steps", values.non_negative)
    reader.origins["warmup"] = Origin("key", "warmup_steps")
    ramp = line(0, length, first, peak) if length else [hold(0, first, "stable")]
    return [replace(s, phase="warmup") if s.start < length else s for s in ramp], length, peak


def _warmup_cosine(reader: KeyReader) -> tuple[Segment, ...]:
    ramp, warmup, peak = _warmup(reader)
    floor, end = reader.read("end_value", values.non_negative, 0.0), reader.read("decay_steps", values.positive)
    return joined([ramp, _cosine(reader, peak, floor, end - warmup)], [warmup])


def _warmup_exponential(reader: KeyReader) -> tuple[Segment, ...]:
    ramp, warmup, peak = _warmup(reader)
    return joined([ramp, _exponential(reader, peak)], [warmup])


def _piecewise_constant(reader: KeyReader) -> list[Segment]:
    def pairs(scales: object) -> list[tuple[float, float]]:
        if not isinstance(scales, dict):
            raise values.BadValue("write a mapping such as {1000: 0.1}")
        return [(values.non_negative(at), values.non_negative(scale)) for at, scale in scales.items()]

    return drops(
        reader.read("boundaries_and_scales", pairs, []), reader.read("init_value", values.positive, role="peak")
    )


def _join(reader: KeyReader) -> tuple[Segment, ...]:
    calls, boundaries = children(reader, "schedules", "boundaries")
    return joined([build(reader, call, _FUNCTIONS) for call in calls], boundaries)


_RAMP = "init_value peak_value warmup_steps"
_GEOMETRIC = "transition_steps decay_rate transition_begin staircase end_value"
_FUNCTIONS: dict[str, Constructor] = {
    "constant_schedule": Constructor(
        "value", lambda reader: [hold(0, reader.read("value", values.non_negative), "stable")]
    ),
    "linear_schedule": Constructor(
        "init_value end_value transition_steps transition_begin", lambda reader: _polynomial(reader, 1.0)
    ),
    "polynomial_schedule": Constructor("init_value end_value power transition_steps transition_begin", _polynomial),
    "cosine_decay_schedule": Constructor("init_value decay_steps alpha exponent", _cosine_decay),
    "exponential_decay": Constructor(
        f"init_value {_GEOMETRIC}",
        lambda reader: _exponential(reader, reader.read("init_value", values.positive, role="peak")),
    ),
    "warmup_constant_schedule": Constructor(_RAMP, lambda reader: _warmup(reader)[0]),
    "warmup_cosine_decay_schedule": Constructor(f"{_RAMP} decay_steps end_value exponent", _warmup_cosine),
    "warmup_exponential_decay_schedule": Constructor(f"{_RAMP} {_GEOMETRIC}", _warmup_exponential),
    "piecewise_constant_schedule": Constructor("init_value boundaries_and_scales", _piecewise_constant),
    "join_schedules": Constructor("schedules boundaries", _join),
}

LIBRARY = Library(
    ("optax",), _FUNCTIONS, lambda reader: Curve(build(reader, pasted(reader.document), _FUNCTIONS)), float32=True
)
FRAMEWORK = Framework(versions=("0.2",), recognises=LIBRARY.recognises, read=LIBRARY.read)
