"""Expand the words of a shell script from what the script itself sets. Nothing is run, and no environment is read.

Text that cannot be known stays in a word between two private-use marks, so it harms only what depends on it.
"""

from __future__ import annotations

import operator
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from lrsched_cli.errors import LrschedError

if TYPE_CHECKING:
    from tree_sitter import Node

Variables = dict[str, list[str]]  # a scalar is a list of one

_OPEN, _CLOSE, _SPACE = "\ue000", "\ue001", "\ue002"
_STAND_INS = {ord(sign): 0xE100 + ord(sign) for sign in "$`'\"\\;&|<>(){}[]#*?!="}
_SIGNS = {stand_in: sign for sign, stand_in in _STAND_INS.items()}
_MAX_WORK = 5_000_000  # in characters
NODE_WORK = 10  # charged for each visit to a node, so that an empty loop meets the limit too
_PATH_COMMANDS = ("cd ", "pwd", "dirname ", "realpath ", "readlink ")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if a >= 0 else -(-a // b),  # the shell rounds toward zero
    "%": lambda a, b: a % b if a >= 0 else -(-a % b),
    "**": lambda a, b: int(a ** min(b, 65)),
}


def unknown(text: str) -> str:
    """Text marked as standing for a value that cannot be known."""
    return _OPEN + re.sub(r"\s", _SPACE, readable(text)) + _CLOSE


def is_known(word: str) -> bool:
    """Whether no part of a word is marked as unknown."""
    return _OPEN not in word


def is_wholly_unknown(word: str) -> bool:
    """Whether a word both starts and ends with unknown text."""
    return word.startswith(_OPEN) and word.endswith(_CLOSE)


def unknown_parts(word: str) -> list[str]:
    """The stretches of a word that are marked as unknown, as they were written."""
    return [readable(part) for part in re.findall(f"{_OPEN}(.*?){_CLOSE}", word, re.DOTALL)]


def known_end(word: str) -> str:
    """What follows the last unknown stretch of a word."""
    return word.rpartition(_CLOSE)[2]


def readable(word: str) -> str:
    """A word without its marks, for a message."""
    return word.replace(_OPEN, "").replace(_CLOSE, "").replace(_SPACE, " ")


def for_parsing_again(text: str) -> str:
    """Expanded text as `eval` gets it. An unknown stretch only describes a value, so its signs are not the shell's."""
    return re.sub(f"{_OPEN}[^{_OPEN}{_CLOSE}]*{_CLOSE}", lambda stretch: stretch[0].translate(_STAND_INS), text)


def text_of(node: Node) -> str:
    """A node as the script wrote it."""
    return (node.text or b"").decode(errors="replace")


def _simple_commands(node: Node) -> list[Node]:
    """The commands of `a > file && b`."""
    if node.type not in ("list", "redirected_statement"):
        return [] if node.type == "file_redirect" else [node]
    return [command for child in node.named_children for command in _simple_commands(child)]


START = unknown("$PWD")  # the folder in which the script is started


