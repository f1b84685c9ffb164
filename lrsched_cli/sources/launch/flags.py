"""A command's words, sorted into flags, `key=value` settings and the names of configs."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.formats.shell.words import is_known, is_wholly_unknown, readable
from lrsched_cli.formats.values import Unresolved, key_name
from lrsched_cli.sources.frameworks import all_launches

_SHORT_FLAGS = {flag: key for launch in all_launches() for flag, key in launch.short_flags.items()}
_SWITCH = re.compile("|".join(launch.switches for launch in all_launches() if launch.switches))
# How a variable or a file that holds several flags tends to be named.
HOLDS_FLAGS = re.compile(r"(?<![a-z])(args|arguments|flags|opts|options|h?params)(?![a-z])", re.IGNORECASE)
_CONFIG_SUFFIXES = (*SYNTAX_BY_SUFFIX, ".py")
_CONFIG_FLAG = re.compile(r"(job\.|train(ing)?_|yaml_)?(config|cfg|args)(_file|_path)?")


class Parts(NamedTuple):
    """The words of a command, sorted."""

    flags: dict[str, Any]
    program: list[str]  # the words that are not flags or their values
    loose: list[str]  # unknown words that stand where a flag could


def split(words: list[str]) -> Parts:
    groups: list[tuple[str, list[str]]] = []
    program: list[str] = []
    loose: list[str] = []
    takes_values = False
    for word in words:
        if (word.startswith("--") and len(word) > 2) or word in _SHORT_FLAGS:
            flag, equals, value = word.partition("=")
            groups.append((_SHORT_FLAGS.get(flag) or key_name(flag), [value] if equals else []))
            takes_values = not equals
        elif is_wholly_unknown(word) and ("--" in word or not takes_values or groups[-1][1]):
            loose.append(readable(word))
        elif takes_values and not word.endswith(".py") and not re.match(r"-[a-z]", word):
            if is_wholly_unknown(word) and _may_be_flags(readable(word), after=groups[-1][0]):
                loose.append(readable(word))
            groups[-1][1].append(word)
            takes_values = not word.endswith(_CONFIG_SUFFIXES)
        else:
            program.append(word)
            takes_values = False
    return Parts({flag: _value(values) for flag, values in groups}, program, loose)


def _may_be_flags(text: str, *, after: str) -> bool:
    """Whether unknown text that follows a flag could be further flags, and not its value."""
    if after in text.lower():
        return False  # --do_train $DO_TRAIN
    return bool(_SWITCH.fullmatch(after) or (HOLDS_FLAGS.search(text) and not HOLDS_FLAGS.search(after)))


def _value(words: list[str]) -> Any:
    if not all(map(is_known, words)):
        return Unresolved(readable(" ".join(words)))
    if not words:
        return True  # a switch
    return words[0] if len(words) == 1 else words


def config_files(program: list[str]) -> list[str]:
    """The words that name config files. The first Python file is the program itself."""
    script = next((word for word in program if word.endswith(".py")), None)
    return [word for word in program if word.endswith(_CONFIG_SUFFIXES) and word != script]


def assignments_after_config(program: list[str], files: list[str]) -> dict[str, Any]:
    """The key=value words that follow a config file, and override it."""
    return _pairs(program[program.index(files[0]) :] if files else [])


def assignments(program: list[str]) -> dict[str, Any]:
    """The key=value words of a program that takes all its settings so."""
    return _pairs(_rejoined(program))


def _rejoined(words: list[str]) -> list[str]:
    """The words without a comma at their end, and with `key = value` as one."""
    joined: list[str] = []
    for word in (word.removesuffix(",") for word in words):
        if joined and (word.startswith("=") or (joined[-1].endswith("=") and "=" not in word)):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _pairs(words: list[str]) -> dict[str, Any]:
    pairs = (word.partition("=") for word in words if "=" in word)
    return {key_name(key): _value([value]) for key, _, value in pairs}


def named_config(flags: Mapping[str, Any], files: list[str]) -> Any:
    """The name of the run's config, which may be unresolved; None if the command names none."""
    # Under any name but --config, a JSON file or a folder is likelier to be the model's config than the run's.
    flagged = [
        value
        for flag, value in flags.items()
        if (flag == "config" and value is not True)
        or (_CONFIG_FLAG.fullmatch(flag) and str(value).endswith((".yaml", ".yml", ".toml", ".py")))
    ]
    named = next(iter(flagged + files), None)
    return readable(named) if isinstance(named, str) else named


def flags_before(config: Any, words: list[str]) -> frozenset[str]:
    """The flags that are given before the config is named, and not again after it."""
    place = next(
        (at for at, word in enumerate(words) if config in (readable(word), readable(word).partition("=")[2])), 0
    )
    return frozenset(split(words[:place]).flags.keys() - split(words[place:]).flags.keys() - {"config"})
