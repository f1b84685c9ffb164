"""Configs laid over one another, and `key=value` overrides. No function here changes what it is given."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.interpolation import ABSENT, is_mandatory, plain_child, split_key
from lrsched_cli.formats.interpolation_syntax import Text, parse_elements
from lrsched_cli.formats.mappings import MAX_DEPTH
from lrsched_cli.formats.values import brief

_OVERRIDE = re.compile(r"(\+\+|\+|~|)([\w$/@][\w$/@.\[\]-]*)(?:=(.*))?", re.DOTALL)
_FUNCTION = re.compile(r"\s*\w+\(.*\)\s*", re.DOTALL)  # range(), choice() and glob() make sweeps

Combine = Callable[[Any, Any], Any]


class Override(NamedTuple):
    sign: str  # + adds, ++ adds or replaces, ~ deletes
    key: str
    value: Any


def parse_override(word: str) -> Override | None:
    """A word of Hydra's command line, or None if it is no override."""
    match = _OVERRIDE.fullmatch(word)
    if not match or (match[3] is None and match[1] != "~"):
        return None
    values = parse_elements(match[3] or "") or [""]
    if len(values) > 1 or _FUNCTION.fullmatch(match[3] or ""):
        raise LrschedError(f"{brief(word)} may start several runs. Give {match[2]} one plain value.")
    return Override(match[1], match[2], _as_written(values[0]))


def _as_written(value: Any) -> Any:
    if isinstance(value, Text):
        return "".join(part if isinstance(part, str) else part.source for part in value.parts)
    if isinstance(value, dict):
        return {key: _as_written(each) for key, each in value.items()}
    return [_as_written(each) for each in value] if isinstance(value, list) else value


def _later(base: Any, over: Any) -> Any:
    return over


def merged(base: Any, over: Any, combine: Combine = _later) -> Any:
    """Mappings merge key by key, and ??? replaces nothing. `combine` settles any other pair: the later one wins."""
    if type(base) is dict and type(over) is dict:
        return base | {key: merged(base[key], each, combine) if key in base else each for key, each in over.items()}
    return base if is_mandatory(over) else combine(base, over)


def changed(config: Any, keys: Sequence[str], change: Callable[[Any], Any]) -> Any:
    """A config with one value replaced by what `change` makes of it. `ABSENT` stands for none, either way."""
    if len(keys) > MAX_DEPTH:
        raise LrschedError(f"{brief('.'.join(keys))} has more than the limit of {MAX_DEPTH} parts. Shorten it.")
    if not keys:
        return change(config)
    old = plain_child(config, keys[0])
    new = changed(old, keys[1:], change)
    if type(config) is list:
        if old is ABSENT:
            raise LrschedError(f"a list of {len(config)} has no item {brief(keys[0])}. Correct the key.")
        place = int(keys[0]) % len(config)
        return [*config[:place], *([] if new is ABSENT else [new]), *config[place + 1 :]]
    items = {**(config if type(config) is dict else {}), keys[0]: new}
    return {key: value for key, value in items.items() if value is not ABSENT}


def has_key(config: Any, key: str) -> bool:
    for part in split_key(key):
        config = plain_child(config, part)
    return config is not ABSENT


def with_value(config: Any, key: str, value: Any, combine: Combine = _later) -> Any:
    """A config with a value merged in at a dotted key."""
    return changed(config, split_key(key), lambda old: value if old is ABSENT else merged(old, value, combine))


def overridden(config: Any, override: Override) -> Any:
    if override.sign == "~":
        return changed(config, split_key(override.key), lambda _: ABSENT) if has_key(config, override.key) else config
    return with_value(config, override.key, override.value)
