"""Read a command through the project's own script. Where a framework owns its flags too, decide between the two."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lrsched_cli.core.difference import first_difference
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.files import project_folder
from lrsched_cli.formats.shell.words import readable
from lrsched_cli.sources.documents import LaunchScript
from lrsched_cli.sources.frameworks import claimants, framework
from lrsched_cli.sources.frameworks.translate import read_framework
from lrsched_cli.sources.launch.commands import Launch, own_launcher_keys
from lrsched_cli.sources.launch.handover import started, variants
from lrsched_cli.sources.launch.programs import Found, Program
from lrsched_cli.sources.launch.schedule_signs import sign_of_schedule
from lrsched_cli.sources.launchers import ENGINE_PATTERN, HANDED_ACCUMULATION
from lrsched_cli.sources.picking import Entry, SeveralSchedules
from lrsched_cli.sources.projects.survey import Survey
from lrsched_cli.sources.source import Overrides, Source
from lrsched_cli.spelling import option


def own_entries(
    program: Program, files: list[Found], launch: Launch, script: LaunchScript, overrides: Overrides, *, is_alone: bool
) -> Iterator[Entry]:
    """One for each file that the command may run, and each set of flags that it may pass."""
    ways = variants(program.arguments)
    for found in files:
        survey = Survey(project_folder(found.path.parent), script.written)
        if not (is_alone or survey.may_train(found.path) or _owners(launch)):
            continue
        for arguments in ways:
            extra = [readable(word) for word in arguments if not all(word in other for other in ways)]
            place = f"{launch.place}, with {' '.join(extra)}" if extra else launch.place
            read = partial(_read, found, program._replace(arguments=arguments), launch, script, overrides, survey)
            yield Entry(os.path.relpath(found.path), place, read)


def _owners(launch: Launch) -> list[str]:
    with suppress(LrschedError):
        return claimants(launch.document)
    return []


def _read(
    found: Found,
    program: Program,
    launch: Launch,
    script: LaunchScript,
    overrides: Overrides,
    survey: Survey,
    pick: str | None,
) -> Source:
    name, owners = os.path.relpath(found.path), _owners(launch)
    overrides = overrides._replace(pick=None)
    try:
        by_code = _by_code(found, program, launch, script, overrides._replace(pick=pick))
    except SeveralSchedules:
        raise
    except LrschedError as error:
        if not owners:
            claimants(launch.document)  # which names a framework that is not modelled
            raise
        is_forced = overrides.framework is not None and not isinstance(error, MissingFacts)
        sign = None if is_forced else sign_of_schedule(owners[0], found.path, survey)
        if overrides.values or sign:
            doubt = f" The code at {sign} may change the schedule." if sign and sign not in str(error) else ""
            message = f"{error}{doubt} To go by the command's flags alone, pass {option('framework', owners[0])}."
            if isinstance(error, MissingFacts):
                raise MissingFacts(message, error.keys) from None
            raise LrschedError(message) from None
        source = read_framework(launch.document, overrides)
        if source is None:
            raise
        why = re.split(r"\. (?=[A-Z])", str(error))[0].rstrip(".")
        return source.assuming(
            f"{name} leaves the schedule to {source.framework}, since only the flags could be read ({why})"
        )
    with suppress(LrschedError):
        # The framework's reading knows more, such as its releases and its keys for a new plan.
        by_flags = read_framework(launch.document, overrides) if owners and not overrides.values else None
        if by_flags and by_code.version in ("", by_flags.version) and _agree(by_flags, by_code):
            return _joined(by_flags, by_code, owners[0])
    return by_code


def _joined(by_flags: Source, by_code: Source, owner: str) -> Source:
    """The framework's reading, with what the code adds to it."""
    if framework(owner).launch.script_settles_release:
        kept = tuple(finding for finding in by_flags.findings if finding.code != "version_dependent")
        by_flags = replace(by_flags, findings=kept, assumptions=())
    findings = {finding.code: finding for finding in (*by_code.findings, *by_flags.findings)}
    paths = tuple(dict.fromkeys((*by_flags.paths, *by_code.paths)))
    both = replace(by_flags, findings=tuple(findings.values()), paths=paths, also_read_as=by_code.document)
    return both.assuming(*by_code.assumptions)


def _by_code(found: Found, program: Program, launch: Launch, script: LaunchScript, overrides: Overrides) -> Source:
    from lrsched_cli.sources.projects.reading import read_project

    document, assumptions = started(found, program, launch, script)
    unread = launch.launcher.hidden
    if unread and not re.search(f"{ENGINE_PATTERN}|zero", unread):
        assumptions.append(f"the launcher's {unread}, which was not found, sets no schedule")
    elif own_launcher_keys(launch.launcher).keys() - {HANDED_ACCUMULATION} and overrides.deepspeed != "none":
        raise LrschedError(
            f"{launch.place}: the launcher's config may give the run another schedule or batch than its code does. "
            f"If it does not, pass {option('deepspeed', 'none')}."
        )
    return read_project(document, overrides).assuming(*assumptions)


def _agree(a: Source, b: Source) -> bool:
    is_same_length = not b.in_epochs and a.schedule.total == b.schedule.total
    return is_same_length and first_difference(a.schedule, b.schedule) is None
