"""A folder that is no checkpoint itself: the checkpoints in it, or else what it seems to be."""

import re
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.producers.sharded import is_sharded
from lrsched_cli.formats.files import by_number

_NUMBERED = re.compile(r"((?:checkpoint|ckpt|step|iter)[-_]?|)([0-9]{1,18})")
_HOLDERS = ("checkpoint", "checkpoints")  # torchtitan's, in its dump folder, and the usual name of Megatron's
_SAVED_FILES = ("*.ckpt", "*.pt", "*.pth", "*.pth.tar")
_ADVICE = "Pass the checkpoint that the run resumes from."
_SEEMS = {
    "a model's weights alone": ("*.safetensors", "pytorch_model*", "adapter_model.bin", "*.gguf"),
    "an Orbax checkpoint, which lrsched does not read": ("_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt"),
    "a TensorFlow checkpoint, which lrsched does not read": ("*.data-00000-of-*", "saved_model.pb"),
    "a Keras model, whose optimizer lrsched does not read": ("*.keras", "*.h5"),
    "a run's logs, which are for `lrsched audit`": ("*tfevents*", "*.wandb", "*.log", "metrics.csv", "version_*"),
}


def newest_in(folder: Path) -> tuple[Path, list[str]] | None:
    """The folder that a resume would take from an output folder, and any remarks on that choice."""
    matches = [match for path in folder.glob("*") if (match := _NUMBERED.fullmatch(path.name)) and path.is_dir()]
    matches = [match for match in matches if match[1] or is_sharded(folder / match[0])]
    if not matches:
        return next(((folder / name, []) for name in _HOLDERS if (folder / name).is_dir()), None)
    names = [match[0] for match in sorted(matches, key=lambda match: (int(match[2]), match[0]))]
    if len({match[1] for match in matches}) > 1:
        raise LrschedError(f"{folder}: holds several series of checkpoints. Pass one, such as {folder / names[-1]}.")
    finished = [name for name in names if (folder / name / ".metadata").is_file()]
    if names[-1].startswith("step-") and finished and finished[-1] != names[-1]:
        note = (
            f"{names[-1]} has no .metadata: it is unfinished or an export, so torchtitan resumes from {finished[-1]}."
        )
        return folder / finished[-1], [note]
    return folder / names[-1], []


def only_file_in(folder: Path) -> Path | None:
    """Among several, the names do not say which a run resumes from."""
    files = [path for pattern in _SAVED_FILES for path in folder.glob(pattern) if path.is_file()]
    has_other_part = any(path not in files for path in folder.glob("*sched*"))
    return files[0] if len(files) == 1 and not has_other_part else None


def not_understood(folder: Path) -> LrschedError:
    inner = [path for pattern in ("checkpoint*", *_SAVED_FILES) for path in folder.glob(pattern)]
    inner += [index.parent for index in folder.glob("*/.metadata")]
    seems = next((kind for kind, signs in _SEEMS.items() if any(any(folder.glob(sign)) for sign in signs)), None)
    if not any(folder.glob("*")):
        return LrschedError(f"{folder}: the folder is empty, or cannot be read. {_ADVICE}")
    what = f"seems to hold {seems}" if seems else "not a checkpoint folder that lrsched knows"
    hint = f"Pass one checkpoint, such as {max(inner, key=by_number)}." if inner else _ADVICE
    return LrschedError(f"{folder}: {what}. {hint}")
