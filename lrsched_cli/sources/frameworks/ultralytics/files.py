"""What Ultralytics's settings point to: the classes of a data file, a `cfg` file, and the devices."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import brief
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.opening import path_named_by, read_file

# The data files that come with the package, by their number of classes.
_STOCK = {
    1: "GlobalWheat2020 SKU-110K coco-pose coco8-pose crack-seg dog-pose hand-keypoints medical-pills package-seg "
    "signature tiger-pose",
    2: "brain-tumor",
    4: "african-wildlife",
    8: "Argoverse kitti",
    10: "VisDrone",
    11: "construction-ppe",
    12: "HomeObjects-3K",
    15: "DOTAv1 dota128 dota8 dota8-multispectral",
    16: "DOTAv1.5",
    19: "cityscapes cityscapes8",
    20: "VOC",
    23: "carparts-seg",
    60: "xView",
    80: "coco coco128 coco128-seg coco8 coco8-seg coco8-grayscale coco8-multispectral",
    150: "ade20k",
    221: "TT100K",
    365: "Objects365",
    601: "open-images-v7",
    1203: "lvis",
}
_SWITCHES = ("cos_lr", "single_cls", "resume", "compile")  # the bare word sets each


class Classes(NamedTuple):
    """The number of classes, and where it was read."""

    number: int
    source: str


def classes_in(data: Any, name: str) -> Classes | None:
    """By the settings of a data file."""
    names, count = (data.get("names"), data.get("nc")) if isinstance(data, Mapping) else (None, None)
    count = len(names) if isinstance(names, list | Mapping) else count
    return Classes(count, f"the classes of {name}") if isinstance(count, int) and count > 0 else None


def stock_classes(name: Any) -> Classes | None:
    """None unless it is the name of one of the package's own data files."""
    counts = (count for count, stems in _STOCK.items() if name in [f"{stem}.yaml" for stem in stems.split()])
    return next((Classes(count, f"the classes of the package's {name}") for count in counts), None)


def classes_beside(document: Document, paths: list[Path]) -> Classes | None:
    """By the data file that a config or a command names. It is added to the `paths`."""
    name = document.get("data")
    if not (data := _file_named(name, document)):
        return stock_classes(name)
    paths += data.paths
    return classes_in(data.values, name)


def _file_named(name: Any, document: Document) -> Document | None:
    if not isinstance(name, str) or not name.endswith((".yaml", ".yml")):
        return None
    path = path_named_by(document, name)
    parts = tuple(part for part in PurePath(name).parts if part != "..")
    # Most datasets call theirs data.yaml, so a namesake in another folder proves nothing.
    return read_file(path) if path and path.absolute().parts[-len(parts) :] == parts else None


def device_count(device: Any) -> int | None:
    """None if it cannot be told."""
    if isinstance(device, list):
        return len(device) or 1
    if isinstance(device, str):
        return len(re.findall(r"[^,\s\[\]()]+", device)) or 1
    return 1 if device is None or isinstance(device, int) else None


def is_other_job(words: Sequence[str]) -> bool:
    """Whether it is a `yolo` command that predicts, validates or exports."""
    trains = any(word in ("train", "mode=train") or word.startswith("cfg=") for word in words)
    return words[0].rpartition("/")[2] == "yolo" and not trains


def command_settings(command: LaunchCommand, keys: Collection[str]) -> LaunchCommand:
    """The command with its bare switches set, over the file that its `cfg` names. `keys` are the schedule's."""
    settings = dict.fromkeys((word for word in command.program if word in _SWITCHES), True) | dict(command.values)
    settings = {key: None if value in ("None", "none") else value for key, value in settings.items()}
    if (name := settings.get("cfg")) is not None:
        if not (config := _file_named(name, command)):
            raise LrschedError(f"{command.name}: reads its settings from {brief(name)}, which was not found.")
        if early := next((key for key in list(settings)[: list(settings).index("cfg")] if key in keys), None):
            raise LrschedError(f"{command.name}: some releases drop {early}, since it is before cfg. Put cfg first.")
        settings = {**config.values, **settings}
        command = replace(command, paths=(*command.paths, *config.paths))
    if settings.get("mode", "train") != "train" and "train" not in command.program:
        raise LrschedError(f"{command.name}: mode is {brief(settings['mode'])}, so this command does not train.")
    return replace(command, values=settings)
