"""For loops that work through large arrays a chunk at a time."""

import os
from collections.abc import Callable

import numpy as np

CHUNK = 1 << 15  # items; the temporaries of so many stay in the processor's cache
_SHARED_CHUNK = 1 << 17  # on smaller ones, threads mostly wait for the interpreter's lock
_WORTH_THREADS = 1 << 21
_MOST_THREADS = 4
_LARGE_BLOCK = 16 << 20  # bytes; above any chunk's temporaries, and below the most that glibc will adapt to


def keep_freed_memory() -> None:
    """Allocate and free one large block, after which glibc keeps smaller freed ones for reuse.

    Otherwise it returns each chunk's temporaries to the kernel, and the loop takes up to twice as long.
    The block is never touched, so it takes no memory.
    """
    np.empty(_LARGE_BLOCK, np.uint8)


def in_chunks(work: Callable[[slice], None], size: int) -> None:
    """Call `work` on each chunk of an array of `size` items. Millions are shared among a few threads."""
    if size > CHUNK:
        keep_freed_memory()
    if size < _WORTH_THREADS:
        for start in range(0, size, CHUNK):
            work(slice(start, start + CHUNK))
        return
    from concurrent.futures import ThreadPoolExecutor

    chunks = (slice(start, start + _SHARED_CHUNK) for start in range(0, size, _SHARED_CHUNK))
    errors = np.geterr()  # each thread has its own
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads, initializer=lambda: np.seterr(**errors)) as pool:
        list(pool.map(work, chunks))
