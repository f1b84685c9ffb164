"""How OpenMMLab's `tools/` start a config and change it, and the changes that give a new plan.

Source: MMDetection 3.3.0, `tools/train.py`, `dist_train.sh` and `slurm_train.sh`, which its sister projects share.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.core.plan import Plan
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import Unresolved, brief
from lrsched_cli.sources.composing import after
from lrsched_cli.sources.documents import Document, LaunchCommand

_ASSIGNMENT = re.compile(r"(\w+(?:\.\w+){0,20})=(.*)", re.DOTALL)
_CONFIG_LINE = re.compile(
    r"^(_base_ *=|with read_base\(|(optim_wrapper|param_scheduler) *= *(dict\(|[\[{])|lr_config *= *dict\(\s*policy)",
    re.M,
)
_RUNNER = re.compile(r"Runner[(.]")


def expanded(words: Sequence[str], environment: Mapping[str, str]) -> list[str] | None:
    """The command that one of the starter scripts runs."""
    if (arguments := after(words, "dist_train.sh")) and len(arguments) > 1:
        (config, devices, *rest), nodes = arguments, environment.get("NNODES", "1")
    elif (arguments := after(words, "slurm_train.sh")) and len(arguments) > 2:
        # The projects differ in their default of GPUS, and in whether a work folder follows the config.
        (_, _, config, *rest), devices, nodes = arguments, environment.get("GPUS", "auto"), "1"
    else:
        return None
    if not config.endswith(".py"):
        return None
    program = words[-len(arguments) - 1].rpartition("/")[0] or "."
    launcher = ["torchrun", f"--nnodes={nodes}", f"--nproc_per_node={devices}"]
    return [*launcher, f"{program}/train.py", config, "--launcher", "pytorch", *rest]


def python_config(text: str, path: Path) -> Document | None:
    """A config that may inherit, and keeps its settings in nested dicts. With a runner, it is a script."""
    if not _CONFIG_LINE.search(text) or _RUNNER.search(text):
        return None
    from lrsched_cli.sources.frameworks.mmengine.bases import read_inheriting

    return read_inheriting(text, path)


def only_tests(document: Document) -> bool:
    """Whether a command hands the config to a tool that does not train."""
    programs = document.program if isinstance(document, LaunchCommand) else ("train",)
    return not any("train" in word.rpartition("/")[2] for word in programs if not word.endswith(document.config.name))


def is_distributed(document: Document) -> bool:
    """Without `--launcher`, a command has one process, however many devices it sees."""
    return not isinstance(document, LaunchCommand) or document.get("launcher") not in (None, "none")


def with_options(document: Document) -> Document:
    """The config after `--cfg-options` and `--auto-scale-lr`. The dotted keys of a new plan come last."""
    from lrsched_cli.sources.frameworks.mmengine.bases import laid_over

    options: dict[str, Any] = {}
    if isinstance(document, LaunchCommand):
        given = document.values.get("cfg_options", [])
        words = given.text.split() if isinstance(given, Unresolved) else given if type(given) is list else [given]
        # A value that ends like a file's name ends the flag's own words.
        for word in [*words, *(filter(_ASSIGNMENT.fullmatch, document.program) if words else ())]:
            if not (match := _ASSIGNMENT.fullmatch(str(word))):
                raise LrschedError(f"{document.name}: --cfg-options has {brief(word)}. Write it out as key=value.")
            options[match[1]] = _value(match[2])
        if document.values.get("auto_scale_lr") is True:
            document = document.with_values({"auto_scale_lr": document.config.values.get("auto_scale_lr")})
            options["auto_scale_lr.enable"] = True
    settings = {key: value for key, value in document.values.items() if "." not in key}
    dotted = {key: value for key, value in document.values.items() if "." in key}
    for key, value in (options | dotted).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = laid_over(settings, value)
    return replace(document, values=settings)


def _value(text: str) -> Any:
    from lrsched_cli.formats.python.plain import read_names

    if "$" in text or "`" in text:
        return Unresolved(text)
    if text.lower() in ("true", "false", "none"):
        return {"true": True, "false": False}.get(text.lower())
    if re.fullmatch(r"[\[(]?[\d\s.,eE+-]*[\])]?", text):
        try:
            return read_names(f"value = {text}", "--cfg-options").get("value", text)
        except LrschedError:
            return text
    return text


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """The keys for a plan, as `--cfg-options` takes them. Lengths in epochs stay as they are."""
    config, batch = with_options(document), plan.batches.stages[-1]
    keys: dict[str, Any] = {"train_dataloader.batch_size": batch.batch_size}
    if config.has("optim_wrapper.accumulative_counts") or batch.accumulation != 1:
        keys["optim_wrapper.accumulative_counts"] = batch.accumulation
    keys["optim_wrapper.optimizer.lr"] = plan.peak
    if config.get("auto_scale_lr.enable"):
        keys["auto_scale_lr.enable"] = False
    if config.has("train_cfg.max_iters"):
        keys["train_cfg.max_iters"] = plan.final_total * (batch.accumulation or 1)
    entries = config.get("param_scheduler")
    for index, entry in enumerate(entries if type(entries) is list else ()):
        lengths = {} if entry.get("by_epoch", True) else _lengths(entry, plan)
        keys |= {f"param_scheduler.{index}.{name}": new for name, new in lengths.items() if new != entry.get(name, 0)}
    return keys


def _lengths(entry: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """For an entry that counts iterations. A line or a power arrives one before its `end`."""
    (start, end), kind = map(math.ceil, plan.decay_span), entry.get("type")
    if kind == "LinearLR" and entry.get("start_factor", 0) < entry.get("end_factor", 1):
        return {"end": math.ceil(plan.warmup) + 1}
    if kind == "MultiStepLR":
        return {"begin": 0, "end": plan.final_total, "milestones": [math.ceil(each) for each in plan.milestones]}
    if kind == "CosineAnnealingLR":
        return {"begin": start, "end": end + (end < plan.final_total), "T_max": end - start}
    return {"begin": start, "end": end + 1} if kind in ("PolyLR", "LinearLR") else {}
