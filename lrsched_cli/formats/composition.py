"""One config from many, by Hydra's defaults lists (as of Hydra 1.3)."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.interpolation import MANDATORY, Lookup, Place, is_interpolated
from lrsched_cli.formats.overrides import Override, merged, overridden, with_value
from lrsched_cli.formats.values import brief

_SELF, _GLOBAL = "_self_", "_global_"
_MAX_CONFIGS = 200
_HEADER = re.compile(r"#\s*@package\s+(\S+)")


class Config(NamedTuple):
    content: Any
    package: str | None = None  # where its header says that it goes
    has_header: bool = True


class Repository(Protocol):
    def config(self, path: str) -> Config | None: ...

    def is_group(self, path: str) -> bool: ...


class NoChoice(LrschedError):
    """A group that the defaults leave to the command line."""

    def __init__(self, key: str, group: str) -> None:
        super().__init__(f"the defaults leave {key} open. Add {key}=NAME.")
        self.key, self.group = key, group


class _Default(NamedTuple):
    """An entry of a defaults list. A plain config is one whose choice cannot be overridden."""

    group: str  # as written
    choice: Any
    package: str | None = None
    keywords: tuple[str, ...] = ()
    is_group: bool = True


class _Parent(NamedTuple):
    group: str = ""
    package: str = ""


def package_header(text: str) -> str | None:
    """What `# @package` says in a file's header, which even a plain comment ends."""
    for line in map(str.strip, text.splitlines()):
        if found := _HEADER.match(line):
            return found[1]
        if line and not re.match(r"#\s*@", line):
            break
    return None


