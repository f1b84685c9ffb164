"""CSV from whole columns, without a Python object for any cell.

A column becomes an array of equally wide cells, each with the comma or newline that ends it, and then padding.
Records of such cells are the lines, once the padding is taken out.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import orjson

Array: TypeAlias = np.ndarray[Any, Any]
_PADDING = b"\0"


def number_cells(numbers: Array, end: bytes) -> Array:
    """orjson prints a whole array, and each float in the shortest form that reads back exactly."""
    printed = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    first_width = printed.index(b",") + 1
    text = np.frombuffer(printed if end == b"," else printed.replace(b",", end), np.uint8)
    is_even = len(text) == first_width * len(numbers) and (text[first_width - 1 :: first_width] == ord(end)).all()
    if is_even:  # as counters mostly are
        return text.view(f"S{first_width}")
    widths = np.diff(np.flatnonzero(text == ord(end)), prepend=-1)
    widest = widths.max()
    filled_by_width = np.tri(widest + 1, widest, -1, dtype=bool)
    grid = np.zeros((len(numbers), widest), np.uint8)
    grid[filled_by_width.take(widths, axis=0)] = text
    return grid.ravel().view(f"S{widest}")


def word_cells(words: Sequence[str], choices: Array, end: bytes) -> Array:
    """Each cell holds the word that its choice indexes. Words out of their range would only add padding."""
    first, last = choices.min(), choices.max()
    cells: Array = np.array([word.encode() + end for word in words[first : last + 1]]).take(choices - first)
    return cells


def lines(columns: Sequence[Array]) -> bytes:
    r"""The rows of these columns.

    >>> lines([number_cells(np.array([9, 10]), b","), word_cells(["a", "bc"], np.array([1, 0]), b"\n")])
    b'9,bc\n10,a\n'
    """
    records = np.empty(len(columns[0]), [(f"column{place}", cells.dtype) for place, cells in enumerate(columns)])
    for place, cells in enumerate(columns):
        records[f"column{place}"] = cells
    return records.tobytes().replace(_PADDING, b"")
