"""Python imports this as it starts. It installs the probe, and then gives way to the job's own `sitecustomize`."""

import contextlib
import importlib
import importlib.util
import os
import sys

if __name__ == "sitecustomize":
    with contextlib.suppress(Exception):
        importlib.import_module("lrsched_probe").install()
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    _this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, _this)
