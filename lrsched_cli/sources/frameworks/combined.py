"""Curves that no one shape gives, as a table of their segments' rates put together."""

import math
from collections.abc import Callable

import numpy as np

from lrsched_cli.core.segments import Floats, Segment, tabulated
from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.frameworks.key_reader import KeyReader

_MAX_ROWS = 10_000_000


def combined_decay(reader: KeyReader, start: float, end: float, rates: Callable[[Floats], Floats]) -> Segment:
    """A decay with a row for each update from `start` to `end`."""
    first = math.ceil(max(start, 0))
    last = max(first, math.ceil(end))
    if last - first > _MAX_ROWS:
        raise Unsupported(reader.document.name, f"found a decay without a closed form over {_MAX_ROWS:,} updates")
    return tabulated(first, rates(np.arange(first, last + 1, dtype=np.float64)), "decay")
