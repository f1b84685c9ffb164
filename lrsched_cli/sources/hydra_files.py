"""A framework's Hydra config with its groups: the project's own files, and else those that come with the framework."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.composition import Config, composed, is_of_group, package_header
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, find_beside, read_bytes
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.formats.overrides import Override, parse_override
from lrsched_cli.formats.shell.words import is_known, readable
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources.composing import Hydra, with_overrides
from lrsched_cli.sources.documents import Document, normalised

D = TypeVar("D", bound=Document)

_GROUP_KEY = re.compile(r"[a-z]\w*|.*[/@].*")
# Keys whose text is plainly a value, and no choice from a group.
_TEXT_KEY = re.compile(r"init_from_\w+|(\w+_)?(name|path|dir|file|id|lang|language|seed)")


class _Repository:
    def __init__(self, hydra: Hydra, primary: Document | None) -> None:
        self._hydra, self._primary = hydra, primary
        self.paths = list(primary.paths) if primary else []
        depth = hydra.name.count("/")
        parents = self.paths[0].parents if self.paths else ()
        self._folder = parents[depth] if depth < len(parents) else None

    def config(self, path: str) -> Config | None:
        name = path.removesuffix(".yaml")
        if self._primary and name == self._hydra.name:
            return self._placed(dict(self._primary.values), getattr(self._primary, "text", ""))
        if self._folder and (file := find_beside(str(self._folder / f"{name}.yaml"), None)):
            self.paths.append(file)
            text = as_text(read_bytes(file, MAX_CONFIG_BYTES), file) if file.stat().st_size else ""
            has_settings = re.search(r"^[ \t]*[^#\s]", text, re.M)
            return self._placed(dict(parse_mapping(text, "yaml", str(file))) if has_settings else {}, text)
        bundled = self._hydra.bundled(name)
        return None if bundled is None else Config(bundled, "_global_")

    def _placed(self, content: Any, text: str) -> Config:
        return Config(content, package_header(text) or ("_global_" if self._hydra.is_before_1_1 else None))

    def is_group(self, path: str) -> bool:
        is_folder = self._folder is not None and os.path.isdir(self._folder / path)  # noqa: PTH112 (never raises)
        return path.startswith("hydra/") or path in self._hydra.groups or is_folder


def with_defaults(document: D, hydra: Hydra) -> D:
    """A file with what its defaults list brings in."""
    try:
        values, paths = settings(document.name, hydra._replace(name="<primary>"), document, ())
    except LrschedError as error:
        raise LrschedError(f"{document.name}: {error}") from None
    return replace(document, values=values, paths=paths)


def settings(
    name: str, hydra: Hydra, primary: Document | None, words: Sequence[str]
) -> tuple[dict[str, Any], tuple[Path, ...]]:
    """The settings after a command's words, and the files that they come from."""
    repository = _Repository(hydra, primary)
    overrides = {word: found for word in words if (found := _override(word))}
    choices = {word: each for word, each in overrides.items() if is_of_group(repository, each)}
    if unknown := next((word for word in choices if not is_known(word) and "hydra/" not in word), None):
        raise LrschedError(f"{readable(unknown)} chooses a config, and the script does not say which")
    of_run = [each for each in choices.values() if not each.key.startswith("hydra/")]
    config, _ = composed(repository, hydra.name, of_run, _disputed if hydra.is_before_1_1 else None)
    for word, override in overrides.items():
        if word not in choices and _may_choose(override, config):
            raise LrschedError(
                f"{brief(readable(word))} may choose a config, and no folder {override.key.partition('@')[0]} is "
                "among the project's configs"
            )
    values = with_overrides(name, normalised(name, config), [word for word in words if word not in choices])
    return values, tuple(dict.fromkeys(repository.paths))


def _override(word: str) -> Override | None:
    """A value that the script does not give may be any name."""
    key, equals, value = word.partition("=")
    return parse_override(f"{key}=unknown" if equals and not is_known(value) else word)


def _may_choose(override: Override, config: dict[Any, Any]) -> bool:
    """Whether a word has the form of a group's choice, and nothing shows it to be a plain value."""
    if override.sign == "~" or not _GROUP_KEY.fullmatch(override.key) or _TEXT_KEY.fullmatch(override.key):
        return False
    is_name = isinstance(override.value, str) and re.match(r"\w", override.value)
    return bool(is_name) and isinstance(config.get(override.key, {}), dict)


def _disputed(key: str) -> Unresolved:
    return Unresolved("set by both the file and its defaults, in an order that _self_ does not settle")
