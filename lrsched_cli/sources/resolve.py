"""From a file, a call, an object or flags to a resolved source.

The frameworks and the readers of code are imported where they are needed, since a spec needs none of them.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts, Unsupported
from lrsched_cli.formats.files import confined_to
from lrsched_cli.formats.values import BadValue, brief
from lrsched_cli.sources.documents import (
    BareSchedule,
    Document,
    Folder,
    LaunchScript,
    MappingDocument,
    PastedCall,
    PastedCode,
    PythonFile,
    SavedArguments,
    Script,
    normalised,
)
from lrsched_cli.sources.opening import read_file
from lrsched_cli.sources.source import Overrides, Source, setting_value
from lrsched_cli.sources.spec.keys import KEYS, known_key
from lrsched_cli.sources.spec.read import is_meant_as_spec, is_spec, read_spec
from lrsched_cli.spelling import option, option_name, spelled


class OnlyInEpochs(MissingFacts):
    """The updates cannot be counted. `source` has one rate for each epoch."""

    def __init__(self, source: Source) -> None:
        super().__init__(
            f"{source.name}: the run lasts {source.schedule.total:,} epochs, and the updates in each depend on the "
            f"dataset's size. Pass {option('dataset_size')}.",
            ["dataset_size"],
        )
        self.source = source


def load_source(
    source: object = None,
    *,
    call: str | None = None,
    framework: str | None = None,
    deepspeed: str | None = None,
    set: Mapping[str, Any] | None = None,
    pick: int | str | None = None,
    **keys: Any,
) -> Source:
    """A path, a mapping, live arguments, a call or spec keys alone, resolved. See `lrsched_cli.load`."""
    try:
        flags = {known_key(key, KEYS): value for key, value in keys.items() if value is not None}
    except BadValue as error:
        raise LrschedError(f"load(): {error}") from None
    if source is None:
        document = document_for(None, call)
    elif isinstance(source, str | os.PathLike):
        document = document_for(Path(source), call)
    elif call is not None:
        given = "a mapping" if isinstance(source, Mapping) else "an object"
        raise LrschedError(f"load(): both {given} and call give a schedule. Pass one of them.")
    elif isinstance(source, Mapping):
        document = MappingDocument("the mapping", normalised("the mapping", source))
    else:
        document = _live_arguments(source)
    return resolve(
        document, overrides_of({**flags, "framework": framework, "deepspeed": deepspeed, "set": set, "pick": pick})
    )


def overrides_of(keywords: Mapping[str, Any]) -> Overrides:
    """The keyword arguments of `load`, other than `call`."""
    flags = {key: value for key, value in keywords.items() if value is not None}
    framework, deepspeed, named, pick = (flags.pop(key, None) for key in ("framework", "deepspeed", "set", "pick"))
    if named is not None and not (isinstance(named, Mapping) and all(isinstance(name, str) for name in named)):
        raise LrschedError(f"set is {brief(named)}: pass a mapping by name, such as set={{'epochs': 10}}")
    if pick is not None and (isinstance(pick, bool) or not isinstance(pick, int | str | os.PathLike)):
        raise LrschedError(f"pick is {brief(pick)}: pass a number from 1, or a name")
    values = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in (named or {}).items()
    }
    return Overrides(flags, framework, deepspeed, values, None if pick is None else str(pick))


def source_of_values(name: str, spec_values: Mapping[str, Any], overrides: Overrides) -> Source:
    """A spec that comes from no file."""
    return resolve(MappingDocument(name, spec_values), overrides)


def source_of_schedule(name: str, schedule: Schedule) -> Source:
    """A schedule that was not read from any document."""
    return Source(schedule, BareSchedule(name), Overrides())


def document_for(path: Path | None, call: str | None) -> Document:
    """The document at a path or in a call. With neither, an empty one, which flags must fill."""
    if path and call is not None:
        raise LrschedError(f"both {path} and {option_name('call')} give a schedule. Pass one of them.")
    if call is not None:
        from lrsched_cli.sources.python_documents import from_call

        return from_call(call)
    if path is None:
        return MappingDocument(spelled(command="command-line flags", python="the keyword arguments"))
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return read_file(path)
    saved = _saved_in(path)
    return read_file(saved) if saved else Folder(str(path), paths=(path,))


def resolve(document: Document, overrides: Overrides, *, accept_epochs: bool = False) -> Source:
    """Read a document as a spec, or as the framework that it is for.

    Only a caller that can speak of epochs alone gets a source whose updates cannot be counted.
    """
    source = _read(document, overrides)
    if source.in_epochs and not accept_epochs:
        raise OnlyInEpochs(source)
    return source


def _read(document: Document, overrides: Overrides) -> Source:
    if isinstance(document, Folder):
        from lrsched_cli.sources.projects.folders import read_folder

        return read_folder(document, overrides, _read)
    if isinstance(document, LaunchScript):
        from lrsched_cli.sources.launch.scripts import read_script

        return read_script(document, overrides)
    if isinstance(document, PastedCode):
        from lrsched_cli.sources.projects.pasted import read_pasted

        return read_pasted(document, overrides)
    if isinstance(document, Script) and document.is_notebook:
        from lrsched_cli.sources.launch.notebooks import read_notebook

        return read_notebook(document, overrides)
    if isinstance(document, Script):
        from lrsched_cli.sources.projects.reading import read_project

        return read_project(document, overrides)
    if source := _read_settings(document, overrides):
        overrides.refuse_unused(document.name)
        return source
    if isinstance(document, PythonFile):
        return _read_python(document, overrides)
    if is_meant_as_spec(document):
        return read_spec(document, overrides)
    raise _unknown_kind(document)


def _read_settings(document: Document, overrides: Overrides) -> Source | None:
    if overrides.framework is None and is_spec(document):
        return read_spec(document, overrides)
    from lrsched_cli.sources.frameworks.translate import read_framework

    return read_framework(document, overrides)


def _read_python(document: PythonFile, overrides: Overrides) -> Source:
    """Python without functions or loops is a short script, or else some script's config."""
    from lrsched_cli.sources.picking import NoTraining
    from lrsched_cli.sources.unowned import likely_keys

    try:
        return _read(Script(document.name, paths=document.paths, text=document.text), overrides)
    except NoTraining:
        if likely_keys(document):
            raise _unknown_kind(document) from None
        raise


