"""How kohya's sd-scripts take their settings: the scripts, the run's TOML file and the dataset's.

Source: sd-scripts 0.10.1, `read_config_from_file` in `library/train_util.py`, and `library/config_util.py`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand, MappingDocument
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.opening import path_named_by, read_file
from lrsched_cli.sources.source import Origin

SIZE = "train_batch_size"
_MODELS = ("sdxl", "sd3", "flux", "lumina", "anima")
_OWN_SCRIPTS = (
    *("train_network.py", "hunyuan_image_train_network.py", "train_db.py", "flux_train_control_net.py"),
    *(f"{model}_train{kind}.py" for model in _MODELS for kind in ("", "_network")),
    *("sdxl_train_control_net.py", "sdxl_train_control_net_lllite.py", "sdxl_train_textual_inversion.py"),
)
# Other projects have scripts of these names too.
_COMMON_SCRIPTS = ("fine_tune.py", "train_controlnet.py", "train_control_net.py", "train_textual_inversion.py")
_OWN_KEYS = ("network_module", "max_train_epochs", "unet_lr", "optimizer_type", "save_model_as", "dataset_config")
_MODEL = "pretrained_model_name_or_path"


def pooled(document: Document) -> Document:
    """The keys of all sections as one set. Flags come after the file's sections, and so override them."""
    settings: dict[str, Any] = {}
    for key, value in document.values.items():
        settings |= {values.key_name(k): v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
    return replace(document, values=settings)


def script_of(document: Document) -> str:
    """The name of the Python file that a command runs, if it shows."""
    words = document.program if isinstance(document, LaunchCommand) else ()
    return next((word.rpartition("/")[2] for word in words if word.endswith(".py")), "")


def recognises(document: Document) -> bool:
    """By its scripts and its keys. The JSON files of its GUIs have the same keys with other meanings."""
    is_toml = isinstance(document, MappingDocument) and document.syntax in ("toml", None)
    if not (is_toml or isinstance(document, LaunchCommand)):
        return False
    settings, script = pooled(document), script_of(document)
    if script in _OWN_SCRIPTS:
        return settings.has(_MODEL, *_OWN_KEYS)
    if script and script not in _COMMON_SCRIPTS:
        return False
    # Musubi Tuner names its model `dit`.
    is_of_network = settings.has("network_module") and not settings.has("dit")
    return is_of_network or (settings.has(_MODEL) and settings.has(*_OWN_KEYS))


def arguments(reader: KeyReader, key: str) -> dict[str, str]:
    """A list of `name=value` texts, with the quotes around a value taken off."""

    def pairs(written: object) -> dict[str, str]:
        parts = [str(item).partition("=") for item in (written if isinstance(written, list) else [written])]
        if not all(equals for _, equals, _ in parts):
            raise values.BadValue("write each as name=value")
        return {name: value.strip().strip("'\"") for name, _, value in parts}

    return reader.read(key, pairs) if reader.document.get(key) not in (None, True, "", []) else {}


def size_place(document: Document) -> str | None:
    """A dataset's own `batch_size` overrules all others."""
    named = pooled(document).get("dataset_config")
    return f"batch_size of each dataset in {named}" if named else None


def microbatch(reader: KeyReader) -> tuple[int | None, bool]:
    """The batch size, which a dataset's file overrides, and whether the images may be batched in several groups."""
    document = reader.document
    size = reader.optional(SIZE, values.positive_count, 1, "batch_size")
    has_buckets = bool(document.get("enable_bucket"))
    named = document.get("dataset_config")
    if not named:
        return size, has_buckets
    path = path_named_by(document, named)
    if path is None:
        return reader.flag("batch_size"), True
    config = reader.within(read_file(path)).document
    listed = config.get("datasets")
    datasets = [each for each in listed if isinstance(each, Mapping)] if isinstance(listed, list) else []

    def of_each(key: str) -> list[Any]:
        return [each.get(key, config.get(f"general.{key}")) for each in datasets]

    has_buckets = has_buckets or any(of_each("enable_bucket"))
    written = of_each("batch_size")
    if "batch_size" not in reader.flags and any(written):
        where = f"{config.name}: batch_size"
        sizes = {size if each is None else values.checked(values.positive_count, each, where) for each in written}
        size = sizes.pop() if len(sizes) == 1 else None
        reader.origins["batch_size"] = Origin("rule", f"batch_size in {config.name}")
    return size, has_buckets or len(datasets) != 1
