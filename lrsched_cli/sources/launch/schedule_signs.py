"""A search of a project's text for a schedule of its own. Where it has one, a command's flags do not tell the rates."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lrsched_cli.sources import frameworks
from lrsched_cli.sources.projects.survey import MAX_IMPORTED, Survey

_ASSIGNED = r"\s*(?:[-+*/]|//|\*\*)?=(?!=)"
_SETTING = (
    r"(?:lr\w*|\w*learning_rate|max_steps|train_iters|warmup\w*|(?:num_train_)?epochs|gradient_accumulation_steps)"
)
_HOLDER = r"(?:args|arguments|config|cfg|opts?)"
# Code that sets the rate by hand, or makes a scheduler that no framework's flags describe.
_OWN_RATES = (
    rf"\[.lr.\](?:{_ASSIGNED}|\.(?:fill|mul|copy)_\()",
    r"(?:group\w*|\bp?g|param_groups\[\w+\])\.update\(.*\blr\b",
    r"\b(?:\w+LR|ReduceLROnPlateau|\w+WarmRestarts)\(",
    rf"\.base_lrs{_ASSIGNED}",
    r"\b(?:def create_(?:optimizer|scheduler)|should_training_stop)",
    r"^class \w+\(.*(?:LRScheduler|LR)\b",
)
# What a framework's own scripts do too: build a scheduler, step the optimizer, or change a setting.
_OWN_SETUP = (
    r"\boptimizers\s*=|\boptimizer_cls_and_kwargs\s*=",
    r"\b(?:get|create|build|make)_\w*schedule\w*\(",
    rf"\.(?:lr_scheduler|optimizer){_ASSIGNED}|opt\w*\.step\(",
    rf"{_HOLDER}(?:\.{_SETTING}|\[.{_SETTING}.\]){_ASSIGNED}",
    rf"\bsetattr\(\s*[\w.]*{_HOLDER}\s*,\s*.{_SETTING}",
    rf"\b(?:replace|set_defaults|\w*TrainingArguments|[A-Z]{{3,4}}Config)\([^()]{{0,2000}}?\b{_SETTING}\s*=",
    r"\.set_(?:lr_scheduler|training|optimizer)\(",
    rf"^\s+{_SETTING}\s*:[^=\n]*=",
)
_IMPORTS_UNSEEN = re.compile(r"sys\.path\b|import_module\(|__import__\(|spec_from_file_location\(")
_COMMENT = re.compile(r"[ \t]#[^'\"\n]*$|^[ \t]*#.*", re.MULTILINE)


def sign_of_schedule(framework: str, script: Path, survey: Survey) -> str | None:
    """The place of the nearest such code. What the framework's own folder holds is not the project's."""
    names = (framework, *frameworks.framework(framework).launch.packages)
    folders = [survey.root / parent / name for parent in ("", "src") for name in names]
    checkout_file = frameworks.framework(framework).launch.checkout_file
    if checkout_file and survey.text(script.parent / checkout_file):
        folders.append(script.parent)
    is_frameworks_own = any(folder.is_dir() for folder in folders)
    pattern = re.compile("|".join(_OWN_RATES if is_frameworks_own else _OWN_RATES + _OWN_SETUP), re.MULTILINE)
    for path in _reached(script, survey, widens=not is_frameworks_own):
        text = "" if any(map(path.is_relative_to, folders)) else _COMMENT.sub("", survey.text(path))
        if found := pattern.search(text):
            line = text.count("\n", 0, found.end()) + 1
            return f"{os.path.relpath(path)}:{line}"
    return None


def _reached(script: Path, survey: Survey, *, widens: bool) -> Iterator[Path]:
    """The files that a script may run. Where its imports cannot all be traced, that is any file of the project."""
    files = list(survey.with_imports(script))
    packages = (folder / "__init__.py" for path in files[1:] for folder in path.parents)
    for package in [each for each in dict.fromkeys(packages) if each not in files and survey.text(each)]:
        files += [each for each in survey.with_imports(package) if each not in files]
    yield from files
    if widens and (len(files) >= MAX_IMPORTED or any(_IMPORTS_UNSEEN.search(survey.text(path)) for path in files)):
        yield from (path for path in survey.files(survey.root) if path.suffix == ".py")
