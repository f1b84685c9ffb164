"""Tell what kind of document some Python is, in a file or pasted. Nothing in it is run."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES
from lrsched_cli.formats.python.plain import outermost, read_calls, read_names
from lrsched_cli.formats.python.source_text import parsed, pasted
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources.documents import Document, PastedCall, PastedCode, PythonFile, Script
from lrsched_cli.spelling import option_name

_SCHEDULE_FUNCTION = re.compile(r"^(?!.*[Ww]eight).*(LR|[Ss]chedul|[Dd]ecay|Restarts)")  # weight decay is no schedule
# No config has these.
_IS_PROGRAM = re.compile(
    r"^(if __name__|import (torch|argparse|hydra|tensorflow|jax)\b)|parse_args\(|\.(train|fit|step|backward)\(", re.M
)
_MAX_LISTED = 6
_SCHEDULE_NAME = re.compile(r"(?<![a-z])lr|learning|warm|sched|steps|iters|epochs", re.IGNORECASE)


def from_python(text: str, path: Path) -> Document:
    """A framework's config, a script, or a file that only sets names."""
    name, paths = str(path), (path,)
    if not _IS_PROGRAM.search(text):
        from lrsched_cli.sources.frameworks import WITH_PYTHON_CONFIGS, framework  # which import this module

        configs = (framework(name).python_config(text, path) for name in WITH_PYTHON_CONFIGS)
        if config := next(filter(None, configs), None):
            return config
    if _is_script(text, name):
        return Script(name, paths=paths, text=text)
    names = _python_names(text, name)
    star_import = names.pop("*", None)
    return PythonFile(name, names, paths, hidden=star_import.text if star_import else "", text=text)


def from_call(text: str) -> PastedCall | PastedCode:
    """The schedule's constructor in some pasted Python, or the code itself where that is written by hand."""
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
    for node in ast.walk(parsed(pasted(text), name)):
        match node:
            case ast.FunctionDef() | ast.ClassDef() | ast.Expr(ast.Lambda()) | ast.Assign(_, ast.Lambda()):
                return True
            case ast.Name("LambdaLR" | "MultiplicativeLR") | ast.Attribute(_, "LambdaLR" | "MultiplicativeLR"):
                return True
    return False


def over_defaults(document: Document, defaults: Mapping[str, Any]) -> Document:
    """A document whose Python config is read as if it ran after `defaults`, so that it may refer to them."""
    config = document.config
    unresolved = [key for key, value in document.values.items() if isinstance(value, Unresolved)]
    if not (isinstance(config, PythonFile) and unresolved):
        return document
    names = _python_names(config.text, document.name, defaults)
    return document.with_values({key: names[key] for key in unresolved if key in names})


def _python_names(text: str, name: str, known: Mapping[str, Any] | None = None) -> dict[str, Any]:
    names = read_names(text, name, known)
    lowered = {key.lower(): value for key, value in names.items()}
    # Where `LEARNING_RATE` and `learning_rate` are both set, the second is the setting.
    return lowered | {key: value for key, value in names.items() if key.islower()}


def _is_script(text: str, name: str) -> bool:
    """Whether valid Python could state a schedule elsewhere than in its top-level names."""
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
