"""Follow a shell script's statements to the commands that it would run, without running any."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import (
    MAX_CONFIG_BYTES,
    as_text,
    confined_to,
    find_beside,
    project_folder,
    read_bytes,
    real,
)
from lrsched_cli.formats.shell.conditions import agreed, truth_of
from lrsched_cli.formats.shell.words import (
    NODE_WORK,
    START,
    Expander,
    Variables,
    for_parsing_again,
    is_known,
    readable,
    text_of,
    unknown,
)

_PARSE_WORK = 1000  # charged for each text, however short, so that a loop of evals meets the limit soon
_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NPROC_PER_NODE", "NNODES")
_ENVIRONMENT_SETUP = re.compile(r"activate|bashrc|profile|conda|modules?\b|set_?env", re.IGNORECASE)
# bash passes over a backslash that continues the last line, and the parser fails on it.
_IDLE_BACKSLASH = re.compile(r"(?<=[ \t])\\\s*\Z")


class Command(NamedTuple):
    """One command that a script would run, with its words expanded."""

    line: int
    words: list[str]
    environment: dict[str, str]  # the variables that say how many devices it gets
    unread_source: str | None  # a sourced file that could not be read, and so may set anything
    exported: dict[str, str]  # all that the script puts in its environment
    folder: str  # where it runs
    path: Path  # the script that it stands in
    holders: dict[str, str]  # for unknown text, the variable that holds it


def read_commands(text: str, path: Path, given: Mapping[str, str] = {}, taken: set[str] | None = None) -> list[Command]:
    """Every command that the script may run, in order.

    `given` has the user's values for its variables and arguments. The names of those it reads are added to `taken`.
    """
    script = _Script(path, given)
    if re.search(r"^#SBATCH", text, re.MULTILINE):
        nodes = re.search(r"^#SBATCH +(?:--nodes[ =]+|-N *)(\d+)\s", text, re.MULTILINE)
        script.shell.is_slurm_job = True
        script.shell.variables |= {name: [nodes[1]] for name in ("SLURM_NNODES", "SLURM_JOB_NUM_NODES") if nodes}
    try:
        script.run_text(text)
    except RecursionError:
        raise LrschedError(f"{path}: the script is nested too deeply, or calls itself.") from None
    if taken is not None:
        asked = script.shell.asked | script.exported
        taken |= {name for name in given if name in asked or (_is_argument(name) and any(map(_is_argument, asked)))}
    return script.commands


def _is_flag(node: Node) -> bool:
    """The parser takes `--name=value` at the start of a line for an assignment."""
    return node.type == "variable_assignment" and text_of(node).startswith("--")


def _is_argument(name: str) -> bool:
    return name == "@" or (name.isascii() and name.isdecimal() and len(name) < 3 and int(name) > 0)


def _arguments(given: Mapping[str, str]) -> list[str]:
    """The script's own arguments: all at once under "@", or each under its number."""
    numbered = {int(name): value for name, value in given.items() if name != "@" and _is_argument(name)}
    listed = dict(enumerate(given.get("@", "").split(), 1)) | numbered
    return [listed.get(number, unknown(f"${number}")) for number in range(1, max(listed, default=0) + 1)]


