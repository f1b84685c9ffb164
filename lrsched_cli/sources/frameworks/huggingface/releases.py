"""Which release of transformers a file is read as, on its own or under a wrapper."""

from collections.abc import Mapping

from lrsched_cli.sources.documents import Document, SavedArguments
from lrsched_cli.sources.frameworks.huggingface.handed import HandedArguments
from lrsched_cli.sources.frameworks.key_reader import KeyReader, version_numbers

# One release for each behaviour.
RELEASES = ("4.51", "4.57", "5.12", "5.27")
WITHOUT_WARMUP_RATIO = (5, 15)
# No wrapper has come this far, so a version from here on is that of the transformers under it.
_FIRST_OF_TRANSFORMERS = (4,)

# The release of transformers that goes with a wrapper's, from each of the wrapper's releases on. In rising order.
Pins = Mapping[tuple[int, ...], str]


def dated(document: Document) -> str | None:
    """`warmup_ratio` went out of use with 5.0, and out of the arguments with 5.15."""
    if isinstance(document, SavedArguments | HandedArguments) and document.release:
        return document.release
    if not document.has("warmup_ratio"):
        return None
    if not isinstance(document, SavedArguments):
        return "4.57"
    if isinstance(steps := document.get("warmup_steps"), float) and 0 < steps < 1:
        return "5.12"
    # Saved arguments hold every key of their release. These two came and went before 4.52.
    return "4.51" if "dispatch_batches" in document.values or not document.has("accelerator_config") else "4.57"


def pinned(pins: Pins, version: tuple[int, ...]) -> str:
    """The release of transformers that goes with a wrapper's."""
    return [pin for first, pin in pins.items() if version >= first][-1]


def under_wrapper(reader: KeyReader, pins: Pins, *, passes_ratio: bool = True) -> KeyReader:
    """A reader for the transformers under a wrapper. `passes_ratio` says whether `warmup_ratio` reaches Trainer."""
    if reader.version >= _FIRST_OF_TRANSFORMERS:
        return reader
    document = reader.document
    release = pinned(pins, reader.version)
    ratio_needs_older = passes_ratio and version_numbers(release) >= WITHOUT_WARMUP_RATIO
    if isinstance(document, HandedArguments) and document.release:
        release = document.release if document.is_pinned else min(release, document.release, key=version_numbers)
    elif isinstance(document, SavedArguments) or ratio_needs_older:
        release = dated(document) or release
    return reader.as_release(release)
