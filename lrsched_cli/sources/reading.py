"""Read a document as its framework would, and check what other releases would make of it."""

import re
from dataclasses import replace

from lrsched_cli.core.difference import differences
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.values import checked, key_name, one_of
from lrsched_cli.sources import frameworks
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Finding, Overrides, Source
from lrsched_cli.sources.spec.from_schedule import plan_of
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import flag_name

_MEANINGS = {
    "dataset_size": "training examples, after any split, filter or packing",
    "workers": "processes, one for each GPU",
    "total": "updates in the run",
    "peak": "the optimizer's rate",
    "warmup": "warmup updates",
    "deepspeed": "its path, or none if it has no scheduler section",
}


def read_script(script: Document, overrides: Overrides) -> Source:
    from lrsched_cli.sources.launch.commands import launches

    documents = launches(script)
    if overrides.framework is None or len(documents) > 1:
        recognised = [document for document in documents if frameworks.recognise(document) or document.has("*")]
        documents = recognised or documents[-1:]
    sources = [source for document in documents if (source := read_framework(document, overrides))]
    if not sources:
        raise LrschedError(
            f"{script.name}: found no command of a framework that lrsched models. Force one with --framework NAME, "
            "or state the schedule as a spec: `lrsched init` writes one."
        )
    for other in sources[1:]:
        if changes := differences(sources[0].schedule, other.schedule):
            raise LrschedError(
                f"{script.name} can start runs with different schedules. From {sources[0].name} to {other.name}, "
                f"{changes[0]}. Pass the flag for that value, or keep only one command."
            )
    return replace(sources[0], document=replace(sources[0].document, name=script.name))


def read_framework(document: Document, overrides: Overrides) -> Source | None:
    """None if no framework recognises the document."""
    if document.has("*"):
        raise LrschedError(f"{document.name}: {document.get('*').text[:300]}. Write those settings out in the file.")
    name, pinned = _forced(overrides.framework) if overrides.framework else (frameworks.recognise(document), None)
    if name is None:
        return None
    framework = frameworks.framework(name)
    version = pinned or framework.dated(document) or framework.versions[-1]
    settings = KeyReader(document, overrides, version)
    schedule = _read(name, settings)
    findings = settings.findings
    # A pickle holds what one installed release already made of the arguments.
    if not pinned and document.syntax != "pickle":
        findings += _version_findings(name, version, settings, schedule)
    source = Source(
        schedule, document, overrides, name, version, settings.origins, tuple(findings), paths=tuple(settings.paths)
    )
    source = replace(source, settings=settings.settings)
    unused = {key: value for key, value in overrides.flags.items() if key not in settings.used_flags}
    return _with_spec_flags(source, unused) if unused else source


def _forced(text: str) -> tuple[str, str | None]:
    typed, at, version = text.partition("@")
    name = checked(one_of(frameworks.NAMES), frameworks.ALIASES.get(key_name(typed), typed), "--framework")
    if at and not re.fullmatch(r"v?\d{1,4}(\.\d{1,4}){0,2}([.-]?[a-z]\w*)?", version):
        example = f"{name}@{frameworks.framework(name).versions[0]}"
        raise LrschedError(f"--framework is {text!r}: write the version in numbers, such as {example}")
    return name, version or None


def _read(name: str, settings: KeyReader) -> Schedule:
    try:
        schedule = frameworks.framework(name).read(settings)
    except (LrschedError, ArithmeticError) as error:
        # With facts missing, an error may come from their stand-ins.
        if isinstance(error, ArithmeticError) and not settings.missing:
            raise LrschedError(f"{settings.document.name}: {name} cannot compute these rates: {error}") from None
        if isinstance(error, Unsupported) or not settings.missing:
            raise
    if settings.missing:
        reasons = "; ".join(dict.fromkeys(settings.missing.values()))
        flags = [flag_name(key) + (f" ({_MEANINGS[key]})" if key in _MEANINGS else "") for key in settings.missing]
        raise LrschedError(f"{settings.document.name} ({name}): {reasons}. Pass {' and '.join(flags)}.")
    return schedule


def _version_findings(name: str, version: str, settings: KeyReader, schedule: Schedule) -> list[Finding]:
    for other in frameworks.framework(name).versions:
        try:
            theirs = (
                _read(name, KeyReader(settings.document, settings.overrides, other)) if other != version else schedule
            )
        except LrschedError:
            continue  # a release that refuses the file gives no rates
        if theirs != schedule and (changes := differences(schedule, theirs)):
            change = changes[0].replace(" was ", " is ").replace(" and is now ", " here and ")
            message = (
                f"{name} {other} gives this file other rates than {version}: {change} there. "
                f"Name your release, as in --framework {name}@{other}."
            )
            return [Finding("version_dependent", message)]
    return []


def _with_spec_flags(source: Source, flags: dict[str, object]) -> Source:
    """Apply flags for which the framework has no key, by way of the spec that gives the same rates."""
    plan = plan_of(source.schedule)
    if plan is None:
        raise LrschedError(
            f"{source.title} has no setting for {' or '.join(map(flag_name, flags))}, and a spec cannot express "
            "its curve. Change the source itself."
        )
    first = plan.batches.first
    if not first.accumulation:
        # A spec cannot state a global batch without its factors, but the product is all that matters here.
        stages = [replace(stage, batch_size=stage.examples, accumulation=1, workers=1) for stage in plan.batches.stages]
        plan = plan.with_stages(stages)
    flagged = plan_from(source.name, spec_values(plan), flags).schedule()
    schedule = replace(flagged, clock=replace(flagged.clock, batches=source.schedule.batches))
    return replace(source, schedule=schedule, origins={**source.origins, **{key: flag_name(key) for key in flags}})
