"""Turn the commands of a launch script into documents: their flags, over the config that they name."""

import re
from dataclasses import replace
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import find_beside
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.formats.shell.statements import Command, read_commands
from lrsched_cli.formats.shell.words import is_known, is_wholly_unknown, readable
from lrsched_cli.formats.values import Unresolved, brief, key_name
from lrsched_cli.sources.documents import Document, read_file
from lrsched_cli.sources.launch.processes import LAUNCHER, launcher_settings, passed_on, processes

_PROGRAMS = re.compile(r"(.*/)?([^/]+\.py|python[\d.]*|llamafactory-cli|lmf|axolotl|trl|swift|megatron|tune|litgpt)")
_HOUSEKEEPING = ("cp", "mv", "rm", "cat", "ls", "ln", "sed", "git", "pip", "chmod", "mkdir", "tee")
_OTHER_JOBS = re.compile(
    r"(llamafactory-cli|lmf|axolotl|trl)[ .](cli\.)?(export|chat|eval|api|web|preprocess|merge|infer|vllm)"
)
_CONFIG_SUFFIXES = (*SYNTAX_BY_SUFFIX, ".py")
_CONFIG_FLAG = re.compile(r"(job\.|train(ing)?_|yaml_)?(config|cfg|args)(_file|_path)?")
_MAY_HOLD_SCHEDULE = re.compile(r"\$\(|`|lr|sched|warm|train|optim|hyper|hparam|deepspeed|ds_", re.IGNORECASE)
_SCHEDULE_FLAG = re.compile(r"--\S*(lr|learning|warm|max.steps|epochs|train.(iters|samples|batch)|accum|deepspeed)")


def launches(script: Document) -> list[Document]:
    """A document for each distinct command that may start a training."""
    commands = read_commands(script.text, script.paths[0])
    for command in commands:
        if command.words[0].startswith("--") and _SCHEDULE_FLAG.search(" ".join(command.words)):
            raise LrschedError(
                f"{script.name}: line {command.line} starts with {brief(command.words[0])}, so it is cut off from its "
                "command and the run would not get it. Look above it for a comment, or a space after a backslash."
            )
    distinct = {tuple(command.words): command for command in commands if _may_train(command.words)}
    if len(distinct) > 1000:
        raise LrschedError(f"{script.name}: more than 1,000 commands. Keep only the one that starts the run.")
    documents = [_document(script, command, len(distinct) > 1) for command in distinct.values()]
    trainings = [
        each for each in documents if each.has("do_train", "learning_rate") or not each.has("do_eval", "do_predict")
    ]
    return trainings or documents


def _may_train(words: list[str]) -> bool:
    if words[0] in _HOUSEKEEPING or words[0].startswith("--") or _OTHER_JOBS.search(" ".join(words)):
        return False
    return any(LAUNCHER.fullmatch(word) or _PROGRAMS.fullmatch(word) or word.startswith("--") for word in words)


def _document(script: Document, command: Command, is_one_of_many: bool) -> Document:
    name = f"{script.name}, line {command.line}" if is_one_of_many else script.name
    before, after = _launcher_and_program(command.words)
    launcher_flags, _, launcher_loose = _split(before)
    launcher = replace(launcher_settings(launcher_flags, script.paths[0]), loose=tuple(launcher_loose))
    flags, program, loose = _split(after)
    for text in loose:
        if "--" not in text and (command.unread_source or _MAY_HOLD_SCHEDULE.search(text)):
            cause = f"{command.unread_source}, which was not found," if command.unread_source else "the script"
            flags["*"] = Unresolved(f"{text} may hold more flags, and {cause} does not give its value")
    base = Document(name, "shell")
    named = _named_config(flags, program)
    if named is not None:
        path = find_beside(named, script.paths[0]) if isinstance(named, str) else None
        if path is None:
            flags["*"] = Unresolved(f"the command reads its settings from {named}, which was not found")
        else:
            base = read_file(path)
    return replace(
        base.with_values(passed_on(launcher) | flags),
        name=name,
        paths=(*script.paths, *base.paths, *launcher.paths),
        program=tuple(map(readable, program)),
        processes=processes(launcher, command),
        loose=tuple(loose),
    )


def _launcher_and_program(words: list[str]) -> tuple[list[str], list[str]]:
    """The words for a launcher, and those from the program's name on. If that name is unknown, both are all."""
    start = next((i for i, word in enumerate(words) if LAUNCHER.fullmatch(word)), None)
    later = range(0 if start is None else start + 1, len(words))
    end = next((i for i in later if _PROGRAMS.fullmatch(words[i]) or words[i] in ("-m", "--module")), None)
    # Schedule flags before that name show that it is only some flag's value.
    if end is None or any(
        _SCHEDULE_FLAG.match(word) and not re.search("accum|deepspeed", word) for word in words[:end]
    ):
        return words[start:], words
    return ([] if start is None else words[start:end]), words[end:]


def _split(words: list[str]) -> tuple[dict[str, Any], list[str], list[str]]:
    """Flags with their values, the other words, and unknown words that stand where a flag could."""
    groups: list[tuple[str, list[str]]] = []
    program: list[str] = []
    loose: list[str] = []
    takes_values = False
    for word in words:
        if (word.startswith("--") and len(word) > 2) or word == "-b":  # timm's short name for --batch-size
            flag, equals, value = word.partition("=")
            groups.append(("batch_size" if flag == "-b" else key_name(flag), [value] if equals else []))
            takes_values = not equals
        elif is_wholly_unknown(word) and ("--" in word or not takes_values or groups[-1][1]):
            loose.append(readable(word))
        elif takes_values and not word.endswith(".py") and not re.match(r"-[a-z]", word):
            groups[-1][1].append(word)
            takes_values = not word.endswith(_CONFIG_SUFFIXES)
        else:
            program.append(word)
            takes_values = False
    return {flag: _value(values) for flag, values in groups}, program, loose


def _value(words: list[str]) -> Any:
    if not all(map(is_known, words)):
        return Unresolved(readable(" ".join(words)))
    return words[0] if len(words) == 1 else words or True


def _named_config(flags: dict[str, Any], program: list[str]) -> Any:
    scripts = [word for word in program if word.endswith(".py")]
    files = [word for word in program if word.endswith(_CONFIG_SUFFIXES) and word not in scripts[:1]]
    # Under any name but --config, a JSON file or a folder is likelier to be the model's config than the run's.
    flagged = [
        value
        for flag, value in flags.items()
        if (flag == "config" and value is not True)
        or (_CONFIG_FLAG.fullmatch(flag) and str(value).endswith((".yaml", ".yml", ".toml", ".py")))
    ]
    named = next(iter(flagged + files), None)
    # LLaMA-Factory takes overrides as key=value after its config.
    if files:
        pairs = (word.partition("=") for word in program[program.index(files[0]) :] if "=" in word)
        flags |= {key_name(key): _value([value]) for key, _, value in pairs}
    return readable(named) if isinstance(named, str) else named
