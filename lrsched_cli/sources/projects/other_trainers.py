"""Trainers that are not modelled. A call that starts one is refused by its name and its line."""

from collections.abc import Mapping, Sequence
from typing import Any

from lrsched_cli.formats.python import unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Class, Instance, Module
from lrsched_cli.formats.python.terms import MISSING, Unknown
from lrsched_cli.sources.projects.intrinsics import REFUSED

# Each library, with its packages and the functions or methods that train.
_TRAINERS = {
    "fastai": ("fastai", "fit fit_one_cycle fine_tune fit_flat_cos fit_sgdr"),
    "Detectron2": ("detectron2", "train"),
    "MMEngine": ("mmengine mmcv mmdet mmseg mmcls", "train run train_detector train_segmentor train_model"),
    "Stable-Baselines": ("stable_baselines3 stable_baselines sb3_contrib", "learn"),
    "Ignite": ("ignite", "create_supervised_trainer"),
    "PaddlePaddle": ("paddle paddlenlp", "fit minimize step"),
    "MindSpore": ("mindspore", "fit train"),
    "MXNet": ("mxnet", "fit step"),
    "Composer": ("composer", "fit"),
    "Catalyst": ("catalyst", "train"),
    "skorch": ("skorch", "fit"),
    "Sentence Transformers": ("sentence_transformers", "fit"),
    "Simple Transformers": ("simpletransformers", "train_model"),
    "Flair": ("flair", "fine_tune"),
    "TFLearn": ("tflearn", "fit"),
    "ktrain": ("ktrain", "fit fit_onecycle autofit"),
    "KerasTuner": ("keras_tuner kerastuner", "search"),
}
_SIGNS_OF_TRAINER = ("runner", "trainer", "model(")  # in the code that makes an object


def _refusal(library: str, name: str) -> Any:
    def refuse(machine: Machine, receiver: Any, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
        # In these, a network has a `train` too, which only switches its mode.
        is_mode = name == "train" and library in ("MMEngine", "Detectron2", "MindSpore") and _is_network(receiver)
        # An optimizer that is handed over is refused as such.
        if not is_mode and not next(unseen.watched_in(machine, (args, dict(kwargs))), None):
            trainer = Class(library, (), Cells(), Module(library, library, None, is_model=True))
            why = Unknown(f"{library}'s {name}(), which lrsched does not model", machine.site, tag=REFUSED)
            machine.record(Instance(trainer, machine.store.new_cells(), machine.site), why, 0)
        return MISSING

    return refuse


def _is_network(receiver: Any) -> bool:
    maker = receiver.of.unseen_base if isinstance(receiver, Instance) else receiver
    return isinstance(maker, Unknown) and not any(word in maker.text.lower() for word in _SIGNS_OF_TRAINER)


for _library, (_packages, _names) in _TRAINERS.items():
    for _name in _names.split():
        native(*(f"{package}.?.{_name}" for package in _packages.split()))(_refusal(_library, _name))
