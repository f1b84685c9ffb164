"""`keras.optimizers.schedules.CosineDecay`."""

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.calls import Constructor, build, call_schedule, is_call_of
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader


def _cosine_decay(keys: KeyReader) -> list[Segment]:
    if keys.document.has("warmup_target"):
        first = keys.read("initial_learning_rate", values.non_negative)
        peak = keys.read("warmup_target", values.positive, role="peak")
        warmup = keys.read("warmup_steps", values.non_negative, 0.0)
    else:
        keys.ignored("warmup_steps", "Without warmup_target, CosineDecay", "Set warmup_target to the peak.")
        first = peak = keys.read("initial_learning_rate", values.positive, role="peak")
        warmup = 0
    end = warmup + keys.read("decay_steps", values.positive)  # unlike optax's, it excludes the warmup
    floor = peak * keys.read("alpha", values.non_negative, 0.0)
    return [rise(warmup, first, peak), fall(warmup, end, peak, floor, "cosine"), hold(end, floor)]


_CLASSES = {
    "CosineDecay": Constructor("initial_learning_rate decay_steps alpha name warmup_target warmup_steps", _cosine_decay)
}


def read(keys: KeyReader) -> Schedule:
    return call_schedule(keys, build(keys, keys.document.call, _CLASSES), float32=True)


FRAMEWORK = Framework(("3.16",), lambda document: is_call_of(document, _CLASSES), read)
