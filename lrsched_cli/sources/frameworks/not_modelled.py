"""Frameworks whose files resemble those of modelled ones, and whose rates differ."""

from collections.abc import Collection

from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Signs

SIGNS = (Signs("ms-swift 2", ("sft_type",)), Signs("Megatron-SWIFT", (), ("megatron",)))


def refuse_if_recognised(document: Document, modelled: Collection[Signs]) -> None:
    """Raise `Unsupported`, with the sign that was found. `modelled` are those of frameworks that do not claim it."""
    for signs in (*modelled, *SIGNS):
        kind = " in an unusual kind of file" if signs in modelled else ""
        for key in signs.keys:
            if document.has(key):
                raise Unsupported(document.name, f"found the key {key} of {signs.title}{kind}")
        # A config that could not be read is the better reason to give.
        if document.runs(*signs.programs) and not (signs in modelled and document.hidden):
            raise Unsupported(document.name, f"found a command of {signs.title}{kind}")
