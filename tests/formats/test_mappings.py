import pytest

from lrsched_cli import LrschedError
from lrsched_cli.formats.mappings import parse_mapping


def nested(lists):
    return "a: " + "[" * lists + "]" * lists


def test_yaml_is_read_to_50_levels_and_no_deeper():
    assert str(parse_mapping(nested(49), "yaml", "a.yaml")["a"]).count("[") == 49
    with pytest.raises(LrschedError, match="nested more than 50 levels"):
        parse_mapping(nested(50), "yaml", "a.yaml")


def test_breadth_is_not_depth():
    assert parse_mapping(f"a: {[[1]] * 100}", "yaml", "a.yaml") == {"a": [[1]] * 100}
