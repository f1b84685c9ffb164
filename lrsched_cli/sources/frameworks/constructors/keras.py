"""`keras.optimizers.schedules`, which are functions of the update t, computed in float32.

With P = initial_learning_rate, D = decay_steps, r = decay_rate and C(p) = (1 + cos(pi p)) / 2:

    ExponentialDecay         P r^(t / D); `staircase` floors t / D
    InverseTimeDecay         P / (1 + r t / D); `staircase` floors t / D
    PiecewiseConstantDecay   each value up to and including its boundary, and the last one from there on
    PolynomialDecay          F + (P - F) (1 - t / D)^power, F = end_learning_rate; F from D on. With `cycle`, D is
                             its first multiple at or past t: the rate is F at each multiple, and then jumps up
    CosineDecay              F + (P - F) C((t - W) / D), F = P alpha; F from W + D on. W is 0, unless `warmup_target`
                             is the peak: then a line runs up to it, from the initial rate at 0 to W = warmup_steps
    CosineDecayRestarts      F + (P - F) m_mul^i C(p), where cycle i has first_decay_steps t_mul^i updates, of which
                             the share p has passed; F = P alpha is never applied

Keras finds the cycle by a float32 logarithm, so on some backends a restart comes one update late.

Source: Keras 3.16.0, `keras/src/optimizers/schedules/learning_rate_schedule.py`.
"""

import math

from lrsched_cli.core.segments import Segment, fall, hold, in_force, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.constructors.binding import Constructor, bind, levels, line, pasted
from lrsched_cli.sources.frameworks.constructors.cycles import endless_cycles
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library
from lrsched_cli.sources.frameworks.contract import Framework
from lrsched_cli.sources.frameworks.key_reader import KeyReader


def _initial_rate(reader: KeyReader) -> float:
    return reader.read("initial_learning_rate", values.positive, role="peak")


def _endless(reader: KeyReader, smooth: str, stairs: str) -> Curve:
    length, rate = reader.read("decay_steps", values.positive), reader.read("decay_rate", values.non_negative)
    shape = stairs if reader.read("staircase", values.boolean, False) else smooth
    return Curve([Segment(0, "decay", shape, first=_initial_rate(reader), length=length, parameter=rate)])


def _piecewise_constant(reader: KeyReader) -> Curve:
    boundaries = reader.read("boundaries", values.list_of(values.non_negative))
    rates = reader.read("values", values.list_of(values.non_negative))
    if not boundaries or len(boundaries) != len(rates) - 1 or boundaries != sorted(boundaries):
        reader.refuse("boundaries", "write one between each two values, in rising order")
    return Curve(in_force(levels([math.floor(boundary) + 1 for boundary in boundaries], rates)))


def _polynomial(reader: KeyReader) -> Curve:
    first = reader.read("initial_learning_rate", values.non_negative, role="peak")
    last = reader.read("end_learning_rate", values.non_negative, 1e-4)
    length = reader.read("decay_steps", values.positive)
    power = reader.read("power", values.positive, 1.0)
    if not reader.read("cycle", values.boolean, False):
        return Curve(in_force(line(0, length, first, last, power)))

    def cycle(index: int) -> list[Segment]:
        start = math.floor(index * length) + 1 if index else 0
        return [
            Segment(start, "decay", "polynomial", first=first, last=last, length=(index + 1) * length, parameter=power)
        ]

    return endless_cycles(reader, cycle, last)


def _restarts(reader: KeyReader) -> Curve:
    peak, length = _initial_rate(reader), reader.read("first_decay_steps", values.positive)
    floor = peak * reader.read("alpha", values.non_negative, 0.0)
    growth, shrink = reader.read("t_mul", values.positive, 2.0), reader.read("m_mul", values.non_negative, 1.0)
    if growth < 1:
        reader.unsupported("t_mul")  # the cycles run out, and then the rate is not a number
    if shrink > 1:
        reader.unsupported("m_mul")
    if growth == shrink == 1:
        return Curve([fall(0, length, peak, floor, "cosine", cycles=1)])

    def cycle(index: int) -> list[Segment]:
        start = length * (index if growth == 1 else (growth**index - 1) / (growth - 1))
        return [fall(start, start + length * growth**index, floor + (peak - floor) * shrink**index, floor, "cosine")]

    return endless_cycles(reader, cycle, floor)


def _cosine_decay(reader: KeyReader) -> Curve:
    if reader.document.has("warmup_target"):
        first = reader.read("initial_learning_rate", values.non_negative)
        peak = reader.read("warmup_target", values.positive, role="peak")
        warmup = reader.read("warmup_steps", values.non_negative, 0.0)
    else:
        reader.ignored("warmup_steps", "Without warmup_target, CosineDecay", "Set warmup_target to the peak.")
        first = peak = _initial_rate(reader)
        warmup = 0
    end = warmup + reader.read("decay_steps", values.positive)  # unlike optax's, it excludes the warmup
    floor = peak * reader.read("alpha", values.non_negative, 0.0)
    return Curve(in_force([rise(warmup, first, peak), fall(warmup, end, peak, floor, "cosine"), hold(end, floor)]))


_START = "initial_learning_rate decay_steps"
_CLASSES = {
    "ExponentialDecay": Constructor(
        f"{_START} decay_rate staircase name", lambda reader: _endless(reader, "exponential", "staircase")
    ),
    "InverseTimeDecay": Constructor(
        f"{_START} decay_rate staircase name", lambda reader: _endless(reader, "inverse_time", "inverse_staircase")
    ),
    "PiecewiseConstantDecay": Constructor("boundaries values name", _piecewise_constant),
    "PolynomialDecay": Constructor(f"{_START} end_learning_rate power cycle name", _polynomial),
    "CosineDecay": Constructor(f"{_START} alpha name warmup_target warmup_steps", _cosine_decay),
    "CosineDecayRestarts": Constructor("initial_learning_rate first_decay_steps t_mul m_mul alpha name", _restarts),
}


def _curve(reader: KeyReader) -> Curve:
    arguments, constructor = bind(reader, pasted(reader.document), _CLASSES)
    curve: Curve = constructor.build(arguments)
    return curve


LIBRARY = Library(("keras", "tensorflow", "tf", "tf_keras"), _CLASSES, _curve, float32=True)
FRAMEWORK = Framework(versions=("3.16",), recognises=LIBRARY.recognises, read=LIBRARY.read)
