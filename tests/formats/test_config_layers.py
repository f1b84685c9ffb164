"""Interpolation and overrides on plain mappings. The expected values are those of OmegaConf 2.4 and Hydra 1.3."""

import pytest

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.interpolation import Lookup, Place
from lrsched_cli.formats.overrides import merged, overridden, parse_override

CONFIG = {"n": 4, "name": "n", "list": [1, {"x": 2.5}], "node": {"up": "${..n}", "own": "${.up}"}, "alias": "${node}"}
TEXTS = {
    "${n}": 4,
    "${ n }": 4,
    "run-${n}": "run-4",
    "${${name}}": 4,
    "${list[1].x}": 2.5,
    "${list.0}": 1,
    "${alias.own}": 4,
    r"\${n}": "${n}",
    r"\\${n}": "\\4",
}
VALUES = {
    "1e-4": 1e-4,
    "1_000": 1000,
    "007": "007",
    "NULL": None,
    "no": "no",
    "'3'": "3",
    "": "",
    "[1, [2.], a b]": [1, [2.0], "a b"],
    "{a: 1, b: ${c}}": {"a": 1, "b": "${c}"},
    r"a\,b": "a,b",
}


def value_at(config, key):
    lookup = Lookup()
    return lookup.resolved(lookup.select(Place(config), key)).value


@pytest.mark.parametrize(("text", "expected"), TEXTS.items())
def test_interpolation(text, expected):
    assert value_at({**CONFIG, "it": text}, "it") == expected


@pytest.mark.parametrize("text", ["${absent}", "${it}", "${n", "${...n}", "${mine:1}", "a${node}", "${" * 500])
def test_an_interpolation_without_a_value_is_an_error(text):
    with pytest.raises(LrschedError):
        value_at({**CONFIG, "it": text}, "it")


def test_text_that_doubles_is_refused():
    config = {"k0": "x"} | {f"k{n + 1}": f"${{k{n}}}${{k{n}}}" for n in range(35)}
    with pytest.raises(LrschedError, match="too much"):
        value_at(config, "k35")


@pytest.mark.parametrize(("text", "expected"), VALUES.items())
def test_the_value_of_an_override(text, expected):
    assert repr(parse_override(f"a={text}").value) == repr(expected)


def test_mappings_merge_and_lists_are_replaced():
    base = {"a": {"b": 1, "c": [1, 2]}, "d": 1}
    assert merged(base, {"a": {"c": [3]}, "d": "???"}) == {"a": {"b": 1, "c": [3]}, "d": 1}
    assert overridden(base, parse_override("a.c.1=5"))["a"] == {"b": 1, "c": [1, 5]}
    assert overridden(base, parse_override("~a.b"))["a"] == {"c": [1, 2]}
    assert base == {"a": {"b": 1, "c": [1, 2]}, "d": 1}
