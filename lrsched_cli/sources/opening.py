"""Make a document of a file, a pasted call or a live object. Nothing in a file or a call is run."""

import re
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, find_beside, read_bytes
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX, parse_mapping
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources import launchers
from lrsched_cli.sources.documents import (
    Document,
    LaunchScript,
    MappingDocument,
    PastedCall,
    PastedCode,
    PythonFile,
    SavedArguments,
    Script,
    normalised,
)
from lrsched_cli.spelling import option_name

_ZIP_MAGIC = b"PK\x03\x04"
_SUFFIXES = {
    **SYNTAX_BY_SUFFIX,
    **dict.fromkeys((".sh", ".bash", ".slurm", ".sbatch"), "shell"),
    **dict.fromkeys((".bin", ".pt"), "pickle"),
    ".py": "python",
    ".ipynb": "notebook",
}
# For a file whose name does not tell, the first pattern that some line matches.
_CONTENTS = {
    "json": r"\A\s*\{",
    "shell": rf"\A#!.*sh|^[ \t]*(export|{launchers.COMMAND_PATTERN}|python3?|srun) [^=]|\\$",
    "yaml": r"^[\w-]+:(\s|$)",
    "toml": r"^\[\w+\]|^(peak|total) *=",
    "python": r"^\w+ *= ",
}
_SCHEDULE_FUNCTION = re.compile(r"^(?!.*[Ww]eight).*(LR|[Ss]chedul|[Dd]ecay|Restarts)")  # weight decay is no schedule
# No config has these.
_IS_PROGRAM = re.compile(
    r"^(if __name__|import (torch|argparse|hydra|tensorflow|jax)\b)|parse_args\(|\.(train|fit|step|backward)\(", re.M
)
_MAX_LISTED = 6
_SCHEDULE_NAME = re.compile(r"(?<![a-z])lr|learning|warm|sched|steps|iters|epochs", re.IGNORECASE)
# Objects may refer to each other without end. These are far above what a run's arguments need.
_MAX_OBJECT_DEPTH = 6
_MAX_ATTRIBUTES = 100_000


def read_file(path: Path) -> Document:
    """The document in a file, of the kind that its suffix or else its content shows."""
    name, paths = str(path), (path,)
    data = read_bytes(path, MAX_CONFIG_BYTES)
    syntax = "pickle" if data.startswith(_ZIP_MAGIC) else _SUFFIXES.get(path.suffix.lower())
    if syntax == "pickle":
        from lrsched_cli.formats.torch_files import TorchFile, attributes

        file = TorchFile(path)
        return SavedArguments(name, normalised(name, attributes(_as_data(file.root, attributes, file.plain))), paths)
    return from_text(as_text(data, path), path)


def from_text(text: str, path: Path) -> Document:
    """The document that a text file with this content would be."""
    name, paths = str(path), (path,)
    syntax = _SUFFIXES.get(path.suffix.lower()) or next(
        (kind for kind, pattern in _CONTENTS.items() if re.search(pattern, text, re.M)), "yaml"
    )
    if syntax == "shell":
        return LaunchScript(name, paths=paths, text=text)
    if syntax == "python" and not _IS_PROGRAM.search(text):
        from lrsched_cli.sources.frameworks import WITH_PYTHON_CONFIGS, framework  # which import this module

        configs = (framework(name).python_config(text, path) for name in WITH_PYTHON_CONFIGS)
        if config := next(filter(None, configs), None):
            return config
    if syntax == "notebook" or (syntax == "python" and _is_script(text, name)):
        return Script(name, paths=paths, text=text, is_notebook=syntax == "notebook")
    if syntax == "python":
        names = _python_names(text, name)
        star_import = names.pop("*", None)
        hidden = star_import.text if star_import else ""
        return PythonFile(name, names, paths, hidden=hidden, text=text)
    settings = normalised(name, parse_mapping(text, syntax, name))
    if "cells" in settings and "nbformat" in settings:
        return Script(name, paths=paths, text=text, is_notebook=True)
    return MappingDocument(name, settings, paths, syntax=syntax, text=text)


def path_named_by(document: Document, name: object) -> Path | None:
    """The file that a value of the document names, if it is found."""
    return find_beside(name, document.paths[0] if document.paths else None) if isinstance(name, str) else None


