"""YAML, JSON and TOML as plain data."""

import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import Unresolved, brief

MAX_DEPTH = 50
SYNTAX_BY_SUFFIX = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".toml": "toml"}
# PyYAML's float needs a point, and a sign in its exponent. OmegaConf's needs neither.
_PYYAML_FLOAT = re.compile(r"[^eE]*|.*\..*[eE][-+]\d+")


def _is_text_for_pyyaml(word: str, tag: str) -> bool:
    return word in ("y", "Y", "n", "N") or (tag.endswith(":float") and not _PYYAML_FLOAT.fullmatch(word))


def _is_text_for_omegaconf(word: str, tag: str) -> bool:
    return word in ("y", "Y", "n", "N", "=") or tag.endswith(":timestamp")


def _yaml(text: str, is_text: Callable[[str, str], bool] | None = None) -> Any:
    """YAML 1.2; or, given `is_text`, YAML 1.1 as a library that leaves some words as text reads it."""
    from ruamel.yaml import YAML
    from ruamel.yaml.composer import Composer
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.resolver import VersionedResolver

    class Dialect(VersionedResolver):
        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            tag = super().resolve(kind, value, implicit)
            return self.DEFAULT_SCALAR_TAG if is_text and value and is_text(value, str(tag)) else tag

    class Shallow(Composer):
        levels = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.levels += 1
            if self.levels > MAX_DEPTH:
                raise RecursionError
            node = super().compose_node(parent, index)
            self.levels -= 1
            return node

    class Inert(SafeConstructor):
        def flatten_mapping(self, node: Any) -> Any:
            super().flatten_mapping(node)
            if len(node.value) > len(text):
                raise ValueError("its merge keys expand without bound")

    def tagged(constructor: Any, tag: str, node: Any) -> object:
        return constructor.construct_sequence(node) if tag.endswith("python/tuple") else Unresolved(tag)

    Inert.add_multi_constructor("", tagged)
    reader = YAML(typ="safe", pure=True)
    reader.Composer, reader.Constructor, reader.Resolver = Shallow, Inert, Dialect
    reader.version = (1, 1) if is_text else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return reader.load(text)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        raise ValueError(f"line {mark.line + 1}: {problem}" if mark else " ".join(str(error).split())) from error


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"found duplicate key {brief(key)} with {brief(mapping[key])} and {brief(value)}")
        mapping[key] = value
    return mapping


def _json(text: str) -> Any:
    import json

    return json.loads(text, object_pairs_hook=_without_duplicates)


def _toml(text: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    return tomllib.loads(text)


_PARSERS: dict[str, Callable[[str], Any]] = {"yaml": _yaml, "json": _json, "toml": _toml}
# As PyYAML reads it, where `no` and `off` are false.
_PARSERS["yaml 1.1"] = lambda text: _yaml(text, _is_text_for_pyyaml)
_PARSERS["omegaconf"] = lambda text: _yaml(text, _is_text_for_omegaconf)


def parse_data(text: str, syntax: str, name: str) -> Any:
    """Whatever a text holds whose `syntax` is yaml, json or toml. `name` is what an error calls it."""
    try:
        return _PARSERS[syntax](text)
    except RecursionError:
        raise LrschedError(f"{name}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except (ValueError, TypeError, LookupError, AssertionError) as error:
        fix = "Keep one of the two." if "duplicate" in str(error) else "Correct the syntax there."
        language = "YAML" if syntax == "omegaconf" else syntax.upper()
        raise LrschedError(f"{name}: not valid {language}: {str(error)[:300]}. {fix}") from None


def parse_mapping(text: str, syntax: str, name: str) -> dict[Any, Any]:
    """As `parse_data`, for a text that must hold settings."""
    data = parse_data(text, syntax, name)
    if not data:
        raise LrschedError(f"{name}: the file is empty of settings. `lrsched init` writes a spec to start from.")
    if not isinstance(data, dict):
        raise LrschedError(f"{name}: holds {brief(data)}, not settings. Write one `key: value` on each line.")
    return data
