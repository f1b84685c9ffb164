"""jsonargparse's settings, which Lightning's CLI and litgpt take: a class is a `class_path` with `init_args`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.formats.overrides import has_key
from lrsched_cli.formats.values import key_name
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Origin

RATE = "optimizer.init_args.lr"
_SECTIONS = ("trainer", "train", "model", "data", "optimizer", "lr_scheduler")
_TORCH_RATES = {
    **dict.fromkeys(("Adam", "AdamW", "SGD", "RAdam"), 1e-3),
    **dict.fromkeys(("Adamax", "NAdam"), 2e-3),
    **dict.fromkeys(("Adagrad", "RMSprop"), 1e-2),
}
_SETS_OWN_RATE = re.compile(r"schedule_?free|prodigy|dadapt|adafactor", re.IGNORECASE)


def spelled_out(document: Document, *classes: str, is_dict: bool = False) -> Document:
    """The document with each of these keys in its long form. A flag may leave out `init_args`, or name only a class.

    Flags and the config apply in turn. Where the program takes a class as a plain dict, a later one replaces it whole.
    """
    settings = {key: None if value == "null" else value for key, value in document.values.items()}
    _refuse_further_files(document)
    config = dict(document.config.values)
    early = document.before_config if isinstance(document, LaunchCommand) and document.named_config else frozenset()
    for key in early:
        top = key.partition(".")[0]
        if key in config and (is_dict or key not in classes):
            settings[key] = config[key]
        elif key not in classes and (has_key(config, key) or (is_dict and top in classes and top in config)):
            del settings[key]
    for key in classes:
        section: dict[str, Any] = {"init_args": {}}
        parts = {name: settings.pop(name) for name in list(settings) if name.partition(".")[0] == key}
        own = None if is_dict and key in parts else config.get(key)
        before = [(name, value) for name, value in parts.items() if name in early]
        for name, value in [*before, (key, own), *(part for part in parts.items() if part[0] not in early)]:
            _enter(section, name, value)
        if document.values.get(key) != "null" and section != {"init_args": {}}:
            settings[key] = section
    return replace(document, values=settings)


def _refuse_further_files(document: Document) -> None:
    """A section, or all settings, may come from files that are laid over the first."""
    words = [*getattr(document, "program", ()), *map(document.values.get, ("config", *_SECTIONS))]
    named = [word for word in words if isinstance(word, str) and word.endswith((".yaml", ".yml", ".json", "}"))]
    files_read = 0 if document.config is document else 1
    if len(named) > files_read:
        raise LrschedError(
            f"{document.name}: takes further settings from {values.brief(named[-1])}. "
            "Pass the whole config, as --print_config gives it."
        )


def _enter(section: dict[str, Any], key: str, value: Any) -> None:
    path = [part for part in key.split(".")[1:] if part not in ("init_args", "dict_kwargs")]
    if path and path != ["class_path"]:
        section["init_args"][".".join(path)] = value
    elif isinstance(value, Mapping) and key.count(".") < 2:
        for name, item in value.items():
            _enter(section, f"{key}.{key_name(name)}", item)
    elif value is not None:
        section["class_path"] = value


def optimizer_rate(reader: KeyReader) -> float:
    """The optimizer's `lr`, or PyTorch's default for its class."""
    path = reader.read("optimizer.class_path", str, "AdamW")
    if _SETS_OWN_RATE.search(path):
        reader.unsupported("optimizer.class_path")
    name = re.sub(r"^torch\.optim\.(\w+\.)?", "", path)
    return reader.read(RATE, values.positive, _TORCH_RATES.get(name), "peak")


def device_count(value: object) -> int:
    """Lightning's `devices`, as a number or a list. 0 if it does not say how many."""
    text = re.sub(r"\s", "", str(value))
    if re.fullmatch(r"[1-9]\d{0,5}", text):
        return int(text)
    return len(re.findall(r"\d+", text)) if re.fullmatch(r"\[\d+(,\d+)*\]|\d+(,\d+)*,\d*", text) else 0


def fabric_workers(reader: KeyReader, section: str, default: int | None) -> int | None:
    """`devices` on each of `num_nodes`. Where that means all devices, only a launch script or a flag can tell."""
    if workers := reader.flag("workers"):
        return int(workers)
    key, document = f"{section}devices", reader.document
    nodes = reader.read(f"{section}num_nodes", values.positive_count, 1)
    written = document.get(key) if document.has(key) else default
    if not (devices := device_count(written)):
        is_all = str(written) in ("auto", "-1", "None") and isinstance(document, LaunchCommand)
        return reader.workers() if is_all and nodes == 1 else None
    origin = Origin("key" if document.has(key) else "default", key)
    reader.origins["workers"] = origin.explained(f"{devices} on each of {nodes} nodes") if nodes > 1 else origin
    return devices * nodes
