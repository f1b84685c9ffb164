"""The one schedule that a launch script starts."""

from dataclasses import replace

from lrsched_cli.core.difference import differences
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.documents import LaunchScript
from lrsched_cli.sources.frameworks import claimants
from lrsched_cli.sources.frameworks.translate import read_framework
from lrsched_cli.sources.launch.commands import launches
from lrsched_cli.sources.source import Overrides, Source
from lrsched_cli.spelling import option, spelled


def read_script(script: LaunchScript, overrides: Overrides) -> Source:
    """Read each command that may train. It is an error if their schedules differ."""
    commands = launches(script)
    if overrides.framework is None or len(commands) > 1:
        recognised = [command for command in commands if claimants(command) or command.hidden]
        commands = recognised or commands[-1:]
    sources = [source for command in commands if (source := read_framework(command, overrides))]
    if not sources:
        raise LrschedError(
            f"{script.name}: found no command of a framework that lrsched models. Force one with "
            f"{option('framework', 'NAME')}, or state the schedule as a spec: `lrsched init` writes one."
        )
    first, *others = sources
    for other in others:
        if changes := differences(first.schedule, other.schedule):
            raise LrschedError(
                f"{script.name} can start runs with different schedules. From {first.name} to {other.name}, "
                f"{changes[0]}. Pass the {spelled(command='flag', python='keyword argument')} for that value, "
                "or keep only one command."
            )
    return replace(first, document=replace(first.document, name=script.name))
