"""What is known of the libraries that training scripts import."""

import re
import sys
from pathlib import Path

from lrsched_cli.formats.python.machine import Libraries
from lrsched_cli.formats.python.stock import NATIVES
from lrsched_cli.formats.python.terms import Unknown
from lrsched_cli.sources.frameworks import WITH_TRAIN_METHODS
from lrsched_cli.sources.projects import (  # noqa: F401 (they fill NATIVES)
    declarations,
    deepspeed_curves,
    dropped_states,
    hub_datasets,
    hydra_configs,
    intrinsics,
    keras_intrinsics,
    loop_intrinsics,
    omegaconf_nodes,
    optimizer_intrinsics,
    other_trainers,
    releases,
    settings_files,
    tensor_functions,
    trainer_hooks,
    trainer_intrinsics,
    trainer_stops,
)
from lrsched_cli.sources.projects.yolo import runs  # noqa: F401

_FOLDER = Path(__file__).with_name("models")
# Each file of `models/`, with the packages that it stands for. Files that are named together are one module.
_MODELS = {
    "standard": "builtins io os sys json yaml toml tomli tomllib dataclasses enum types collections contextlib "
    "tqdm rich",
    "argparse": "argparse configargparse",
    "loaders": "torch_geometric monai dgl torchdata torchtext",
    "torchvision": "torchvision",
    "running": "multiprocessing importlib runpy inspect",
    "omegaconf": "omegaconf",
    "hydra": "hydra",
    "attribute_dicts": "easydict addict munch box yacs ml_collections",
    "settings_files": "ruamel ruamel_yaml configparser dotenv",
    "wandb": "wandb",
    "records": "pydantic pydantic_settings attr attrs",
    "command_line": "lrsched_command_line",
    "click": "click typer optparse",
    "absl": "absl",
    "signatures": "fire tyro simple_parsing draccus pyrallis jsonargparse",
    "torch torch_schedulers torch_data": "torch",
    "accelerate": "accelerate",
    "lightning": "lightning pytorch_lightning",
    "lightning_modules": "lrsched_lightning_modules",
    "lightning_cli": "lrsched_lightning_cli",
    "fabric": "lightning_fabric",
    "keras": "keras tensorflow tf_keras tensorflow_datasets",
    "tensorflow_addons": "tensorflow_addons",
    "timm": "timm",
    "ultralytics": "ultralytics",
    "torch_optimizers": "torch_optimizer pytorch_optimizer bitsandbytes apex lion_pytorch adamp madgrad "
    "adabelief_pytorch adabound prodigyopt dadaptation schedulefree ranger21",
    "deepspeed": "deepspeed",
    "warmups": "pytorch_warmup warmup_scheduler pl_bolts",
    "optax": "optax flax jax equinox",
    "tensorflow_1": "lrsched_tensorflow_1",
    "keras_fit": "lrsched_keras_fit",
    "keras_data": "lrsched_keras_data",
    "huggingface": "transformers pytorch_transformers",
    "trainer": "lrsched_trainer",
    "trainer_callbacks": "lrsched_trainer_callbacks",
    "trainer_arguments": "lrsched_trainer_arguments",
    **{package: package for package in ("trl", "unsloth", "sentence_transformers", "diffusers")},
}
# These read what they are given, and change no setting and no rate.
_HARMLESS_PACKAGES = {
    *sys.stdlib_module_names,
    *("accelerate", "lightning", "pytorch_lightning", "lightning_fabric"),
    *("torch", "torchvision", "torchaudio", "numpy", "pandas", "scipy", "sklearn"),
    *("matplotlib", "seaborn", "PIL", "cv2"),
    *("keras", "tensorflow", "tf_keras", "timm", "optax", "flax", "equinox", "orbax"),
    *("wandb", "mlflow", "tensorboardX", "comet_ml", "neptune", "clearml", "swanlab", "loguru", "rich", "tqdm", "yaml"),
    *("datasets", "evaluate", "torchmetrics", "torchinfo", "torchsummary"),
    *("joblib", "jax", "numba", "typing_extensions"),
} - {"multiprocessing", "threading", "concurrent", "runpy", "operator", "optparse"}
_HARMLESS_NAME = re.compile(r"(log|print|pprint|save|dump|write|plot)(_|$)|(info|debug|warn|warning|error|format)$")
# These too, apart from their optimizers, schedulers and trainers.
_HUGGING_FACE = {"transformers", "trl", "peft", "unsloth", "diffusers", "sentence_transformers", "huggingface_hub"}
_MAY_SET_RATES = re.compile(r"[Oo]ptim|[Ss]ched|Trainer|Adam|Warmup")
_RELEVANT = re.compile(r"add_argument|(import|from) (unsloth|trl)|[rR]egist|DEFINE_|sys\.path|os\.environ|\.store\(")


def _is_harmless(function: Unknown, name: str) -> bool:
    if function.path in ("lrsched_cli.guard", "lrsched_cli.trace"):
        return True
    if function.package == "timm" and ("optim" in function.path or "sched" in function.path):
        return False
    if function.package in ("torch", "keras", "tensorflow") and "optim" in function.path.lower():
        return False
    if function.package in _HUGGING_FACE:
        return not _MAY_SET_RATES.search(f"{function.path} {name}")
    return function.package in _HARMLESS_PACKAGES or _HARMLESS_NAME.match(name) is not None


LIBRARIES = Libraries(
    models={
        package: tuple(_FOLDER / f"{file}.model" for file in files.split())
        for files, packages in _MODELS.items()
        for package in packages.split()
    },
    natives=NATIVES,
    never_followed=WITH_TRAIN_METHODS,
    is_harmless=_is_harmless,
    is_relevant=lambda text: _RELEVANT.search(text) is not None,
)
