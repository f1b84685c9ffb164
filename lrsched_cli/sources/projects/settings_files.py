"""Intrinsics that read settings from text and files, for the models of configuration libraries."""

import re
from typing import Any

from lrsched_cli.errors import MissingFacts
from lrsched_cli.formats.python import containers, imports, leaving, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Items
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.terms import Unknown, derived

_DOTENV_LINE = re.compile(
    r"""(?:export +)?(\w+) *= *(?:"([^"]*)"|'([^']*)'|([^\s"']\S*(?: +[^\s#]\S*)*))?\s*(?:#.*)?"""
)
_LONGEST_LINE = 2_000
_MAX_NAMED = 12


@native("lrsched.python_literal")
def _python_literal(machine: Machine, text: Any) -> Any:
    """As `lrsched.literal`, but only for Python's own spellings: none and true stay text."""
    if not isinstance(text, str):
        return text
    value = literal(text)
    if (value is None or isinstance(value, bool)) and text.strip() != str(value):
        return text
    found = containers.from_plain(machine, value)
    return tuple(found) if isinstance(value, tuple) else found


@native("lrsched.parse_ini")
def _parse_ini(machine: Machine, text: Any, comments: Any) -> Any:
    """Each section's own values, as they are written."""
    import configparser

    prefixes = [] if comments is None else sequences.listed(machine, comments)
    if not isinstance(text, str) or prefixes is None or not all(isinstance(each, str) for each in prefixes):
        return machine.unknown_from(text)
    machine.spend(len(text) // 20)
    parser = configparser.RawConfigParser(inline_comment_prefixes=prefixes, default_section="", strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return machine.unknown()
    return containers.from_plain(machine, {name: dict(parser[name]) for name in parser.sections()})


@native("lrsched.parse_dotenv")
def _parse_dotenv(machine: Machine, path: Any) -> Any:
    """The variables of a .env file. One that is not there sets none."""
    if isinstance(path, Unknown):
        return derived(path)
    file = imports.project_file(machine, path)
    found = machine.store.new_cells()
    for line in (imports.text_of_file(machine, file) or "").splitlines() if file else ():
        machine.spend()
        if match := _DOTENV_LINE.fullmatch(line.strip()[:_LONGEST_LINE]):
            value = match[2] or match[3] or match[4] or ""
            found[match[1]] = machine.unknown(match[1]) if "${" in value else value
    return found


@native("lrsched.missing")
def _missing(machine: Machine, error: str, key: Any) -> Unknown:
    """A key that a config lacks. It raises for code that is there to catch it, and is otherwise unknown."""
    if machine.handlers:
        leaving.leave_program(machine, error)
    return machine.unknown(key if isinstance(key, str) else None)


@native("lrsched.write_always")
def _write_always(machine: Machine, cells: Cells, key: Any, value: Any) -> None:
    """Keep a value that is worked out on first use, whichever branch or loop that is in."""
    cells[key] = value


@native("lrsched.append_surely")
def _append_surely(machine: Machine, items: Any, value: Any) -> bool:
    """Append even in a branch that may not be taken, so that the list can be followed. False in such a branch."""
    if isinstance(items, Items) and items.state.loop is machine.store.loop and machine.store.since(items.state.guard):
        items.append(value)
        return False
    machine.call(machine.attribute(items, "append"), value)
    return True


@native("lrsched.note_empty_options")
def _note_empty_options(machine: Machine, options: Any) -> None:
    for name, value in options.items() if isinstance(options, Cells) else ():
        is_required = isinstance(value, Unknown) and value.source == name
        if isinstance(name, str) and (is_required or value is None or (isinstance(value, str) and not value)):
            machine.empty_options.append(name)


@native("lrsched.ask")
def _ask(machine: Machine, name: str, choices: Any) -> None:
    """Stop for a choice without which nothing can be followed."""
    raise missing_choice(machine, name, sequences.listed(machine, choices) or [])


def missing_choice(machine: Machine, name: str, choices: list[Any]) -> MissingFacts:
    from lrsched_cli.sources.projects.refusals import setting

    examples = f", such as one of {', '.join(map(str, choices[:_MAX_NAMED]))}" if choices else ""
    return MissingFacts(
        f"{machine.site}: the code leaves {name} open. Pass {setting(name, 'NAME')}{examples}.", ["set"]
    )


@native("pathlib.Path.open")
def _open_path(machine: Machine, path: Any, *args: Any, **kwargs: Any) -> Any:
    return machine.call(imports.external(machine, "builtins.open"), path, *args, **kwargs)
