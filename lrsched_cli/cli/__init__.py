"""The `lrsched` command. Each subcommand is the function `command` of one module in `commands/`."""

import gc
import io
import os
import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Messages(io.FileIO):
    """Standard error. A message that cannot be written is dropped, so that it does not change the exit code."""

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def main() -> None:
    # Nothing here gains from BLAS threads, or lives long enough to need the cycle collector. Both cost start-up time.
    if sys.argv[1:2] != ["watch"]:  # whose job would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so that drafts are removed
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed before the start, as by `>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115 (it lives as long as the process)
        getattr(sys, name).reconfigure(errors="replace")
    is_replaced = sys.stderr is not sys.__stderr__  # by a caller that captures it
    if not is_replaced and not sys.stderr.isatty():
        messages = _Messages(os.dup(sys.stderr.fileno()), "w")
        sys.stderr = io.TextIOWrapper(messages, sys.stderr.encoding, errors="replace", write_through=True)
    try:
        from lrsched_cli.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the collection at exit
