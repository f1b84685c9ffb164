"""What the model of Keras asks of the interpreter: the release in use, and models that come from unseen code."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import attributes, imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Bound, Function, Instance
from lrsched_cli.formats.python.terms import MISSING, Site, Term, Unknown, is_number, is_open
from lrsched_cli.sources.frameworks.key_reader import version_numbers
from lrsched_cli.sources.projects import releases

_TENSORFLOW = ("tensorflow", "tensorflow-gpu", "tensorflow_gpu", "tensorflow-cpu")
# Names that were gone by a release, so that a script that uses one runs only under an earlier one.
_GONE_BY = {
    (2, 11): re.compile(
        r"keras\.layers\.(advanced_activations|embeddings|merge|recurrent|wrappers|normalization\.BatchNormalization)$"
        r"|keras\.(engine\.topology|backend\.tensorflow_backend)$"
        r"|tensorflow\.(contrib|placeholder|Session|ConfigProto|set_random_seed)$"
    ),
    (3, 0): re.compile(
        r"keras\.(preprocessing\.(text|image\.ImageDataGenerator)|utils\.np_utils|layers\.(core|convolutional))$"
        r"|(tensorflow\.)?keras\.(layers\.experimental|wrappers\.scikit_learn)$|tf_keras$|tensorflow_addons$"
    ),
}
_BUNDLES_KERAS_3 = (2, 16)  # the first such release of TensorFlow
_TRAINING = ("fit", "fit_generator", "train_on_batch", "optimizer")

native("lrsched.main")(lambda machine: machine.attribute(machine.modules["__main__"], "main"))


@native("lrsched.note_rate_set")
def _note_rate_set(machine: Machine, optimizer: Instance, site: Site | None = None) -> None:
    """Name the line that the rate comes from."""
    machine.last_written[optimizer] = site or machine.site


@native("lrsched.is_keras_before")
def _is_keras_before(machine: Machine, release: tuple[int, int]) -> bool | None:
    """None if nothing tells."""
    if stated := _release(machine):
        return stated < release
    patterns = [pattern for gone, pattern in _GONE_BY.items() if gone <= release]
    return any(pattern.match(name) for pattern in patterns for name in machine.externals) or None


def _release(machine: Machine) -> releases.Release | None:
    """The release that the user gives or the project pins. TensorFlow 1 counts as Keras 2.2."""
    if stated := releases.named(machine, "keras"):
        return version_numbers(stated)
    is_bundled = "tensorflow.keras" in machine.externals
    tensorflow = releases.of_project(machine, *_TENSORFLOW) if is_bundled else None
    if not tensorflow and (keras := releases.of_project(machine, "keras", "Keras")):
        return version_numbers(keras)
    if not (tensorflow := tensorflow or releases.of_project(machine, *_TENSORFLOW)):
        return None
    numbers = version_numbers(tensorflow)
    if numbers < (2, 0):
        return 2, 2
    return (3, 0) if numbers >= _BUNDLES_KERAS_3 else numbers


@native("lrsched.binds_second_argument")
def _binds_second_argument(machine: Machine, function: Any) -> bool:
    """Whether a `partial` has named the parameter that a second argument would go to."""
    if not isinstance(function, Bound) or not isinstance(function.function, Function):
        return False
    return any(each.arg in function.kwargs for each in function.function.node.args.args[: len(function.args) + 2])


@native("lrsched.unless")
def _unless(machine: Machine, is_fault: Any, number: Any, why: str) -> Any:
    """The number, or an error if the condition turns out to hold. One that stays unknown is taken not to."""
    if not is_open(is_fault) and not is_fault:
        return number
    if isinstance(is_fault, Unknown) or not is_number(number):
        return number
    return Term("apply", (partial(_checked, machine.site, why), number, is_fault))


def _checked(site: Site, why: str, number: Any, is_fault: Any) -> Any:
    if np.any(is_fault == 1):
        raise LrschedError(f"{site}: {why}")
    return number


@native("?.compile")
def _compile(machine: Machine, receiver: Any, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    """An unseen object that is compiled with an optimizer is a Keras model, whichever library has built it."""
    if machine.method(receiver, "train_step"):
        return MISSING
    first = args[0] if args else None
    is_optimizer = isinstance(first, Instance) and first.of.is_a("_KerasOptimizer")
    is_followed_by_loss = (args and "loss" in kwargs) or (isinstance(first, str) and args[1:])
    if receiver is None or not (is_optimizer or "optimizer" in kwargs or is_followed_by_loss):
        return MISSING
    model = machine.call(imports.external(machine, "keras.Model"))
    machine.call(machine.attribute(model, "compile"), *args, **{k: v for k, v in kwargs.items() if isinstance(k, str)})
    escapes = len(machine.escapes)
    for name in _TRAINING:
        attributes.set_attribute(machine, receiver, name, machine.attribute(model, name))
    del machine.escapes[escapes:]  # what it does with them is known now
    return None
