"""mmengine's Python configs, which inherit from others by `_base_`. They are read as data, never run.

Dicts merge key by key, lists are replaced whole, and `_delete_=True` discards the inherited dict. A file may read and
change what it inherits, as `_base_.NAME` or `{{_base_.NAME}}`.

Source: mmengine 0.10.7, `mmengine/config/config.py`.
"""

import ast
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, find_beside, read_bytes, real
from lrsched_cli.formats.python.plain import read_names
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.values import brief
from lrsched_cli.sources.documents import PythonFile

_BASE, _DELETE, _AFTERWARDS = "_base_", "_delete_", "_base_afterwards"
_MAX_FILES = 100
_FROM_ENVIRONMENT = re.compile(r"""\{\{['"]?\s*\$\w+\s*:\s*([^\s'"{}]+)\s*['"]?\}\}""")
_WHOLE = "Pass the whole config, which mmengine writes to a run's work_dir."
# An inherited dict updates its own dicts key by key, and a plain one replaces them. Which this is cannot be seen.
_UPDATE = """
def _update(target, *sources, **values):
    for key, value in dict(*sources, **values).items():
        is_nested = isinstance(value, dict) and isinstance(target.get(key), dict)
        target[key] = nested_update() if is_nested else value
"""


@dataclass(frozen=True)
class InheritingFile(PythonFile):
    """A config, with all that it inherits."""

    # The names that a file sets anew and never uses, though a base has computed with its own value. Each with both.
    too_late: dict[str, tuple[Any, Any]] = field(default_factory=dict)


def read_inheriting(text: str, path: Path) -> InheritingFile:
    reading = _Reading([path], {})
    values = reading.merged(text, path, ())
    return InheritingFile(str(path), values, tuple(dict.fromkeys(reading.paths)), text=text, too_late=reading.too_late)


def laid_over(base: Any, over: Any) -> Any:
    """A value after a later one. A key that is a number picks an item of a list."""
    if not isinstance(over, dict):
        return over
    if type(base) is list and over and all(str(key).isdecimal() and int(key) < len(base) for key in over):
        return [laid_over(item, over[str(at)]) if str(at) in over else item for at, item in enumerate(base)]
    kept = base if isinstance(base, dict) and not over.get(_DELETE) else {}
    if kept is not base and base is not None and not over.get(_DELETE):
        return base  # what could not be worked out stays so
    return kept | {key: laid_over(kept.get(key), value) for key, value in over.items() if key != _DELETE}


@dataclass
class _Reading:
    paths: list[Path]
    too_late: dict[str, tuple[Any, Any]]
    used: set[str] = field(default_factory=set)  # the names with which some file has computed

    def merged(self, text: str, path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
        if real(path) in heirs or len(self.paths) > _MAX_FILES:
            raise LrschedError(f"{path}: _base_ leads in a circle, or to more than {_MAX_FILES} files. Check it.")
        tree = parsed(_FROM_ENVIRONMENT.sub(r"\1", text), str(path))
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.Name) and node.id == "read_base" for node in nodes):
            raise Unsupported(str(path), "found read_base(), which inherits by imports", _WHOLE)
        inherited: dict[str, Any] = {}
        for name in _take_bases(tree, path):
            self.paths.append(base := _found(name, path))
            text = as_text(read_bytes(base, MAX_CONFIG_BYTES), base) if base.stat().st_size else ""
            values = self.merged(text, base, (*heirs, real(path)))
            if repeated := next((key for key in values if key in inherited), None):
                raise LrschedError(f"{path}: two of its bases set {repeated}, and the run fails on that. Keep one.")
            inherited |= values
        names = _names(tree, nodes, path, inherited)
        inherited = names.pop(_AFTERWARDS)
        used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        for name, value in names.items():
            if name in self.used - used and type(value) in (int, float) and inherited.get(name, value) != value:
                self.too_late[name] = inherited[name], value
        self.used |= used
        return dict(laid_over(inherited, names))


def _take_bases(tree: ast.Module, path: Path) -> list[str]:
    """The files that `_base_` names. Its statement is removed, since the name then stands for their settings."""
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name("_base_")], value):
                tree.body.remove(statement)
                bases = read_names(f"bases = {ast.unparse(value)}", str(path)).get("bases")
                bases = bases if type(bases) is list else [bases]
                if not all(isinstance(base, str) and base.endswith(".py") for base in bases):
                    raise LrschedError(f"{path}: _base_ is {brief(bases)}: write out the paths of Python files.")
                return list(bases)
    return []


def _found(name: str, heir: Path) -> Path:
    """A base is beside its heir, or as PACKAGE::PATH among the configs of an installed package."""
    package, _, rest = name.rpartition("::")
    folders = [heir.parent]
    if package:
        spec = find_spec(package) if re.fullmatch(r"mm\w+", package) else None  # which does not import it
        folders = [Path(each, ".mim", "configs") for each in (spec and spec.submodule_search_locations) or ()]
    found = find_beside(str(folders[0] / rest), None) if folders and "\0" not in rest else None
    if found is None:
        raise LrschedError(f"{heir}: inherits from {brief(name)}, which was not found. {_WHOLE}")
    return found


def _names(tree: ast.Module, nodes: list[ast.AST], path: Path, inherited: dict[str, Any]) -> dict[str, Any]:
    """What a file sets, and what it leaves of the inherited settings."""
    modules = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    try:
        text = ast.unparse(_AsPlainDicts(modules).visit(tree))
    except RecursionError:
        raise LrschedError(f"{path}: the Python is nested too deeply.") from None
    names = read_names(f"{_UPDATE}\n{text}\n{_AFTERWARDS} = {_BASE}", str(path), {_BASE: inherited})
    if "*" in names or not isinstance(names.get(_AFTERWARDS), dict):
        raise LrschedError(f"{path}: only running its code would give its settings. {_WHOLE}")
    return {name: value for name, value in names.items() if name not in (*modules, "_update", _BASE)}


class _AsPlainDicts(ast.NodeTransformer):
    """Writes `{{_base_.a.b}}` and `_base_.a.b` as `_base_['a']['b']`. A config has no other objects but modules."""

    def __init__(self, modules: set[str]) -> None:
        self._modules = modules

    def visit_Set(self, node: ast.Set) -> Any:
        match node:
            case ast.Set([ast.Set([ast.Attribute() as inherited])]):
                return self.visit(inherited)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        method = node.func
        if not isinstance(method, ast.Attribute):
            return self.generic_visit(node)
        node.func = method.value
        self.generic_visit(node)
        if method.attr in ("update", "merge"):
            return ast.Call(ast.Name("_update"), [node.func, *node.args], node.keywords)
        node.func = ast.Attribute(node.func, method.attr)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        root = node.value
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id in self._modules:
            return node
        return ast.Subscript(self.visit(node.value), ast.Constant(node.attr), node.ctx)
