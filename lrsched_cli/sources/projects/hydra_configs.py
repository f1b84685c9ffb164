"""Intrinsics for the model of Hydra: the project's config files, composed with the run's overrides."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import composition
from lrsched_cli.formats.composition import Config, NoChoice
from lrsched_cli.formats.overrides import Override, has_key, merged, parse_override
from lrsched_cli.formats.python import containers, imports, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Function, Module
from lrsched_cli.formats.python.terms import Unknown
from lrsched_cli.sources.projects.config_trees import built, parsed_tree, tree_of
from lrsched_cli.sources.projects.requirements import pinned
from lrsched_cli.sources.projects.settings_files import missing_choice

_SUFFIX = re.compile(r"\.ya?ml$")
_FLAGS = {"-cn": "--config-name", "-cp": "--config-path", "-cd": "--config-dir"}


class _Repository:
    """The project's folders of configs, and then what the code has stored."""

    def __init__(self, machine: Machine, folders: Sequence[Path], stored: Cells) -> None:
        self.machine, self.folders, self.stored = machine, folders, stored
        self._read: dict[str, Config | None] = {}

    def config(self, path: str) -> Config | None:
        if path not in self._read:
            self._read[path] = self._found(_SUFFIX.sub("", path), path if _SUFFIX.search(path) else f"{path}.yaml")
        return self._read[path]

    def _found(self, name: str, file_name: str) -> Config | None:
        machine, stored = self.machine, None
        if name in self.stored:
            node, package = self.stored[name]
            stored = Config(tree_of(machine, node), package if isinstance(package, str) else None)
        file = next(filter(None, (imports.project_file(machine, each / file_name) for each in self.folders)), None)
        if file is None:
            return stored
        text = imports.text_of_file(machine, file)
        content = parsed_tree(machine, text, "omegaconf", imports.label_of(file))
        if isinstance(content, Unknown):
            raise LrschedError(f"{imports.label_of(file)} is too large for a config, or is not text. Check it.")
        content = {} if content is None else content
        # A stored class of the same name is the file's schema.
        return Config(merged(stored.content, content) if stored else content, composition.package_header(text or ""))

    def _folders_of(self, group: str) -> list[Path]:
        folders = [Path(os.path.realpath(folder / group)) for folder in self.folders if "\0" not in group]
        project = self.machine.folder
        return [each for each in folders if project and each.is_relative_to(project) and os.path.isdir(each)]  # noqa: PTH112

    def choices(self, group: str) -> list[str]:
        files = [file.stem for folder in self._folders_of(group) for file in folder.glob("*.yaml")]
        stored = [name for name in self.stored if isinstance(name, str) and name.startswith(f"{group}/")]
        return sorted([*files, *(name.removeprefix(f"{group}/") for name in stored)])

    def is_group(self, path: str) -> bool:
        return path.startswith("hydra/") or bool(self._folders_of(path) or self.choices(path))


def _command_line(machine: Machine, words: Sequence[Any]) -> tuple[dict[str, Any], list[Override]]:
    flags, found, pending = {}, [], list(words)
    while pending:
        word = pending.pop(0)
        if isinstance(word, Unknown) and word.tag.endswith("=") and (override := parse_override(word.tag)):
            found.append(override._replace(value=Unknown(word.source, word.site)))
            continue
        if not isinstance(word, str):
            raise LrschedError("a word of the command line is not known, and may override anything. Write it out.")
        name, equals, value = word.partition("=")
        if word in ("-m", "--multirun"):
            raise LrschedError(f"{word} starts several runs. Leave it out, and give each key one value.")
        if (flag := _FLAGS.get(name, name)) in _FLAGS.values():
            flags[flag] = value if equals or not pending else pending.pop(0)
        elif override := parse_override(word):
            found.append(override)
    for flag in _FLAGS.values():
        for name in filter(machine.outside.values.__contains__, (flag, flag[2:], flag[2:].replace("-", "_"))):
            machine.outside.used.add(name)
            flags[flag] = machine.outside.values[name]
    return flags, found


def _settings(machine: Machine) -> dict[str, Override]:
    """Those values of `--set` that have the form of an override."""
    found = {}
    for name, value in machine.outside.values.items():
        if override := parse_override(f"{name}={value if isinstance(value, str) else ''}"):
            plain = tree_of(machine, containers.from_plain(machine, value))
            found[name] = override if isinstance(value, str) else override._replace(value=plain)
    return found


def _folders(machine: Machine, anchor: Any, path: Any, extra: Any) -> list[Path]:
    """A config path is relative to the file of the code that names it."""
    module = anchor.scope.module if isinstance(anchor, Function) else anchor
    file = (module if isinstance(module, Module) and module.path else machine.modules["__main__"]).path
    if not isinstance(path, str | PurePath | None) or file is None:
        raise LrschedError("the folder of the configs is not known. Write it out in the code.")
    if str(path).startswith("pkg://"):
        return [folder.joinpath(*str(path).removeprefix("pkg://").split(".")) for folder in machine.search_path]
    more = [folder / extra for folder in machine.working_folders] if isinstance(extra, str) else []
    return [file.parent / (path or ""), *more]


def _composed(machine: Machine, repository: _Repository, name: Any, words: list[Override], is_dated: bool) -> Any:
    if not isinstance(name, str | None):
        raise LrschedError("the name of the config is not known. Write it out in the code.")
    settings = _settings(machine)
    chosen = {key: each for key, each in settings.items() if each.sign or composition.is_of_group(repository, each)}
    pin = pinned(machine, "hydra-core", "")
    is_after_1_0 = is_dated or (pin and not pin.release.startswith(("0.", "1.0")))
    disputed = None if is_after_1_0 else machine.unknown
    config, _ = composition.composed(repository, name, [*words, *chosen.values()], disputed)
    taken = {key: each for key, each in settings.items() if key in chosen or has_key(config, each.key)}
    machine.outside.used.update(taken)
    config, choices = composition.composed(repository, name, [*words, *taken.values()], disputed)
    own = config.pop("hydra", None) if type(config) is dict else None
    if type(own) is dict and own.get("mode") == "MULTIRUN":
        raise LrschedError("hydra.mode is MULTIRUN, which starts several runs. Override it with hydra.mode=RUN.")
    return built(machine, config), built(machine, choices)


@native("lrsched.compose")
def _compose(machine: Machine, anchor: Any, path: Any, name: Any, words: Any, stored: Any, is_dated: Any) -> Any:
    """A config's content, and the choice of each group. `is_dated` is whether the code is for Hydra 1.1 or later."""
    repository = None
    try:
        listed = sequences.listed(machine, words)
        flags, overrides = _command_line(machine, [None] if listed is None else listed)
        if not machine.store.is_whole(stored) or not all(type(each) is tuple for each in stored.values()):
            raise LrschedError("it is not known what the ConfigStore holds. Store each config unconditionally.")
        folders = _folders(machine, anchor, flags.get("--config-path", path), flags.get("--config-dir"))
        repository = _Repository(machine, folders, stored)
        return _composed(machine, repository, flags.get("--config-name", name), overrides, is_dated is True)
    except NoChoice as gap:
        raise missing_choice(machine, gap.key, repository.choices(gap.group) if repository else []) from None
    except LrschedError as error:
        raise LrschedError(f"{machine.site}: {error}") from None


@native("lrsched.calling_module")
def _calling_module(machine: Machine) -> Module | None:
    return next((module for module in machine.modules.values() if module.label == machine.site.file), None)
