"""Read a document as its framework would, and check what other releases would make of it."""

import re

from lrsched_cli.core.difference import differences
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts, Unsupported
from lrsched_cli.sources import frameworks
from lrsched_cli.sources.documents import Document, PastedCall, SavedArguments
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.frameworks.unread import check_unread, refuse_code
from lrsched_cli.sources.source import Finding, Overrides, Source
from lrsched_cli.sources.spec.keys import BATCH_KEYS
from lrsched_cli.sources.spec.overlay import with_spec_flags
from lrsched_cli.spelling import option, option_name

_VERSION = re.compile(r"v?\d{1,4}(\.\d{1,4}){0,2}([.-]?[a-z]\w*)?")


def read_framework(document: Document, overrides: Overrides) -> Source | None:
    """The source of a framework's document, or None if no framework recognises it."""
    if document.hidden:
        raise LrschedError(f"{document.name}: {document.hidden[:300]}. Write those settings out in the file.")
    name, pinned = _forced(overrides.framework) if overrides.framework else (frameworks.recognise(document), None)
    if name is None:
        return None
    refuse_code(document, name)
    if overrides.framework:
        name = frameworks.answering_to(name, document)
    framework = frameworks.framework(name)
    if framework.hydra and document.has("defaults"):
        from lrsched_cli.sources.hydra_files import with_defaults

        document = with_defaults(document, framework.hydra)
    version = pinned or framework.dated(document) or framework.versions[-1]
    reader = KeyReader.start(document, overrides, name, version)
    schedule = _read(name, reader)
    notes = reader.notes
    # Saved arguments hold what one installed release already made of them.
    if not pinned and not isinstance(document, SavedArguments):
        notes.findings += _version_findings(name, version, reader, schedule)
    source = Source(
        schedule,
        document,
        overrides,
        framework=name,
        version=version,
        origins=notes.origins,
        findings=tuple(notes.findings),
        paths=tuple(notes.paths),
        settings=notes.settings,
        assumptions=tuple(notes.assumptions),
        unwritten=frozenset(notes.unwritten),
        needs_no_scheduler_state=framework.needs_no_scheduler_state,
        own_findings=framework.own_findings,
        logging=framework.logging(reader),
        at_epoch_ends=notes.at_epoch_ends,
        open_releases=notes.open_releases,
    )
    unused = {key: value for key, value in overrides.flags.items() if key not in notes.used_flags}
    return with_spec_flags(source, unused) if unused else source


def _forced(text: str) -> tuple[str, str | None]:
    """The name and any version in NAME@VERSION."""
    typed, at, version = text.partition("@")
    name = frameworks.registered_name(typed)
    if at and not _VERSION.fullmatch(version):
        example = f"{name}@{frameworks.framework(name).versions[0]}"
        raise LrschedError(f"{option_name('framework')} is {text!r}: write the version in numbers, such as {example}")
    return name, version or None


def _read(name: str, reader: KeyReader) -> Schedule:
    missing = reader.notes.missing
    # With facts missing, an error may come from their stand-ins, and so the facts are asked for first.
    try:
        schedule = frameworks.framework(name).read(reader)
    except Unsupported:
        raise
    except LrschedError:
        if not missing:
            raise
    except ArithmeticError as error:
        if not missing:
            raise LrschedError(f"{reader.document.name}: {name} cannot compute these rates: {error}") from None
    else:
        if not isinstance(reader.document, PastedCall):
            check_unread(reader, name, is_recognised=_is_recognised(name, reader))
            _need_batch_to_change(reader, schedule)
    if missing:
        reasons = "; ".join(dict.fromkeys(gap.reason for gap in missing.values()))
        options = [f"{option(key)} ({gap.meaning})" if gap.meaning else option(key) for key, gap in missing.items()]
        raise MissingFacts(f"{reader.document.name} ({name}): {reasons}. Pass {' and '.join(options)}.", missing)
    return schedule


def _is_recognised(name: str, reader: KeyReader) -> bool:
    if reader.overrides.framework is None:
        return True
    names = (name, *frameworks.framework(name).wraps)
    return any(frameworks.framework(each).recognises(reader.document) for each in names)


def _need_batch_to_change(reader: KeyReader, schedule: Schedule) -> None:
    """A change to one factor of the batch means nothing until all of them are known."""
    if not reader.flags.get("batch_changes"):
        return
    first = schedule.batches.first
    for key in BATCH_KEYS:
        follows_from_others = key == "accumulation" and first.stated_batch
        if getattr(first, key) is None and key not in reader.flags and not follows_from_others:
            reader.need(key, f"{option_name('batch_changes')} changes a batch that the file does not state in full")


def _release_title(name: str, version: str) -> str:
    wrapped = frameworks.framework(name).wraps
    is_of_wrapped = wrapped and version in frameworks.framework(wrapped[0]).versions
    return f"{name} on {wrapped[0]} {version}" if is_of_wrapped else f"{name} {version}"


def _version_findings(name: str, version: str, reader: KeyReader, schedule: Schedule) -> list[Finding]:
    """A finding for the first other release that gives other rates."""
    for other in frameworks.framework(name).versions:
        if other == version:
            continue
        try:
            theirs = _read(name, KeyReader.start(reader.document, reader.overrides, name, other))
        except LrschedError:
            continue  # a release that refuses the file gives no rates
        if theirs != schedule and (changes := differences(schedule, theirs)):
            change = changes[0].replace(" was ", " is ").replace(" and is now ", " here and ")
            message = (
                f"{_release_title(name, other)} gives this file other rates than {version}: {change} there. "
                f"Name your release, as in {option('framework', f'{name}@{other}')}."
            )
            return [Finding("version_dependent", message)]
    return []
