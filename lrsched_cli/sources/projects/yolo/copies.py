"""A project's own copy of the package `ultralytics`, which stands for a release only if it trains as one does."""

import ast
import hashlib
import re
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.sources.projects import refusals

_BEARS_ON_RATES = re.compile(
    r"\b(n[bciw]|xi|lf|lr|lr0|lrf|lr_fit|nbs|accumulate|iterations|scheduler|last_opt_step|warmup_epochs|cos_lr)\b"
    r"|param_groups|optimizer_step|self\.(epochs|batch_size|optimizer|train_loader) ="
)
_REPLACES = re.compile(r"def (_do_train|_setup_\w+|build_optimizer|optimizer_step)\b|drop_last=True|\blr0\b")
_TASKS = ("yolo/detect", "yolo/segment", "yolo/pose", "yolo/obb", "yolo/classify", "rtdetr")
# The `fingerprint` of engine/trainer.py in published releases, each with the first release that was seen to have it.
_RELEASES = {
    "4cb53e6c67": "8.0.196",
    "aba47294b0": "8.1.0",
    "80f27da5b4": "8.1.42",
    "dcd47d9693": "8.2.50",
    "2ea8f16de4": "8.2.80",
    "7da98dc092": "8.3.52",
    "c40d651630": "8.3.76",
    "49e3ce6f67": "8.3.79",
    "58378cdbf3": "8.3.150",
    "5ff3b09382": "8.3.225",
    "0b11837ca2": "8.4.0",
    "7696a34112": "8.4.14",
    "dad69b5745": "8.4.96",
    "1a4f09f95b": "8.4.103",
    "6a53eee0c8": "8.4.107",
    "68f0ef9129": "8.4.166",
    "8ef931edf4": "8.4.178",
    "544410affa": "8.4.183",
}


def own_copy(machine: Machine) -> Path | None:
    """The folder of the package, if the project has one where the script may import it from."""
    root = machine.folder
    folders = [*machine.search_path, *(sorted(root.glob("*/")) if root else ())]
    found = (imports.project_file(machine, folder / "ultralytics/__init__.py") for folder in folders)
    return next((path.parent for path in found if path), None)


def release_of(machine: Machine, package: Path) -> str:
    """A release with the same trainer."""

    def text(name: str) -> str:
        path = imports.project_file(machine, package / name)
        return (path and imports.text_of_file(machine, path)) or ""

    release = _RELEASES.get(fingerprint(text("engine/trainer.py")))
    tasks = (f"models/{task}/train.py" for task in _TASKS)
    changed = next((name for name in tasks if _REPLACES.search(text(name))), None) if release else "engine/trainer.py"
    if changed or not release:
        raise LrschedError(
            f"{imports.label_of(package / str(changed))}: the project has its own copy of Ultralytics, whose trainer "
            f"is not that of a release that lrsched knows. {refusals.after_the_run()}"
        )
    return release


def fingerprint(text: str) -> str:
    """A digest of the statements that bear on the rates, without their layout, comments or messages."""
    lines = (line.strip() for line in ast.unparse(parsed(text, "trainer.py")).splitlines())
    code = (re.sub(r"[\s()]", "", line) for line in lines if _is_code(line) and _BEARS_ON_RATES.search(line))
    return hashlib.sha256("\n".join(code).encode()).hexdigest()[:10]


def _is_code(line: str) -> bool:
    if line.startswith(("LOGGER.", "print(", "'", '"')):
        return False
    try:
        ast.parse(f"{line.removeprefix('el')} pass" if line.endswith(":") else line)
    except SyntaxError:
        return False  # a line of a docstring
    return True
