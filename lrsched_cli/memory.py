"""For loops that work through large arrays a piece at a time."""

import numpy as np

_LARGE_BLOCK = 16 << 20  # bytes; above any piece's temporaries, and below the most that glibc will adapt to


def keep_freed_memory() -> None:
    """Allocate and free one large block, after which glibc keeps smaller freed ones for reuse.

    Otherwise it returns each piece's temporaries to the kernel, and the loop takes up to twice as long.
    The block is never touched, so it takes no memory.
    """
    np.empty(_LARGE_BLOCK, np.uint8)
