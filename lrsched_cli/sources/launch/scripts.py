"""The schedules that a launch script starts: by the project's own code where that is at hand, else by the flags."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from lrsched_cli.formats.shell.statements import read_commands
from lrsched_cli.formats.shell.words import readable
from lrsched_cli.sources.documents import LaunchCommand, LaunchScript
from lrsched_cli.sources.frameworks import claimants
from lrsched_cli.sources.frameworks.translate import read_framework
from lrsched_cli.sources.launch.commands import Launch, launches
from lrsched_cli.sources.launch.programs import files_of, program_of
from lrsched_cli.sources.picking import Entry, NoTraining, picked_entry
from lrsched_cli.sources.source import Overrides, Source
from lrsched_cli.spelling import option


def read_script(script: LaunchScript, overrides: Overrides) -> Source:
    """The schedule of the command that is picked, or the one that all commands share."""
    source = picked_entry(script.name, entries(script, overrides), overrides.pick)
    if isinstance(source.document, LaunchCommand) and overrides.pick is None:
        return replace(source, document=replace(source.document, name=script.name))
    return source


def entries(script: LaunchScript, overrides: Overrides) -> list[Entry]:
    """One for each command that may train. There is at least one, if only to say why none can be read."""
    given = {_in_shell(name): str(value) for name, value in overrides.values.items()}
    taken: set[str] = set()
    found = launches(script, read_commands(script.text, script.paths[0], given, taken))
    # What the shell has taken reaches the program only by way of the shell.
    left = {name: value for name, value in overrides.values.items() if _in_shell(name) not in taken}
    overrides = overrides._replace(values=left)
    listed = [entry for launch in found for entry in _entries_of(launch, script, overrides, is_alone=len(found) == 1)]
    return listed or [Entry(script.name, "", partial(_unreadable, script, found, overrides), is_slow=False)]


def _in_shell(name: str) -> str:
    """A variable or an argument goes without its `$`, and `$(command)` as it is written."""
    return name if name.startswith("$(") else name.removeprefix("$")


def _entries_of(launch: Launch, script: LaunchScript, overrides: Overrides, *, is_alone: bool) -> Iterator[Entry]:
    program = program_of(launch.command.words)
    # A framework's name asks for the flags alone. With a release, it only dates the library that the code uses.
    follows_code = overrides.framework is None or "@" in overrides.framework
    files = files_of(program, launch, script) if program and follows_code else []
    if program and files:
        from lrsched_cli.sources.launch.own_script import own_entries

        yield from own_entries(program, files, launch, script, overrides, is_alone=is_alone)
    elif (is_alone and overrides.framework) or claimants(launch.document) or launch.document.hidden:
        name = readable(program.name if program else launch.command.words[0])
        yield Entry(name, launch.place, partial(_by_flags, launch, overrides), is_slow=False)


def _by_flags(launch: Launch, overrides: Overrides, pick: str | None) -> Source:
    overrides._replace(pick=pick).refuse_unused(launch.place)
    source = read_framework(launch.document, overrides._replace(pick=None))
    if source is None:
        raise NoTraining(f"{launch.place}: found no command of a framework that lrsched models.")
    return source


def _unreadable(script: LaunchScript, found: list[Launch], overrides: Overrides, pick: str | None) -> Source:
    if found and overrides.framework:
        return _by_flags(found[-1], overrides, pick)
    programs = [readable(program.name) for launch in found if (program := program_of(launch.command.words))]
    absent = (
        f", and {programs[-1]} is not in the project. Run lrsched from the folder that holds both" if programs else ""
    )
    raise NoTraining(
        f"{script.name}: found no command of a framework that lrsched models{absent}. Force a framework with "
        f"{option('framework', 'NAME')}, or state the schedule as a spec: `lrsched init` writes one.",
        is_expected=not programs,
    )