class Expander:
    """Holds a script's variables and expands words with them."""

    def __init__(self, name: str, given: Mapping[str, str]) -> None:
        """`given` has the user's values: of variables, of arguments by their number, and of `$(...)` as written."""
        self.name = name
        self.given = given
        self.asked: set[str] = set()  # the names that the script has read
        self.variables: Variables = {"@": [], "PWD": [START], "OLDPWD": [START]}
        self.variables |= {name: [value] for name, value in given.items() if name.isidentifier()}
        self.unread_source: str | None = None  # a sourced file that was not found, and so may set anything
        self.is_slurm_job = False
        self._work = 0

    def spend(self, amount: int) -> None:
        """Count work, and refuse a script that takes too much."""
        self._work += amount
        if self._work > _MAX_WORK:
            raise LrschedError(f"{self.name}: the script expands past the limit of 5 MB. Keep only its launch command.")

    def words(self, node: Node) -> list[str]:
        """The arguments that one written word becomes."""
        words: list[str] = []
        is_open = False
        for text, splits in self._pieces(node, quoted=False):
            for part in re.split(r"(\s+)", text) if splits else [text]:
                if splits and not part.strip():
                    is_open = is_open and not part
                elif is_open:
                    words[-1] += part
                else:
                    words.append(part)
                    is_open = True
        return [word.translate(_SIGNS) for word in words]

    def text(self, node: Node) -> str:
        """A word where the shell does not split: in an assignment or a test."""
        return "".join(text for text, _ in self._pieces(node, quoted=False)).translate(_SIGNS)

    def integer(self, node: Node) -> int | None:
        """The value of an arithmetic expression, if it can be known."""
        self.spend(NODE_WORK)
        parts = node.named_children
        if node.type in ("arithmetic_expansion", "parenthesized_expression"):
            return self.integer(parts[0]) if len(parts) == 1 else None
        if node.type in ("binary_expression", "unary_expression"):
            sign = next((text_of(child) for child in node.children if not child.is_named), "")
            left, right = [0, *map(self.integer, parts)][-2:]
            if sign not in _ARITHMETIC or left is None or right is None or (right <= 0 and sign in ("/", "%", "**")):
                return None
            result = _ARITHMETIC[sign](left, right)
            return result if abs(result) < 2**63 else None
        is_name = node.type in ("variable_name", "word") and text_of(node).isidentifier()
        text = " ".join(self._lookup(text_of(node), None) or []) if is_name else self.text(node)
        # A leading zero would mean octal.
        return int(text) if re.fullmatch(r"\s*-?(0|[1-9][0-9]{0,17})\s*", text) else None

    def _pieces(self, node: Node, *, quoted: bool) -> list[tuple[str, bool]]:
        """The parts of a word, each with whether white space in it separates arguments."""
        source = text_of(node)
        self.spend(NODE_WORK + len(source))
        match node.type:
            case "concatenation" | "command_name":
                return [piece for child in node.children for piece in self._pieces(child, quoted=quoted)]
            case "string":
                return self._string(node)
            case "raw_string":
                return [(source[1:-1], False)]
            case "simple_expansion" | "expansion":
                items = self._expansion(node)
                self.spend(sum(len(item) + 1 for item in items))
                return [piece for item in items for piece in [(" ", True), (item, not quoted)]][1:]
            case "arithmetic_expansion":
                value = self.integer(node)
                return [(unknown(source) if value is None else str(value), False)]
            case "command_substitution" if source.strip() in self.given:
                self.asked.add(source.strip())
                return [(self.given[source.strip()], not quoted)]
            case "command_substitution" if (path := self._printed_path(node.named_children)) is not None:
                return [(path, False)]
            case "command_substitution" | "process_substitution" | "brace_expression" | "ansi_c_string":
                return [(unknown(source), False)]
        return [(re.sub(r"\\(.)", r"\1", source.replace("\\\n", "")), False)]

    def folder_after(self, target: str) -> str:
        """Where `cd target` leads."""
        if target == "-":
            return "".join(self.variables["OLDPWD"])
        if target.startswith("~"):
            return unknown("$HOME") + target[1:]
        return target if target.startswith(_OPEN) else posixpath.join("".join(self.variables["PWD"]), target)

    def _printed_path(self, nodes: list[Node]) -> str | None:
        """The output of the commands by which a script finds its own folder."""
        commands = [each for node in nodes for each in _simple_commands(node)]
        if not all(text_of(command).startswith(_PATH_COMMANDS) for command in commands):
            return None
        lines = [[word for child in command.named_children for word in self.words(child)] for command in commands]
        match [[word for word in line if not word.startswith("-")] for line in lines]:
            case [["pwd"]]:
                return "".join(self.variables["PWD"])
            case [["cd", path], ["pwd"]] | [["realpath" | "readlink", path]]:
                folder = self.folder_after(path)
                return posixpath.normpath(folder) if is_known(folder) else folder
            case [["dirname", path]] if is_known(path):
                return posixpath.dirname(path.rstrip("/")) or "."
        return None

    def _string(self, node: Node) -> list[tuple[str, bool]]:
        # The grammar leaves line breaks out of a string's children, so literal text is cut from the source.
        source, done = node.text or b"", 1
        pieces: list[tuple[str, bool]] = []
        expansions = [child for child in node.named_children if child.type != "string_content"]
        for child in [*expansions, None]:
            stop = child.end_byte - node.start_byte - len((child.text or b"").lstrip()) if child else len(source) - 1
            literal = source[done:stop].decode(errors="replace").replace("\\\n", "")
            if literal or not expansions:
                pieces.append((re.sub(r'\\(["$`\\])', r"\1", literal), False))
            if child:
                pieces += self._pieces(child, quoted=True)
                done = child.end_byte - node.start_byte
        return pieces

    def _expansion(self, node: Node) -> list[str]:
        source = text_of(node).strip()
        if source in ("$#", "${#}"):
            return [str(len(self.variables["@"]))]
        if rest := re.fullmatch(r"\$\{[@*]:([1-9][0-9]{0,8})(?::([0-9]{1,9}))?\}", source):
            return self.variables["@"][int(rest[1]) - 1 :][: int(rest[2]) if rest[2] else None]
        match = re.fullmatch(r"\$\{?(#?)(\w+|[@*])(?:\[([@*]|\d{1,9})\])?(?:(:?[-=+?])(.*))?\}?", source, re.DOTALL)
        if not match:
            return [unknown(source)]
        counts, name, index, sign, _ = match.groups()
        items = self._lookup("@" if name == "*" else name, index)
        if counts:
            return [str(len(items)) if items and index in ("@", "*") and all(map(is_known, items)) else unknown(source)]
        is_set = items is not None and (any(items) or not (sign or "").startswith(":"))
        action = (sign or "").removeprefix(":")
        if action == "+":
            return [self._alternative(node)] if is_set else []
        if action in ("-", "=") and not is_set:
            items = [self._alternative(node)]
            if action == "=":
                self.variables[name] = items
        return [unknown(f"${name}")] if items is None else items

    def _alternative(self, node: Node) -> str:
        """The word after the sign in ${NAME:-word} and its like."""
        return "".join(self.text(child) for child in node.named_children[1:])

    def _lookup(self, name: str, index: str | None) -> list[str] | None:
        self.asked.add(name)
        if name == "0":
            return self.variables.get(name)
        if name.isdecimal():
            position = int(name[:9]) - 1
            return self.variables["@"][position : position + 1] or None
        items = self.variables.get(name)
        if items is None and (self.unread_source or (self.is_slurm_job and name.startswith("SLURM_"))):
            return [unknown(f"${name}")]  # it may well be set, so a default does not apply
        if items is None or name == "@" or index in ("@", "*"):
            return items
        return items[int(index or 0) : int(index or 0) + 1]