def composed(
    repository: Repository,
    name: str | None,
    overrides: Sequence[Override],
    disputed: Callable[[str], Any] | None = None,
) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The config, and the choice of each group.

    Hydra 1.0 lays the defaults over the primary config, and puts a file without a header at the top level. If the
    config could be for that version too, `disputed` gives the value of each key for which that matters.
    """
    of_groups = [each for each in overrides if is_of_group(repository, each)]
    composer = _Composer(repository, of_groups)
    layers = composer.primary(name)
    config = _stacked(layers)
    if disputed and composer.unplaced is not None and not composer.is_modern:
        ordered = sorted(layers, key=lambda layer: layer is not composer.unplaced)
        older = _stacked([layer if layer.has_header else Config(layer.content) for layer in ordered])
        config = _agreed(config, older, disputed, ())
    for override in overrides:
        config = config if override in of_groups else overridden(config, override)
    return config, composer.choices


def is_of_group(repository: Repository, override: Override) -> bool:
    return not isinstance(override.value, dict) and repository.is_group(override.key.partition("@")[0])


def _stacked(layers: Sequence[Config]) -> Any:
    config: Any = {}
    for content, package, _ in layers:
        config = with_value(config, package, content) if package else merged(config, content)
    return config


def _agreed(one: Any, other: Any, disputed: Callable[[str], Any], keys: tuple[str, ...]) -> Any:
    if type(one) is dict and type(other) is dict:
        return {key: _agreed(value, other.get(key, value), disputed, (*keys, str(key))) for key, value in one.items()}
    return one if one == other else disputed(".".join(keys))


def _default(entry: Any) -> _Default:
    if isinstance(entry, str):
        path, at, package = entry.partition("@")
        return _Default(*posixpath.split(path), package if at else None, is_group=False)
    if not isinstance(entry, dict) or not entry or not isinstance(key := next(iter(entry)), str) or not key.strip():
        raise LrschedError(f"a defaults list holds {brief(entry)}. Write a config's name or `group: name`.")
    *keywords, last = key.split()
    group, at, package = last.partition("@")
    keywords += ["optional"] if entry.get("optional") is True else []  # as Hydra 1.0 wrote it
    return _Default(group, entry[key], package if at else None, tuple(keywords))


def _group_of(default: _Default, parent: _Parent) -> str:
    return posixpath.join(parent.group, default.group).strip("/")


def _package_of(default: _Default, parent: _Parent, header: str | None = None) -> str:
    package = default.package
    if package is None:
        package = default.group.strip("/").replace("/", ".") if header is None else f"{_GLOBAL}.{header}"
    package = package.replace("_group_", f"{_GLOBAL}.{_group_of(default, parent).replace('/', '.')}")
    package = package.replace("_name_", str(default.choice))
    whole = ".".join(part for part in (parent.package, package) if part not in ("", "_here_"))
    return whole.rpartition(_GLOBAL)[2].strip(".")


def _key_of(default: _Default, parent: _Parent) -> str:
    """What an override calls the entry."""
    group, package = _group_of(default, parent), _package_of(default, parent)
    return group if package == group.replace("/", ".") else f"{group}@{package or _GLOBAL}"


class _Composer:
    def __init__(self, repository: Repository, overrides: Sequence[Override]) -> None:
        self._repository = repository
        self._overrides = {each.key: None if each.sign == "~" else each.value for each in overrides if each.sign != "+"}
        self._asked = list(self._overrides)
        self._appended = [_default({each.key: each.value}) for each in overrides if each.sign == "+"]
        self._count = 0
        self.is_modern = False  # it uses what Hydra 1.0 did not have
        self.choices: dict[str, Any] = {}
        self.unplaced: Config | None = None  # the primary config, if it does not list itself

    def primary(self, name: str | None) -> list[Config]:
        config = Config({}) if name is None else self._repository.config(name)
        if config is None:
            raise LrschedError(f"there is no config {brief(name)} in the project. Check its name and its folder.")
        default = _default(name or "")
        parent = _Parent(default.group, _package_of(default, _Parent(), config.package))
        layers = self._layers(config, parent, is_primary=True)
        if unused := [key for key in self._asked if key not in self.choices and not key.startswith("hydra/")]:
            raise LrschedError(f"the defaults list has no group {unused[0]}. To add it, write +{unused[0]}.")
        return layers

    def _layers(self, config: Config, parent: _Parent, *, is_primary: bool = False) -> list[Config]:
        content, entries = config.content, []
        if type(content) is dict and "defaults" in content:
            content, entries = {key: each for key, each in content.items() if key != "defaults"}, content["defaults"]
        if not isinstance(entries, list | None):
            raise LrschedError(f"defaults is {brief(entries)}. Write a list.")
        own = Config(content, parent.package, has_header=config.package is not None)
        defaults = [_default(entry) for entry in entries or ()]
        if not any(each.choice == _SELF for each in defaults):
            defaults.append(_default(_SELF))
            self.unplaced = own if is_primary and entries else self.unplaced
        self.is_modern |= any(not is_primary or "override" in each.keywords for each in defaults if entries)
        defaults += self._appended if is_primary else []
        for default in defaults:
            if "override" in default.keywords:
                self._overrides.setdefault(_key_of(default, parent), default.choice)
        defaults = [self._chosen(each, parent) for each in defaults if "override" not in each.keywords]
        # A later entry may override an earlier one's choice, and an interpolation needs the others' choices.
        order = sorted(range(len(defaults)), key=lambda place: (is_interpolated(defaults[place].choice), -place))
        found = {
            place: [own] if defaults[place].choice == _SELF else self._expanded(defaults[place], parent)
            for place in order
        }
        return [layer for place in sorted(found) for layer in found[place]]

    def _chosen(self, default: _Default, parent: _Parent) -> _Default:
        if not default.is_group:
            return default
        return default._replace(choice=self._overrides.get(_key_of(default, parent), default.choice))

    def _expanded(self, default: _Default, parent: _Parent) -> list[Config]:
        group, choice = _group_of(default, parent), self._chosen(default, parent).choice
        if is_interpolated(choice):
            choice = Lookup().resolved(Place(choice, (self.choices,), (group,))).value
        if default.is_group:
            self.choices[_key_of(default, parent)] = choice
        if choice == MANDATORY:
            raise NoChoice(_key_of(default, parent), group)
        names = choice if isinstance(choice, list) else [] if choice is None else [choice]
        return [layer for name in names for layer in self._included(default._replace(choice=name), parent)]

    def _included(self, default: _Default, parent: _Parent) -> list[Config]:
        self._count += 1
        if self._count > _MAX_CONFIGS:
            raise LrschedError(f"the defaults include more than {_MAX_CONFIGS} configs. Check for one that loops.")
        group = _group_of(default, parent)
        if not isinstance(default.choice, str | int | float):
            raise LrschedError(f"the choice for {group} is not a name. Give it one.")
        path = posixpath.join(group, str(default.choice))
        if config := self._repository.config(path):
            return self._layers(config, _Parent(group, _package_of(default, parent, config.package)))
        if "optional" in default.keywords or path.startswith("hydra/"):  # Hydra's own settings set no rate
            return []
        raise LrschedError(f"the defaults name {brief(path)}, which is not in the project. Check the name.")
