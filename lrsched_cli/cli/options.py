"""Options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import BadValue, brief
from lrsched_cli.sources.source import Overrides
from lrsched_cli.sources.spec.keys import FLAGS, Flag, Parser, known_key
from lrsched_cli.spelling import flag_name

Config = Annotated[
    Path | None,
    typer.Argument(
        metavar="CONFIG",
        show_default=False,
        help="A spec, config, script, notebook, launch script or folder. Default: ./lrsched.yaml, then ./config.yaml.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Explain = Annotated[bool, typer.Option("--explain", help="Say what was tried, and why each other cause lost.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a spec that exists.")]
Plot = Annotated[Path | None, typer.Option("--plot", metavar="FILE", help="Draw a figure: .png, .svg or .pdf.")]
Steps = Annotated[
    str | None,
    typer.Option("--steps", metavar="RANGES", help="Half-open ranges: 0:20, 0:1000:100, 500:, -5: (from T), 0,10,99."),
]
SpecOutput = Annotated[Path | None, typer.Option("--output", "-o", metavar="SPEC", help="Write the spec here.")]

_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
_SOURCE_FLAGS = {
    "call": Flag("EXPR", "A pasted constructor, function or scheduler class, in place of CONFIG."),
    "framework": Flag("NAME[@VERSION]", "Force a framework, or pick an older release's behaviour."),
    "deepspeed": Flag("FILE", "The DeepSpeed config that a Trainer config names, or none."),
    "set": Flag("NAME=VALUE", "A value that a script takes from outside, such as one of its options. Repeatable."),
    "pick": Flag("N|NAME", "One of several schedules: a stage, an optimizer, or a script of a folder."),
}


class Given(NamedTuple):
    """The schedule flags of one invocation."""

    overrides: Overrides
    call: str | None

    @property
    def keywords(self) -> dict[str, Any]:
        """As the API takes them."""
        given: dict[str, Any] = {
            "call": self.call,
            "framework": self.overrides.framework,
            "deepspeed": self.overrides.deepspeed,
        }
        given |= {"set": self.overrides.values or None, "pick": self.overrides.pick}
        return {**self.overrides.flags, **{key: value for key, value in given.items() if value is not None}}


def with_schedule_flags(*, sources: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the schedule flags. It receives them as its first argument, a `Given`."""
    flags = {**FLAGS, **(_SOURCE_FLAGS if sources else {})}

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(**arguments: Any) -> None:
            typed = {key: value for key in flags if (value := arguments.pop(key)) is not None}
            call, framework, deepspeed, pairs, pick = (typed.pop(key, None) for key in _SOURCE_FLAGS)
            function(
                Given(Overrides(typed, framework, deepspeed, named_values(pairs or (), "--set"), pick), call),
                **arguments,
            )

        parameters = list(inspect.signature(function).parameters.values())[1:]
        for key, flag in flags.items():
            names = [flag_name(key), flag.short] if flag.short else [flag_name(key)]
            option = typer.Option(*names, metavar=flag.metavar, help=flag.help, rich_help_panel="Schedule")
            annotation: Any = Annotated[list[str] | None, option] if key == "set" else Annotated[str | None, option]
            parameters.append(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        vars(command)["__signature__"] = inspect.Signature(parameters)  # which typer reads
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def named_values(pairs: Sequence[str], flag: str) -> dict[str, str]:
    """A flag's NAME=VALUE pairs. A name may be a call, so an `=` within brackets does not end it."""
    found = {}
    for pair in pairs:
        depths = accumulate(_BRACKETS.get(letter, 0) for letter in pair)
        split = next((place for place, depth in enumerate(depths) if pair[place] == "=" and depth == 0), 0)
        if not pair[:split].strip():
            raise LrschedError(f"{flag} is {brief(pair)}: write NAME=VALUE, such as epochs=10")
        found[pair[:split].strip()] = pair[split + 1 :].strip()
    return found


def targets(pairs: Sequence[str], allowed: Mapping[str, Parser]) -> dict[str, str]:
    """The `--to key=value` options."""
    found: dict[str, str] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        try:
            if not value.strip():
                raise BadValue("write key=value, such as workers=16")
            if (name := known_key(key, allowed)) in found:
                raise BadValue(f"{name} is set twice; keep one")
        except BadValue as error:
            raise LrschedError(f"--to is {brief(pair)}: {error}") from None
        found[name] = value.strip()
    return found
