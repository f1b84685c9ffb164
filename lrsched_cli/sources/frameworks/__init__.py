"""The registry of frameworks. To add one, write a module with a `FRAMEWORK` (see `contract.py`) and name it here."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from itertools import dropwhile

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import checked, key_name, one_of
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks import not_modelled
from lrsched_cli.sources.frameworks.contract import Framework, Launch
from lrsched_cli.spelling import option, option_name

# Each name with its module. The order decides nothing.
_MODULES = {
    "megatron": "megatron",
    "torchtitan": "torchtitan",
    "axolotl": "huggingface.axolotl",
    "llamafactory": "huggingface.llamafactory",
    "trl": "huggingface.trl",
    "swift": "huggingface.swift",
    "diffusers": "huggingface.diffusers",
    "kohya": "huggingface.kohya",
    "transformers": "huggingface.trainer",
    "deepspeed": "deepspeed",
    "timm": "timm",
    "nanogpt": "nanogpt",
    "ultralytics": "ultralytics",
    "nemo": "nemo",
    "neox": "neox",
    "olmo": "olmo",
    "nanotron": "nanotron",
    "torchtune": "torchtune",
    "llmfoundry": "llmfoundry",
    "fairseq": "fairseq",
    "verl": "verl",
    "mmengine": "mmengine",
    "lightning": "lightning",
    "litgpt": "litgpt",
    "pytorch": "constructors.pytorch",
    "optax": "constructors.optax",
    "keras": "constructors.keras",
}
# Those that have constructors as well as files. The module of their name in `constructors` reads their calls.
_WITH_CALLS_TOO = ("transformers", "timm", "diffusers")
# Those whose configs are Python, and those whose `model.train()` is a whole run. Named here, they load only if needed.
WITH_PYTHON_CONFIGS = ("mmengine",)
WITH_TRAIN_METHODS = ("ultralytics",)
NAMES = tuple(_MODULES)


def framework(name: str) -> Framework:
    """The framework of one of the `NAMES`."""
    found: Framework = import_module(f"{__name__}.{_MODULES[name]}").FRAMEWORK
    if name in _WITH_CALLS_TOO:
        found = import_module(f"{__name__}.constructors.{name}").LIBRARY.added_to(found)
    return found


def all_frameworks() -> list[Framework]:
    """Every framework that is modelled."""
    return [framework(name) for name in NAMES]


@cache
def all_launches() -> tuple[Launch, ...]:
    """How each framework is started."""
    return tuple(each.launch for each in all_frameworks())


@cache
def own_programs() -> frozenset[str]:
    """The names of the frameworks' executables, with those that are recognised only to be refused."""
    named = [*not_modelled.SIGNS, *(part for each in all_frameworks() for part in (each.launch, each.signs))]
    return frozenset(program for part in named if part for program in part.programs)


def is_other_job(words: Sequence[str]) -> bool:
    """Whether a command is a framework's job that trains nothing, such as an export."""
    return any(launch.is_other_job(words) for launch in all_launches())


def starts_a_run(shell_text: str) -> bool:
    """Whether a line starts with a framework's own program, for a job that may train."""
    parts = re.split(r"[\n;&|]", shell_text.replace("\\\n", " "))
    commands = (list(dropwhile(lambda word: "=" in word, part.split())) for part in parts)
    return any(
        words and words[0].rpartition("/")[2] in own_programs() and not is_other_job(words) for words in commands
    )


def registered_name(typed: str) -> str:
    """The one of the `NAMES` that the user means, by that name or by an alias."""
    if typed in NAMES:  # looking for an alias imports every framework
        return typed
    aliases = {alias: name for name in NAMES for alias in framework(name).aliases}
    return checked(one_of(NAMES), aliases.get(key_name(typed), typed), option_name("framework"))


def claimants(document: Document) -> list[str]:
    """The frameworks that recognise a document, less any that another of them wraps."""
    names = _outermost_claimants(document)
    if not any(framework(name).signs for name in names):
        not_modelled.refuse_if_recognised(document, [each.signs for each in all_frameworks() if each.signs])
    return names


def answering_to(name: str, document: Document) -> str:
    """The framework that reads a document for which the user names `name`."""
    if document.names_its_framework:
        return name
    wrappers = [each for each in NAMES if framework(each).answers_to_wrapped and name in framework(each).wraps]
    claims = _outermost_claimants(document) if wrappers else []
    return next((each for each in wrappers if each in claims), name)


def _outermost_claimants(document: Document) -> list[str]:
    names = [name for name in NAMES if framework(name).recognises(document)]
    wrapped = {inner for name in names for inner in framework(name).wraps}
    return [name for name in names if name not in wrapped]


def recognise(document: Document) -> str | None:
    """The framework that a document is for, if any. Equal claims are an error: their rates would differ."""
    names = claimants(document)
    if len(names) > 1:
        choices = " or ".join(option("framework", name) for name in names)
        raise LrschedError(f"{document.name}: has the keys of {' and of '.join(names)}. Pass {choices}.")
    return names[0] if names else None
