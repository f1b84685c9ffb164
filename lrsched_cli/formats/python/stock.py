"""The table of natives, with all of Python's own and numpy's entered."""

from lrsched_cli.formats.python import built_ins, iterators, numerics, paths, reflection, standard_library  # noqa: F401
from lrsched_cli.formats.python.natives import NATIVES

__all__ = ["NATIVES"]
