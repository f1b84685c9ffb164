"""Modules and files. The project's own are followed, a few libraries are modelled, and the rest are unknown."""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text
from lrsched_cli.formats.python import calls
from lrsched_cli.formats.python.objects import Cells, Imported, Module, Scope
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.python.store import if_set
from lrsched_cli.formats.python.terms import MISSING, Unknown

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_BYTES_FOR_A_STEP = 20  # parsing counts against the budget too
_MAX_FILES_OF_COPY = 500


def project_file(machine: Machine, name: Any) -> Path | None:
    """The file that the code names, if it lies in the project or the user named it."""
    if not isinstance(name, str | PurePath) or machine.folder is None or "\0" in str(name):
        return None
    is_users = str(name) in map(str, machine.outside.values.values())
    folders = [*machine.working_folders, Path()] if is_users else machine.working_folders
    for folder in folders:
        path = Path(os.path.realpath(folder / name))
        if path in machine.written:
            return path
        if (is_users or path.is_relative_to(machine.folder)) and os.path.isfile(path):  # noqa: PTH113 (never raises)
            return path
    return None


def text_of_file(machine: Machine, path: Path) -> str | None:
    """None if it is too large to be code or settings."""
    if path in machine.written:
        return machine.written[path]
    if path.stat().st_size > MAX_CONFIG_BYTES:
        return None
    if path not in machine.paths:
        machine.paths.append(path)
    try:
        return as_text(path.read_bytes(), path)
    except (OSError, LrschedError):
        return None


def label_of(path: Path) -> str:
    """A file as messages name it: from the folder where the user stands."""
    return os.path.relpath(path)


def file_of_module(machine: Machine, name: str, folders: list[Path]) -> Path | None:
    for folder in folders:
        base = folder.joinpath(*name.split(".")) if name else folder
        files = (base / "__init__.py", base.with_name(f"{base.name}.py")) if name else (base / "__init__.py",)
        if path := next(filter(None, (project_file(machine, file) for file in files)), None):
            return path
    return None


def _project_module(machine: Machine, name: str, folders: list[Path]) -> Module | None:
    if path := file_of_module(machine, name, folders):
        return module_at(machine, path, name)
    for folder in folders:
        base = Path(os.path.realpath(folder.joinpath(*name.split("."))))
        if machine.folder and base.is_relative_to(machine.folder) and os.path.isdir(base):  # noqa: PTH112
            return machine.modules.setdefault(str(base), Module(name, name, base / "__init__.py", is_loaded=True))
    return None


def module_at(machine: Machine, path: Path, name: str) -> Module:
    if str(path) not in machine.modules:
        module = Module(name, label_of(path), path, text=text_of_file(machine, path) or "")
        module.names.update({"__name__": name, "__file__": str(path)})
        machine.modules[str(path)] = module
    module = machine.modules[str(path)]
    if machine.libraries.is_relevant(module.text):
        load(machine, module)
    return module


@contextmanager
def at_top_level(machine: Machine) -> Iterator[None]:
    """A module is followed once, whatever branch or loop first needs it."""
    store = machine.store
    saved = store.branches, store.exits, store.loop, store.loop_guard, store.changes, store.journal
    place = machine.site, machine.node, machine.frames, machine.handlers, machine.iterations
    store.loop, store.loop_guard, store.changes, store.journal = None, (), {}, None
    store.set_path((), ())
    machine.frames, machine.handlers, machine.iterations = [], [], []
    try:
        yield
    finally:
        store.loop, store.loop_guard, store.changes, store.journal = saved[2:]
        store.set_path(*saved[:2])
        machine.site, machine.node, machine.frames, machine.handlers, machine.iterations = place


