"""Settings that a framework puts together: several files, `key=value` overrides on top, and `${...}` last."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.overrides import overridden, parse_override, with_value
from lrsched_cli.formats.shell.words import is_known, readable
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources.documents import Document, normalised

D = TypeVar("D", bound=Document)


class Hydra(NamedTuple):
    """What a framework adds to the configs that Hydra finds in the project."""

    name: str = ""  # of the primary config, without its suffix
    groups: tuple[str, ...] = ()  # those that come with the framework
    # One of its own configs, by its path: as much as bears on the rates, from the top level. None if that is unknown.
    bundled: Callable[[str], dict[str, Any] | None] = lambda path: None
    is_before_1_1: bool = False  # Hydra then put a file without a header at the top level


class Composition(NamedTuple):
    """What a command makes its settings of."""

    files: Sequence[str] = ()  # no two may have the same top-level key
    overrides: Sequence[str] = ()  # words of the command, of which those like key=value count
    hydra: Hydra | None = None  # set if those may choose from config groups


def after(words: Sequence[str], *programs: str) -> list[str] | None:
    """The words that follow one of the programs, if the command runs any."""
    start = next((index for index, word in enumerate(words) if word.rpartition("/")[2] in programs), None)
    return None if start is None else list(words[start + 1 :])


def flag_value(words: Sequence[str], *flags: str) -> str | None:
    """The value of the last of these flags, written with a space or with =."""
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("-") else [word])]
    return next((split[index + 1] for index in reversed(range(len(split) - 1)) if split[index] in flags), None)


def by_hydra(words: Sequence[str], hydra: Hydra) -> Composition:
    """The config and the overrides on a Hydra program's command line. If that names none, `hydra` does."""
    name = (flag_value(words, "--config-name", "-cn") or "").removesuffix(".yaml")
    folder = flag_value(words, "--config-dir", "-cd", "--config-path", "-cp") or "."
    return Composition([f"{folder}/{name}.yaml"] if name else [], words, hydra._replace(name=name or hydra.name))


def joined(configs: Sequence[Document]) -> Document:
    """Several files as one. A key in two of them is an error, as it is to the frameworks that take several."""
    values: dict[str, Any] = {}
    for config in configs:
        if repeated := next((key for key in config.values if key in values), None):
            raise LrschedError(f"{config.name} sets {brief(repeated)} again, and the run fails on that. Keep one")
        values |= config.values
    return replace(configs[0], values=values, paths=tuple(path for config in configs for path in config.paths))


def with_overrides(name: str, values: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """The settings after each key=value word in turn. A value that only running would give stays unresolved."""
    config = dict(values)
    for word in words:
        key, equals, value = word.partition("=")
        if equals and not is_known(value) and re.fullmatch(r"\+{0,2}\w[\w.]*", key):
            config = with_value(config, key.lstrip("+"), Unresolved(readable(value)))
        elif override := parse_override(word):
            config = overridden(config, override)
    return normalised(name, config)


def interpolating(document: D) -> D:
    """The document as OmegaConf sees it: each dotted key is put in its section, and `get` follows ${...}."""
    config = {key: value for key, value in document.values.items() if "." not in key}
    for key, value in document.values.items():
        if "." in key:
            config = with_value(config, key, value)
    return replace(document, values=config, interpolates=True)
