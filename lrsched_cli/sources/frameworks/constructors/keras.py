"""`keras.optimizers.schedules.CosineDecay`, a function of the update t, computed in float32.

With `warmup_target`, a line runs from initial_learning_rate at 0 to that peak P at W = warmup_steps. Without it,
P is the initial rate and W = 0. Then, with F = P x alpha and D = decay_steps, which excludes the warmup:

    F + (P - F) (1 + cos(pi (t - W) / D)) / 2, and F from W + D on

Source: Keras 3.16.0, `keras/src/optimizers/schedules/learning_rate_schedule.py`.
"""

from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.constructors.binding import Constructor, build, pasted
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library
from lrsched_cli.sources.frameworks.contract import Framework
from lrsched_cli.sources.frameworks.key_reader import KeyReader


def _cosine_decay(reader: KeyReader) -> list[Segment]:
    if reader.document.has("warmup_target"):
        first = reader.read("initial_learning_rate", values.non_negative)
        peak = reader.read("warmup_target", values.positive, role="peak")
        warmup = reader.read("warmup_steps", values.non_negative, 0.0)
    else:
        reader.ignored("warmup_steps", "Without warmup_target, CosineDecay", "Set warmup_target to the peak.")
        first = peak = reader.read("initial_learning_rate", values.positive, role="peak")
        warmup = 0
    end = warmup + reader.read("decay_steps", values.positive)  # unlike optax's, it excludes the warmup
    floor = peak * reader.read("alpha", values.non_negative, 0.0)
    return [rise(warmup, first, peak), fall(warmup, end, peak, floor, "cosine"), hold(end, floor)]


_CLASSES = {
    "CosineDecay": Constructor("initial_learning_rate decay_steps alpha name warmup_target warmup_steps", _cosine_decay)
}

LIBRARY = Library(
    ("keras", "tensorflow", "tf", "tf_keras"),
    _CLASSES,
    lambda reader: Curve(build(reader, pasted(reader.document), _CLASSES)),
    float32=True,
)
FRAMEWORK = Framework(versions=("3.16",), recognises=LIBRARY.recognises, read=LIBRARY.read)