def load(machine: Machine, module: Module) -> None:
    if module.is_loaded:
        return
    module.is_loaded = True
    machine.spend(len(module.text) // _BYTES_FOR_A_STEP)
    try:
        body = parsed(module.text, module.label).body
    except LrschedError as error:
        machine.unparsed.append(str(error))
        module.starred.append(Unknown(module.label, machine.site, path=module.name))  # all its names are unknown
        return
    with at_top_level(machine):
        calls.attempt(machine, lambda: machine.execute(body, Scope(module.names, module)), None)


def _model(machine: Machine, package: str) -> Module | None:
    files = machine.libraries.models.get(package)
    if not files:
        return None
    key = str(files[0])
    if key not in machine.modules:
        text = "\n".join(file.read_text() for file in files)
        machine.modules[key] = Module(package, package, None, text=text, is_model=True)
        load(machine, machine.modules[key])
    return machine.modules[key]


def has_used_model(machine: Machine, package: str) -> bool:
    return str(machine.libraries.models[package][0]) in machine.modules


def external(machine: Machine, path: str) -> Any:
    """What a dotted name from outside the project stands for."""
    if path in machine.libraries.natives:
        return machine.libraries.natives[path]
    if path not in machine.externals:
        parts = path.split(".")
        model = _model(machine, parts[0]) if len(parts) > 1 else None
        # A model names a thing by its last part, or by its last two where that would be ambiguous.
        names = ("__".join(parts[-2:]), parts[-1])
        own = [name for name in names if model and name in model.names and name not in model.borrowed]
        found = model.names[own[0]] if model and own else None
        if not own:
            is_object = len(parts) == 1 or (parts[-1][:1].isupper() and not parts[-1].isupper())
            found = Unknown(path, machine.site, path=path, package=parts[0], is_object=is_object)
        machine.externals[path] = found
    return machine.externals[path]


def _is_shadowed(machine: Machine, package: str) -> bool:
    """Whether Python would find the project's own module, beside the script, before a library of that name."""
    files = (
        folder / file for folder in machine.search_path[:1] for file in (f"{package}.py", f"{package}/__init__.py")
    )
    is_exempt = package in sys.stdlib_module_names or package in machine.libraries.never_followed
    return not is_exempt and any(project_file(machine, file) for file in files)


def is_modelled(machine: Machine, name: str) -> bool:
    package = name.partition(".")[0]
    return package in machine.libraries.models and not _is_shadowed(machine, package)


def module_named(machine: Machine, name: str, scope: Scope) -> Module | Any:
    is_library = scope.module.is_model or is_modelled(machine, name)
    module = None if is_library else _project_module(machine, name, machine.search_path)
    return module or external(machine, name)


def module_attribute(machine: Machine, module: Module, name: str) -> Any:
    load(machine, module)
    if name == "__dict__":
        return module.names
    found = if_set(machine.store.read(module.names, name))
    if isinstance(found, Imported):
        found = MISSING if found == (module, name) else resolved(machine, found)
    if found is MISSING and module.path and module.path.name == "__init__.py":
        found = _project_module(machine, name, [module.path.parent]) or MISSING
        if found is MISSING and not module.path.exists():  # a folder that only shares a library's name
            found = external(machine, f"{module.name}.{name}")
    return _starred(machine, module, name) if found is MISSING else found


def _starred(machine: Machine, module: Module, name: str) -> Any:
    """The name as a `from library import *` may have given it."""
    options = [external(machine, f"{library.path}.{name}") for library in reversed(module.starred)]
    return next((each for each in options if not isinstance(each, Unknown)), options[0] if options else MISSING)


def resolved(machine: Machine, imported: Imported) -> Any:
    machine.spend()
    found = module_attribute(machine, *imported)
    if found is MISSING and _is_lacking_from_copy(machine, *imported):
        return external(machine, f"{imported.module.name}.{imported.name}")
    return machine.unknown(imported.name) if found is MISSING else found


def _is_lacking_from_copy(machine: Machine, module: Module, name: str) -> bool:
    """Whether a folder with a modelled library's name has no word of a name, which must then be the library's."""
    if module.name not in machine.libraries.models or not module.path or module.path.name != "__init__.py":
        return False
    files = list(islice(module.path.parent.rglob("*.py"), _MAX_FILES_OF_COPY + 1))
    paths = (project_file(machine, file) for file in files)
    texts = (path and text_of_file(machine, path) for path in paths)
    return len(files) <= _MAX_FILES_OF_COPY and all(isinstance(text, str) and name not in text for text in texts)


def unbound_name(machine: Machine, name: str, module: Module) -> Any:
    natives = machine.libraries.natives
    if f"builtins.{name}" in natives:
        return natives[f"builtins.{name}"]
    if hasattr(builtins, name):
        return external(machine, f"builtins.{name}")
    return _starred(machine, module, name)


def import_modules(machine: Machine, node: ast.Import, scope: Scope) -> None:
    for alias in node.names:
        whole, package = module_named(machine, alias.name, scope), alias.name.partition(".")[0]
        value = whole if alias.asname else module_named(machine, package, scope)
        local_name = alias.asname or package
        machine.store.write(scope.outer.get(local_name, scope.names), local_name, value)
        scope.module.borrowed.add(local_name)
        _follow_if_unused(machine, whole, local_name, scope)
        _follow_registrations(machine, whole, node, scope)


def import_names(machine: Machine, node: ast.ImportFrom, scope: Scope) -> None:
    name = node.module or ""
    if node.level and scope.module.path:
        folder = scope.module.path.parents[min(node.level, len(scope.module.path.parents)) - 1]
        source = _project_module(machine, name, [folder]) or Unknown(name, machine.site, path=name or "a sibling")
    else:
        source = module_named(machine, name, scope)
    for alias in node.names:
        if alias.name == "*":
            _import_all(machine, source, scope)
            continue
        if not isinstance(source, Module):
            value = machine.attribute(source, alias.name)
        elif not source.is_loaded or (value := module_attribute(machine, source, alias.name)) is MISSING:
            value = Imported(source, alias.name)
        local_name = alias.asname or alias.name
        machine.store.write(scope.names, local_name, value)
        scope.module.borrowed.add(local_name)
        if isinstance(source, Module) and source.path and source.path.name == "__init__.py" and _is_main(scope):
            submodule = _project_module(machine, alias.name, [source.path.parent])
            _follow_if_unused(machine, submodule, local_name, scope)
    _follow_registrations(machine, source, node, scope)


def _follow_registrations(machine: Machine, source: Any, node: ast.stmt, scope: Scope) -> None:
    # What a module imports at its top level was looked at when that module itself was imported.
    if isinstance(source, Module) and scope.module.path and (_is_main(scope) or scope.function):
        from lrsched_cli.formats.python.registrations import follow_registrations

        follow_registrations(machine, ast.unparse(node), scope.module.path)


def _is_main(scope: Scope) -> bool:
    return scope.module.name == "__main__"


def _follow_if_unused(machine: Machine, module: Any, name: str, scope: Scope) -> None:
    """A module is followed when it is first used. One that the script never uses is imported for what it does."""
    if isinstance(module, Module) and _is_main(scope) and not re.search(rf"\b{name}\.", scope.module.text):
        load(machine, module)


def _import_all(machine: Machine, source: Any, scope: Scope) -> None:
    if isinstance(source, Unknown):
        scope.module.starred.append(source)
    elif isinstance(source, Module):
        load(machine, source)
        scope.module.starred += source.starred
        for name in [name for name in source.names if isinstance(name, str) and not name.startswith("_")]:
            machine.store.write(scope.names, name, machine.store.read(source.names, name))


def main_scope(machine: Machine, label: str, path: Path | None, text: str) -> Scope:
    module = Module("__main__", label, path, Cells({"__name__": "__main__"}), text, is_loaded=True)
    module.names.update({"__file__": str(path)} if path else {})
    machine.modules["__main__"] = module
    return Scope(module.names, module)