class _Script:
    def __init__(self, path: Path, given: Mapping[str, str]) -> None:
        self.path = path
        self.shell = Expander(str(path), given)
        self.shell.variables |= {"@": _arguments(given), **_own_name(path)}
        self.exported: set[str] = set()
        self.exports_all = False
        self.parser = Parser(Language(tree_sitter_bash.language()))
        self.commands: list[Command] = []
        self.functions: dict[str, Node] = {}

    def run_text(self, text: str) -> None:
        self.shell.spend(len(text) + _PARSE_WORK)
        text = _IDLE_BACKSLASH.sub("", text)
        self.run(self.parser.parse(text.encode()).root_node)

    def run(self, node: Node) -> None:
        self.shell.spend(NODE_WORK)
        match node.type:
            case "variable_assignment" if _is_flag(node):
                self._command(node)
            case "variable_assignment":
                self._assign(node)
            case "command":
                self._command(node)
            case "declaration_command":
                self._run_all(node.named_children)
                if re.match(r"export|declare -x", text_of(node)):
                    self.exported |= {text_of(child).partition("=")[0] for child in node.named_children}
            case "subshell":
                before = dict(self.shell.variables)
                self._run_all(node.named_children)
                self.shell.variables = before
            case "if_statement":
                self._choose(self._branches(node))
            case "case_statement":
                self._case(node)
            case "list" if len(node.children) == 3:
                left, sign, right = node.children
                self.run(left)
                truth = truth_of(left, self.shell)
                if sign.type == "||" and truth is not None:
                    truth = not truth
                self._choose([(truth, [right])])
            case "for_statement":
                self._loop(node)
            case "while_statement" if node.children[0].type == "while":
                # Even if the loop is entered, how often it runs is unknown.
                is_skipped = truth_of(node.named_children[0], self.shell) is False
                self._choose([(False if is_skipped else None, node.named_children)])
            case "while_statement" | "c_style_for_statement":
                self._choose([(None, node.named_children)])
            case "function_definition":
                self.functions[text_of(node.named_children[0])] = node.named_children[-1]
            case "unset_command":
                for child in node.named_children:
                    self.shell.variables[text_of(child)] = []
            case "binary_expression" | "postfix_expression" if re.match(r"\w+\s*([-+*/]?=|\+\+|--)", text_of(node)):
                self.shell.variables[text_of(node.children[0])] = [unknown(text_of(node))]
            case "ERROR":
                raise LrschedError(f"{self.path}: not valid shell at line {node.start_point.row + 1}. Correct it.")
            case "comment" | "test_command" | "heredoc_redirect" | "file_redirect":
                pass
            case _:
                self._run_all(node.named_children)

    def _run_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.run(node)

    def _assign(self, node: Node) -> None:
        target, value = node.children[0], node.child_by_field_name("value")
        name, variables = text_of(target).partition("[")[0], self.shell.variables
        old = variables.get(name, []) if node.children[1].type == "+=" else []
        self.exported |= {name} if self.exports_all else set()
        if self._is_overruled(name, node):
            variables[name] = [self.shell.given[name]]
        elif target.type == "subscript":
            variables[name] = [*variables.get(name, []), unknown(text_of(node))]
        elif value is not None and value.type == "array":
            items = [child for child in value.named_children if child.type != "comment"]
            variables[name] = [*old, *(word for item in items for word in self.shell.words(item))]
        else:
            variables[name] = ["".join(old[:1]) + (self.shell.text(value) if value else "")]
        self.shell.spend(sum(map(len, variables[name])))

    def _is_overruled(self, name: str, assignment: Node) -> bool:
        """The user's value takes the place of the script's, unless that is worked out from the one before."""
        written = text_of(assignment).removeprefix(name)
        if name not in self.shell.given or not written.startswith("="):
            return False
        return not re.search(rf"\b{re.escape(name)}\b", written)

    def _command(self, node: Node) -> None:
        words, exported = self._expanded(node)
        variables = self.shell.variables
        inline = [i + 2 for i, word in enumerate(words[:-2]) if word.endswith("sh") and words[i + 1] in ("-c", "-lc")]
        match words:
            case [] | ["echo" | "printf" | ":", *_]:
                pass
            case ["eval", *rest]:
                self._run_inline(" ".join(rest), node)
            case ["source" | ".", name, *_]:
                self._source(name)
            case ["cd" | "pushd", *_, target]:
                variables |= {"OLDPWD": variables["PWD"], "PWD": [self.shell.folder_after(target)]}
            case ["popd", *_]:
                variables |= {"OLDPWD": [unknown("popd")], "PWD": variables["OLDPWD"]}
            case ["shift"] | ["shift", "1" | "2" | "3" | "4" | "5" | "6" | "7" | "8" | "9"]:
                variables["@"] = variables["@"][int(words[1]) if words[1:] else 1 :]
            case ["set", "-a" | "+a" as switch]:
                self.exports_all = switch == "-a"
            case ["let" | "read", *rest]:
                variables |= {re.split(r"\W", word)[0]: [unknown(text_of(node))] for word in rest}
            case [name, *rest] if name in self.functions:
                outer, variables["@"] = variables["@"], rest
                self.run(self.functions[name])
                self.shell.variables["@"] = outer
            case _ if inline:
                self._run_inline(words[inline[0]], node)
            case _ if not self._started_other_script(words, exported):
                self._record(node, words, exported)

    def _expanded(self, node: Node) -> tuple[list[str], dict[str, str]]:
        """A command's words, and its environment."""
        variables = self.shell.variables
        self.shell.spend(len(self.exported))
        names = (*self.exported, *self.shell.given)
        exported = {name: variables[name][0] for name in names if variables.get(name)}
        words: list[str] = []
        for child in node.named_children if node.type == "command" else [node]:
            if child.type == "ERROR":
                self.run(child)
            elif _is_flag(child):
                words.append(text_of(child))
            elif child.type == "variable_assignment":
                name, value = text_of(child.children[0]), child.child_by_field_name("value")
                self.shell.asked.add(name)
                if not self._is_overruled(name, child):
                    exported[name] = self.shell.text(value) if value else ""
            elif child.type not in ("comment", "file_redirect", "herestring_redirect"):
                words += self.shell.words(child)
        return words, exported

    def _record(self, node: Node, words: list[str], exported: dict[str, str]) -> None:
        variables = self.shell.variables
        own = {name: variables[name][0] for name in _DEVICE_VARIABLES if variables.get(name)}
        devices = own | {name: exported[name] for name in _DEVICE_VARIABLES if name in exported}
        self.shell.spend(len(variables))
        holders = {
            readable(each[0]): name
            for name, each in reversed(variables.items())
            if len(each) == 1 and name.isidentifier() and each[0] == unknown(each[0])
        }
        line, folder = node.start_point.row + 1, "".join(variables["PWD"])
        self.commands.append(
            Command(line, words, devices, self.shell.unread_source, exported, folder, self.path, holders)
        )

    def _run_inline(self, text: str, node: Node) -> None:
        """Commands that are given as text stand on the line of the command that runs them."""
        before = len(self.commands)
        self.run_text(for_parsing_again(text))
        self.commands[before:] = [each._replace(line=node.start_point.row + 1) for each in self.commands[before:]]

    def _started_other_script(self, words: list[str], exported: Mapping[str, str]) -> bool:
        """Follow `bash other.sh ...`, if that script is in the project and runs any command."""
        name, *arguments = words[1:] if words[0] in ("bash", "sh", "sbatch") and words[1:] else words
        if not name.endswith((".sh", ".bash", ".slurm", ".sbatch")):
            return False
        outer, before = (self.path, self.shell.variables, self.exported), len(self.commands)
        with confined_to(project_folder(self.path.parent)):
            path = find_beside(self.shell.folder_after(name).removeprefix(f"{START}/"), self.path)
        if path is None or not path.stat().st_size:
            return False
        inherited = {key: [value] for key, value in exported.items()} | {"PWD": outer[1]["PWD"], "OLDPWD": [START]}
        self.path, self.exported = path, self.exported | (exported.keys() - self.shell.given.keys())
        self.shell.variables = inherited | {"@": arguments, **_own_name(path)}
        self.run_text(as_text(read_bytes(path, MAX_CONFIG_BYTES), path))
        self.path, self.shell.variables, self.exported = outer
        return len(self.commands) > before

    def _source(self, name: str) -> None:
        if _ENVIRONMENT_SETUP.search(name):
            return
        path = find_beside(name, self.path)
        if path:
            self.run_text(as_text(read_bytes(path, MAX_CONFIG_BYTES), path))
        else:
            self.shell.unread_source = readable(name)

    def _loop(self, node: Node) -> None:
        name = text_of(node.named_children[0])
        words = [word for child in node.children_by_field_name("value") for word in self.shell.words(child)]
        for word in [self.shell.given[name]] if name in self.shell.given else words:
            self.shell.variables[name] = [word]
            self.run(node.named_children[-1])

    def _branches(self, node: Node) -> list[tuple[bool | None, list[Node]]]:
        """The arms of an `if`, each with whether its condition holds."""
        if node.type == "else_clause":
            return [(True, node.named_children)]
        then = next((i for i, child in enumerate(node.children) if child.type == "then"), 0)
        tests = [child for child in node.children[:then] if child.is_named]
        rest = [child for child in node.children[then:] if child.is_named]
        clauses = [child for child in rest if child.type in ("elif_clause", "else_clause")]
        self._run_all(tests)
        own = (truth_of(tests[-1], self.shell) if tests else None, [child for child in rest if child not in clauses])
        return [own, *(branch for clause in clauses for branch in self._branches(clause))]

    def _case(self, node: Node) -> None:
        subject = self.shell.text(node.named_children[0])
        branches: list[tuple[bool | None, list[Node]]] = []
        for item in node.named_children[1:]:
            written = item.children_by_field_name("value")
            patterns = [self.shell.text(pattern) for pattern in written]
            matches = any(fnmatchcase(subject, pattern) for pattern in patterns)
            body = [child for child in item.named_children if child not in written]
            if patterns:
                branches.append((matches if is_known(subject) or "*" in patterns else None, body))
        self._choose(branches)

    def _choose(self, branches: Sequence[tuple[bool | None, list[Node]]]) -> None:
        """Run the first branch that holds. Where that cannot be known, run each and keep what they agree on."""
        before, outcomes = self.shell.variables, []
        for holds, body in [*branches, (True, [])]:
            if holds is not False:
                self.shell.spend(len(before))
                self.shell.variables = dict(before)
                self._run_all(body)
                if not (body and text_of(body[-1]).startswith("exit")):
                    outcomes.append(self.shell.variables)
            if holds:
                break
        self.shell.variables = agreed(outcomes or [before])


def _own_name(path: Path) -> Variables:
    return {name: [str(real(path.parent) / path.name)] for name in ("0", "BASH_SOURCE")}