def revised(source: Source, flags: Mapping[str, Any], keys: Mapping[str, Any] | None = None) -> Source:
    """The same source with other flags, or as if its file had other keys."""
    if isinstance(source.document, BareSchedule):
        from lrsched_cli.sources.spec.overlay import with_spec_flags

        return with_spec_flags(source, Overrides().with_flags({**(keys or {}), **flags}).flags)
    overrides = source.overrides.with_flags(flags)
    if source.framework and not overrides.framework and keys:
        # Other keys must not change the release that the file is read as.
        overrides = overrides._replace(framework=f"{source.framework}@{source.version}")
    with confined_to(source.project):
        changed = resolve(source.document.with_values(keys or {}), overrides)
        if source.also_read_as and not keys and flags.keys() <= {"workers", "dataset_size"}:
            from lrsched_cli.core.difference import first_difference

            # The code may go by these in ways that its flags do not show, as by scaling the rate.
            by_code = resolve(source.also_read_as, overrides)
            if first_difference(by_code.schedule, changed.schedule) is not None:
                return by_code
    return replace(changed, project=source.project, also_read_as=source.also_read_as)


def what_if(source: Source, changes: Mapping[str, Any]) -> Source:
    """Code with some values changed. A name that is no spec key is one of its own values."""
    own = {name: value for name, value in changes.items() if name not in KEYS}
    if "total" in changes and isinstance(source.document, Script) and "total" not in source.overrides.flags:
        how = spelled(command="--to epochs=10", python="to={'epochs': 10}")
        raise LrschedError(f"{source.name} works out its own total. Change the value that it comes from, as in {how}.")
    flags = {name: value for name, value in changes.items() if name not in own and value is not None}
    overrides = source.overrides._replace(values={**source.overrides.values, **own})
    return revised(replace(source, overrides=overrides), flags)


def resolve_carried(name: str, config: Path | Mapping[str, Any], total: int | None, overrides: Overrides) -> Source:
    """The config that a log or a checkpoint carries. `total` is the run's length, where the run states it."""
    if isinstance(config, Path):
        document = read_file(config)
    else:
        name = f"{name} (its arguments)"
        document = SavedArguments(name, normalised(name, config))
    if isinstance(document, SavedArguments):
        document = replace(document, run_length=total)
    return resolve(document, overrides)


def changed_keys(old: Source, new: Source) -> dict[str, tuple[Any, Any]]:
    """The keys of the user's own file that differ, each with its old and new value.

    Only keys that bear on a schedule count. A default counts as its value, and None stands for a key without one.
    """
    changed = {}
    for key in {**old.settings, **new.settings}:
        before, after = _setting(old, key), _setting(new, key)
        # A value that neither file states can still differ, where it is worked out from other keys.
        if before != after and (_is_written(old, key) or _is_written(new, key)):
            changed[key] = (before, after)
    return changed


def _setting(source: Source, key: str) -> Any:
    return source.settings[key] if key in source.settings else setting_value(source.document.get(key))


def _is_written(source: Source, key: str) -> bool:
    return key not in source.unwritten if key in source.settings else source.document.has(key)


def _saved_in(folder: Path) -> Path | None:
    """The file in which a framework saved a run's arguments, if this is an output folder."""
    from lrsched_cli.sources.frameworks import all_frameworks

    files = [folder / each.saving.file_name for each in all_frameworks() if each.saving]
    return next((file for file in files if file.is_file()), None)


def _live_arguments(source: object) -> SavedArguments:
    from lrsched_cli.sources.frameworks import all_frameworks
    from lrsched_cli.sources.saved_arguments import from_object

    # Classes are known by name, so that no framework need be imported.
    names = [each.saving.class_name for each in all_frameworks() if each.saving]
    for base in reversed(type(source).__mro__):
        if base.__name__ in names:
            return from_object(source, base)
    raise LrschedError(
        f"load(): cannot read a schedule from {brief(source)}. Pass a path, a mapping or a {' or '.join(names)} object."
    )


def _unknown_kind(document: Document) -> LrschedError:
    if isinstance(document, PastedCall):
        return Unsupported(document.name, f"found a call of {document.call!r}")
    from lrsched_cli.sources.unowned import unowned

    return unowned(document)