def from_call(text: str) -> PastedCall | PastedCode:
    """The schedule's constructor in some pasted Python, or the code itself where that is written by hand."""
    from lrsched_cli.formats.python.plain import outermost, read_calls
    from lrsched_cli.formats.python.source_text import pasted

    name = option_name("call")
    if len(text) > MAX_CONFIG_BYTES:
        raise LrschedError(f"{name}: longer than the limit of 10 MB.")
    if _is_hand_written(text, name):
        return PastedCode(name, text=pasted(text))
    calls = read_calls(text, name)
    if not calls:
        raise LrschedError(f"{name} is {brief(text)}: paste a constructor, such as 'StepLR(optimizer, step_size=30)'")
    # The schedule may be pasted inside an optimizer, or with a line that steps it.
    schedules = outermost([call for call in calls if _SCHEDULE_FUNCTION.search(call.function)])
    if len(schedules) > 1:
        listed = ", ".join(repr(call) for call in schedules[:_MAX_LISTED])
        raise LrschedError(
            f"{name} has {len(schedules)} schedules: {listed}. Paste one. If they drive one optimizer, join them: "
            "ChainedScheduler([a, b]) if all are stepped, or SequentialLR(optimizer, [a, b], milestones) if in turn."
        )
    return PastedCall(name, call=(schedules or calls)[-1])


def _is_hand_written(text: str, name: str) -> bool:
    """Whether pasted Python has a formula of its own. A lambda among an optimizer's arguments is none."""
    import ast

    from lrsched_cli.formats.python.source_text import parsed, pasted

    for node in ast.walk(parsed(pasted(text), name)):
        match node:
            case ast.FunctionDef() | ast.ClassDef() | ast.Expr(ast.Lambda()) | ast.Assign(_, ast.Lambda()):
                return True
            case ast.Name("LambdaLR" | "MultiplicativeLR") | ast.Attribute(_, "LambdaLR" | "MultiplicativeLR"):
                return True
    return False


def from_object(arguments: object, base: type) -> SavedArguments:
    """A live object's attributes, as its pickle would give them. The package of `base` tells the release."""
    name = type(arguments).__name__
    package = sys.modules.get(base.__module__.partition(".")[0])
    values = normalised(name, _as_data(arguments, _live_attributes, _live_value))
    return SavedArguments(name, values, release=getattr(package, "__version__", None))


def over_defaults(document: Document, defaults: Mapping[str, Any]) -> Document:
    """A document whose Python config is read as if it ran after `defaults`, so that it may refer to them."""
    config = document.config
    unresolved = [key for key, value in document.values.items() if isinstance(value, Unresolved)]
    if not (isinstance(config, PythonFile) and unresolved):
        return document
    names = _python_names(config.text, document.name, defaults)
    return document.with_values({key: names[key] for key in unresolved if key in names})


def _python_names(text: str, name: str, known: Mapping[str, Any] | None = None) -> dict[str, Any]:
    from lrsched_cli.formats.python.plain import read_names

    names = read_names(text, name, known)
    lowered = {key.lower(): value for key, value in names.items()}
    # Where `LEARNING_RATE` and `learning_rate` are both set, the second is the setting.
    return lowered | {key: value for key, value in names.items() if key.islower()}


def _is_script(text: str, name: str) -> bool:
    """Whether valid Python could state a schedule elsewhere than in its top-level names."""
    import ast

    from lrsched_cli.formats.python.source_text import parsed, pasted

    for node in ast.walk(parsed(pasted(text), name)):
        match node:
            case ast.FunctionDef() | ast.ClassDef() | ast.For() | ast.While():
                return True
            case ast.Call(ast.Attribute(_, "train")):
                return True
            case ast.Expr(ast.Call(ast.Attribute(_, str(method)))) if method.startswith(("fit", "fine_tune")):
                return True
            case ast.keyword(str(key)) | ast.Attribute(_, key, ast.Store()):
                names = [key]
            case ast.Subscript(_, ast.Constant(str(key)), ast.Store()):
                names = [key]
            case ast.Call(_, arguments):
                names = [flag for flag in map(ast.unparse, arguments) if flag.startswith("'--")]
            case _:
                names = []
        if any(map(_SCHEDULE_NAME.search, names)):
            return True
    return False


def _as_data(root: Any, attributes: Callable[[Any], Mapping[Any, Any]], plain: Callable[[Any], Any]) -> Any:
    """An object as nested dicts of its `attributes`. What has none is passed to `plain`."""
    budget = _MAX_ATTRIBUTES

    def convert(value: Any, depth: int) -> Any:
        nonlocal budget
        items = attributes(value)
        budget -= len(items)
        if items and depth < _MAX_OBJECT_DEPTH and budget > 0:
            return {key: convert(item, depth + 1) for key, item in items.items() if isinstance(key, str)}
        return plain(value)

    return convert(root, 0)


def _live_attributes(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    return {} if isinstance(value, Enum | type) else getattr(value, "__dict__", {})


def _live_value(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, Path) else value
