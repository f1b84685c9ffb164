"""From a file, a call or flags to a resolved source."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.values import BadValue, brief
from lrsched_cli.sources.documents import Document, from_call, from_mapping, read_file
from lrsched_cli.sources.source import Overrides, Source
from lrsched_cli.sources.spec.keys import ALIASES, KEYS, known_key
from lrsched_cli.sources.spec.read import is_spec, read_spec


def load(
    source: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    call: str | None = None,
    framework: str | None = None,
    deepspeed: str | None = None,
    **keys: Any,
) -> Schedule:
    """Read a schedule from a spec or a framework's config, given as a path or a mapping, or from a pasted call.

    Keyword arguments are spec keys, and act as the command's flags do. Unusable input raises `LrschedError`.

    >>> load(peak=1.0, warmup=10, total=110).lr(5)
    0.5
    """
    return load_source(source, call=call, framework=framework, deepspeed=deepspeed, **keys).schedule


def load_source(
    source: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    call: str | None = None,
    framework: str | None = None,
    deepspeed: str | None = None,
    **keys: Any,
) -> Source:
    """As `load`, but with the schedule's origins and findings."""
    try:
        flags = {known_key(key, KEYS): value for key, value in keys.items() if value is not None}
    except BadValue as error:
        raise LrschedError(f"load(): {error}") from None
    if isinstance(source, Mapping):
        if call is not None:
            raise LrschedError("load(): both a mapping and call give a schedule. Pass one of them.")
        document = from_mapping("the mapping", "json", source)
    else:
        document = document_for(None if source is None else Path(source), call)
    return resolve(document, Overrides(flags, framework, deepspeed))


def source_of_values(name: str, spec_values: Mapping[str, Any], overrides: Overrides) -> Source:
    """A spec that comes from no file."""
    return resolve(Document(name, "yaml", spec_values), overrides)


def source_of_schedule(name: str, schedule: Schedule) -> Source:
    """A schedule that was not read from any document."""
    return Source(schedule, Document(name, "yaml"), Overrides())


def changed_keys(old: Source, new: Source) -> dict[str, tuple[Any, Any]]:
    """The keys of the user's own file that differ, each with its old and new value. None stands for unset."""
    changed = {}
    for key in {**old.settings, **new.settings}:
        before, after = (source.settings.get(key, source.document.get(key)) for source in (old, new))
        if before != after:
            changed[key] = (before, after)
    return changed


def document_for(path: Path | None, call: str | None) -> Document:
    if path and call is not None:
        raise LrschedError(f"both {path} and --call give a schedule. Pass one of them.")
    if call is not None:
        return from_call(call)
    if path and (path / "training_args.bin").is_file():
        path /= "training_args.bin"
    return read_file(path) if path else Document("command-line flags", "yaml")


def resolve(document: Document, overrides: Overrides) -> Source:
    if overrides.framework is None and (is_spec(document) or not (document.values or document.text or document.call)):
        return read_spec(document, overrides)
    # Imported late: a spec needs none of the frameworks.
    from lrsched_cli.sources.reading import read_framework, read_script

    source = read_script(document, overrides) if document.syntax == "shell" and document.text else None
    source = source or read_framework(document, overrides)
    if source:
        return source
    keys = document.values.keys()
    if document.syntax in ("yaml", "json", "toml") and 2 * len(keys & {*KEYS, *ALIASES}) + 4 > len(keys):
        return read_spec(document, overrides)
    hints = [f"{key} = {brief(document.values[key])}" for key in keys if re.search("lr|learning|sched|warm", key)]
    found = f"a call of {document.call!r}" if document.syntax == "call" else "an unknown kind of config"
    raise Unsupported(document.name, f"found {found}" + (f" with {', '.join(hints[:4])}" if hints else ""))


def revised(source: Source, flags: Mapping[str, Any], keys: Mapping[str, Any] | None = None) -> Source:
    """The same source with other flags, or as if its file had other keys."""
    document = source.document.with_values(keys or {})
    overrides = source.overrides.with_flags(flags)
    if source.framework and not overrides.framework and keys:
        overrides = overrides._replace(framework=f"{source.framework}@{source.version}")
    return resolve(replace(document, text="") if document.syntax == "shell" else document, overrides)


def resolve_carried(name: str, config: Path | Mapping[str, Any], total: int | None, overrides: Overrides) -> Source:
    """The config that a log or a checkpoint carries. `total` is the run's length, where the run states it."""
    # A full dump of the arguments shows its release as a pickle does.
    document = (
        read_file(config) if isinstance(config, Path) else from_mapping(f"{name} (its arguments)", "pickle", config)
    )
    # Trainer's arguments lack T when the run is counted in epochs, and its state has it.
    steps = document.get("max_steps")
    if total and not (isinstance(steps, int) and steps > 0):
        source = resolve(document.with_values({"max_steps": total}), overrides)
        return replace(source, settings={**source.settings, "max_steps": -1})
    return resolve(document, overrides)
