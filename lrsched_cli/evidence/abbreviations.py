"""Steps that are printed short, as in 7K. Rows at one interval give the exact ones back."""

import numpy as np

from lrsched_cli.evidence.records import Array

ABBREVIATED = r"[0-9]{1,4}(?:\.[0-9]{1,3})?[kKM]"
SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6}


def in_full(text: str) -> str:
    return str(round(float(text[:-1]) * SUFFIXES[text[-1]]))


def evenly_spaced(shown: Array) -> Array | None:
    """The steps, if the first rows are exact and their interval leads to what each later row shows."""
    exact = shown[shown < min(SUFFIXES.values())]
    if len(exact) < 2 or exact[1] <= exact[0]:
        return None
    steps: Array = exact[0] + (exact[1] - exact[0]) * np.arange(len(shown))
    units = np.select([shown >= SUFFIXES["M"], shown >= SUFFIXES["K"]], [SUFFIXES["M"], SUFFIXES["K"]], 1)
    return steps if (np.abs(steps - shown) < units).all() else None
