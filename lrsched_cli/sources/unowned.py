"""What to say of a config that no framework owns. Its keys are not guessed at: many are unused or overridden."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError, Unowned
from lrsched_cli.formats.files import project_folder
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.projects.survey import Survey
from lrsched_cli.spelling import option, spelled

_SCHEDULE_KEY = re.compile(r"(?<![a-z])lr|learning|sched|warm|epochs|max_(steps|iter)", re.IGNORECASE)
_CONFIG_OPTION = re.compile(
    r"""add_argument\([^)]{0,20}?["']-{0,2}((?:\w+[_-])?(?:config|cfg|conf|opt|yaml|hyp)(?:[_-]?(?:file|path))?)["']"""
)
_MAX_KEYS = 6
_MAX_VISITED = 10_000


def likely_keys(document: Document) -> list[str]:
    """The settings, at any depth, whose names suggest a schedule."""
    settings = islice(_settings(document.values), _MAX_VISITED)
    plain = ((key, value) for key, value in settings if not isinstance(value, Mapping | Unresolved))
    return [f"{key} = {brief(value)}" for key, value in plain if _SCHEDULE_KEY.search(key)][:_MAX_KEYS]


def _settings(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    pending = list(values.items())
    for key, value in pending:
        yield key, value
        if isinstance(value, Mapping) and len(pending) < _MAX_VISITED:
            pending += [(f"{key}.{name}", item) for name, item in value.items()]


def unowned(document: Document) -> LrschedError:
    keys = likely_keys(document)
    found = f"{document.name}: found an unknown kind of config{' with ' + ', '.join(keys) if keys else ''}"
    spec = spelled(
        command="`lrsched init --peak RATE --warmup W --total T`", python="load(peak=RATE, warmup=W, total=T)"
    )
    example = _example(document.paths[0]) if document.paths else _reading("train.py", None, None)
    return Unowned(
        f"{found}. Only the script that loads it says what its keys do, so name that script: {example}. "
        f"Or state the schedule as a spec, with {spec}."
    )


def _example(config: Path) -> str:
    """How to read the config through the likeliest of its project's scripts."""
    survey = Survey(project_folder(config.parent))
    with suppress(LrschedError):
        for script in (path for path in survey.entry_points(survey.root) if path.suffix == ".py"):
            if config.name in survey.text(script):
                return _reading(os.path.relpath(script), None, config)
            for path in survey.with_imports(script):
                if match := _CONFIG_OPTION.search(survey.text(path)):
                    return _reading(os.path.relpath(script), match[1].replace("-", "_"), config)
    return _reading("SCRIPT", "OPTION", config)


def _reading(script: str, name: str | None, config: Path | None) -> str:
    flag = f" {option('set', f'{name}={config}')}" if name else ""
    keyword = f", set={{{name!r}: {str(config)!r}}}" if name else ""
    return spelled(command=f"`lrsched show {shlex.quote(script)}{flag}`", python=f"load({script!r}{keyword})")
