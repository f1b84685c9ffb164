"""Keep a framework's defaults from standing in for a schedule that the file states in some other way."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.values import brief, key_name
from lrsched_cli.sources.documents import Document, LaunchCommand, SavedArguments, Script
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.spelling import option, option_name

# The names under which programs state a schedule, by the part of it that they state.
_NAMES = {
    "warmup": r"(lr_|num_)?warm_?up(_(steps?|iters|ratio|epochs|samples|fraction|proportion)(_ratio)?)?",
    "decay": r"(lr_)?sched(ule|uler)?(_(type|name))?|(lr_)?decay_(steps|iters|style|type)|warmup_style",
    "floor": r"(min|end|final)_(lr|learning_rate)(_ratio|_rate)?|lr_(min|end)",
    "total": r"(max|num|total)_(train_|training_)?(steps|iters|epochs)|train_(steps|iters|samples)|(n_)?epochs",
    "peak": r"((max|peak|base|init)_)?(lr|learning_rate)",
    "batch_size": r"per_device_train_batch_size|micro_batch_size",
    "accumulation": r"gradient_accumulation_steps",
}
# For a key that a framework has already found foreign, a part of its name is enough. Any other is about the peak.
_HINTS = {
    "warmup": r"warm",
    "floor": r"(^|_)(min|end|final)(_|$)",
    "decay": r"sched|decay|cooldown|anneal|cycle|power",
    "total": r"steps|epochs",
}
# The parts that make up the curve. A batch says nothing of it, and many programs share the names for one.
_CURVE = ("peak", "warmup", "decay", "floor", "total")


def refuse_code(document: Document, framework: str) -> None:
    """Refuse a script: its settings may be anywhere in its code, so the names at its top prove nothing."""
    if isinstance(document.config, Script):
        kind = "notebook" if document.config.is_notebook else "Python script"
        raise LrschedError(
            f"{document.config.name}: found a {kind}, and not a config of {framework}. "
            f"Remove {option_name('framework')}, and its code is followed."
        )


def check_unread(reader: KeyReader, framework: str, *, is_recognised: bool) -> None:
    """After a reading, refuse a file that it passed over, in whole or in a part for which it took a default."""
    document, notes = reader.document, reader.notes
    if isinstance(document, SavedArguments):
        return  # every key is the framework's own, and most are defaults
    for key in notes.foreign:
        role = next((role for role, hint in _HINTS.items() if re.search(hint, key)), "peak")
        _refuse_if_defaulted(reader, framework, key, document.get(key), role)
    for key, value in _unread_settings(document, notes.consulted):
        if role := _role_of(key):
            _refuse_if_defaulted(reader, framework, key, value, role)
    states_curve = any((role or _role_of(key)) in _CURVE for key, role in notes.stated.items())
    if (document.values or document.paths) and not (is_recognised or states_curve):
        raise Unsupported(document.name, f"found no schedule key of {framework}, and so a file for another program")


def _role_of(key: str) -> str:
    name = key.rpartition(".")[2]
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, name)), "")


def _refuse_if_defaulted(reader: KeyReader, framework: str, key: str, value: Any, role: str) -> None:
    origin = reader.origins.get(role)
    if role in reader.overrides.flags or role in reader.notes.missing or (origin and origin.kind != "default"):
        return
    own_key = f"Set {origin.name} instead, or pass" if origin and origin.name else "Remove it, or pass"
    raise LrschedError(
        f"{reader.document.name}: sets {key} = {brief(value)}, which {framework} does not read, so a default would "
        f"take its place. {own_key} {option(role)}."
    )


def _unread_settings(document: Document, consulted: set[str]) -> Iterator[tuple[str, Any]]:
    """The settings at any depth, under dotted keys, that are set to something and that no reader asked for."""
    pending = list(document.values.items())
    if isinstance(document, LaunchCommand):
        assignments = (word.lstrip("+").partition("=") for word in document.program if "=" in word)
        pending += [(key_name(key), value) for key, _, value in assignments]
    sections = {key.rpartition(".")[0] for key in consulted}
    seen: set[int] = set()  # an alias repeats a section
    for key, value in pending:
        if key in consulted or not value or value == "0":
            continue
        if key not in sections:
            yield key, value
        if isinstance(value, Mapping) and id(value) not in seen:
            seen.add(id(value))
            # Flags under a heading were already read as if they had none.
            pending += [(f"{key}.{key_name(name)}", item) for name, item in value.items() if str(name)[:2] != "--"]
