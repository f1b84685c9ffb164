"""CSV from whole columns, without a Python object for any cell.

A column becomes a grid of bytes, one cell to a row, with its comma and then padding. Grids that stand side by side are
the lines, once the padding is taken out.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import orjson

Grid: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
_COMMA, _PADDING = ord(","), b"\0"


def number_cells(numbers: np.ndarray[Any, Any]) -> Grid:
    """orjson prints a whole array, and each float in the shortest form that reads back exactly."""
    printed = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    text, first_width = np.frombuffer(printed, np.uint8), printed.index(b",") + 1
    is_even = len(text) == first_width * len(numbers) and (text[first_width - 1 :: first_width] == _COMMA).all()
    if is_even:  # as counters mostly are
        return text.reshape(-1, first_width)
    widths = np.diff(np.flatnonzero(text == _COMMA), prepend=-1)
    filled_by_width = np.tri(widths.max() + 1, widths.max(), -1, dtype=bool)
    grid = np.zeros((len(numbers), widths.max()), np.uint8)
    grid[filled_by_width.take(widths, axis=0)] = text
    return grid


def word_cells(words: Sequence[str], choices: np.ndarray[Any, Any]) -> Grid:
    """Each cell holds the word that its choice indexes."""
    cells = np.array([f"{word},".encode() for word in words])
    return cells.view(np.uint8).reshape(len(words), -1).take(choices, axis=0)


def lines(columns: Sequence[Grid]) -> bytes:
    r"""The rows of these columns.

    >>> lines([number_cells(np.array([9, 10])), word_cells(["a", "bc"], np.array([1, 0]))])
    b'9,bc\n10,a\n'
    """
    last = np.where(columns[-1] == _COMMA, np.uint8(ord("\n")), columns[-1])
    return np.hstack([*columns[:-1], last]).tobytes().replace(_PADDING, b"")
