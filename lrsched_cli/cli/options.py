"""Options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import BadValue, brief
from lrsched_cli.sources.source import Overrides
from lrsched_cli.sources.spec.keys import Parser, known_key
from lrsched_cli.spelling import flag_name

Config = Annotated[
    Path | None,
    typer.Argument(
        metavar="CONFIG",
        show_default=False,
        help="A spec, or a framework's config or launch script. Default: ./lrsched.yaml, then ./config.yaml.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a spec that exists.")]
Plot = Annotated[Path | None, typer.Option("--plot", metavar="FILE", help="Draw a figure: .png, .svg or .pdf.")]
Steps = Annotated[
    str | None,
    typer.Option("--steps", metavar="RANGES", help="Half-open ranges: 0:20, 0:1000:100, 500:, -5: (from T), 0,10,99."),
]
SpecOutput = Annotated[Path | None, typer.Option("--output", "-o", metavar="SPEC", help="Write the spec here.")]

# Each flag's placeholder and help, then any short name.
_SPEC_FLAGS = {
    "peak": ("RATE", "The highest rate."),
    "floor": ("RATE", "The lowest rate, or a share of the peak such as 10%."),
    "warmup": ("LENGTH", "Updates, or 2%, '3 epochs', '5M examples', '300B tokens'.", "-W"),
    "total": ("LENGTH", "The run's length.", "-T"),
    "decay": ("NAME", "cosine, linear, constant, step, polynomial, exponential, inverse_sqrt or one_minus_sqrt."),
    "gamma": ("FACTOR", "For step and exponential decay."),
    "every": ("LENGTH", "The distance over which gamma applies."),
    "update_zero": ("START", "The rate of update 0: zero, increment, or a rate."),
    "batch_size": ("N", "Examples per microbatch on one worker."),
    "accumulation": ("N", "Microbatches per update.", "-K"),
    "workers": ("N", "Data-parallel workers; with model parallelism, all processes."),
    "dataset_size": ("N", "Training examples, after any split, filter or packing."),
    "sequence_length": ("N", "Tokens per example."),
    "weight_decay": ("FACTOR", "Decoupled weight decay."),
}
_SOURCE_FLAGS = {
    "call": ("EXPR", "A pasted PyTorch, optax or Keras constructor, in place of CONFIG."),
    "framework": ("NAME[@VERSION]", "Force a framework, or pick an older release's behaviour."),
    "deepspeed": ("FILE", "The DeepSpeed config that a Trainer config names, or none."),
}


class Given(NamedTuple):
    """The schedule flags of one invocation."""

    overrides: Overrides
    call: str | None


def with_schedule_flags(*, sources: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the schedule flags. It receives them as its first argument, a `Given`."""
    flags = {**_SPEC_FLAGS, **(_SOURCE_FLAGS if sources else {})}

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(**arguments: Any) -> None:
            typed = {key: value for key in flags if (value := arguments.pop(key)) is not None}
            call, framework, deepspeed = (typed.pop(key, None) for key in _SOURCE_FLAGS)
            function(Given(Overrides(typed, framework, deepspeed), call), **arguments)

        parameters = list(inspect.signature(function).parameters.values())[1:]
        for key, (metavar, text, *short) in flags.items():
            option = typer.Option(flag_name(key), *short, metavar=metavar, help=text, rich_help_panel="Schedule")
            annotation = Annotated[str | None, option]
            parameters.append(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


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
