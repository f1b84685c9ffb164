"""mmengine's Python configs, alone or as `tools/train.py` and `tools/dist_train.sh` start them.

Its iterations i count microbatches: L = ceil(ceil(N / w) / b) in an epoch, and I = max_epochs L or max_iters in all.
With K = accumulative_counts, T = ceil(I / K), and update t applies the rate of i = min((t + 1) K, I) - 1.
That rate starts as the optimizer's, times b w / base_batch_size with `auto_scale_lr`. Each entry of `param_scheduler`
then edits it once an epoch, or with `by_epoch=False` once an iteration: see `entries.py`.

Source: mmengine 0.10.7, `mmengine/runner/runner.py` and `mmengine/hooks/param_scheduler_hook.py`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, PythonFile
from lrsched_cli.sources.frameworks.clocks import MAX_TICKS
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.frameworks.mmengine import commands
from lrsched_cli.sources.frameworks.mmengine.entries import TYPES, Edits, Span, rates_at
from lrsched_cli.sources.frameworks.mmengine.offsets import report_early_end, report_milestones
from lrsched_cli.sources.source import Logging, Origin

_ENTRIES, _RATE, _SIZE = "param_scheduler", "optim_wrapper.optimizer.lr", "train_dataloader.batch_size"
_ACCUMULATION = "optim_wrapper.accumulative_counts"
_LOOPS = {"EpochBasedTrainLoop": True, "IterBasedTrainLoop": False}  # whether each goes by epochs
_PACKAGES = ("mmdet", "mmdet3d", "mmseg", "mmpretrain", "mmpose", "mmaction", "mmrotate", "mmocr")
_MAX_ENTRIES = 100
_NEAR_PEAK = 0.9  # a short warmup over a long decay comes closer to P than this
_SCHEDULE_NAME = re.compile(r"(^|_)(lr|epochs?|iters?|batch_size)(_|$)")


class _Run(NamedTuple):
    microbatches: int
    epochs: int | None  # None if the loop has no epochs
    epoch_length: int  # in microbatches; all of them if the loop has no epochs
    batches: Batches


def recognises(document: Document) -> bool:
    """By its sections. mmcv's older `lr_config` is claimed only to be refused."""
    is_config = isinstance(document.config, PythonFile) and document.has(_ENTRIES, "optim_wrapper", "lr_config.policy")
    return is_config and not commands.only_tests(document)


def read(reader: KeyReader) -> Schedule:
    """The schedule of the optimizer's own rate, which its log calls `base_lr` where groups differ."""
    from lrsched_cli.core.from_rates import schedule_from_rates

    # A file keeps its helpers' variables beside its settings, and only the sections count.
    reader.notes.consulted |= reader.document.values.keys()
    reader = reader.within(commands.with_options(reader.document))
    _refuse_other_loops(reader)
    run = _run(reader)
    peak = _peak(reader, run.batches.first)
    entries = _entries(reader, run, peak)
    accumulation = run.batches.first.accumulation or 1
    last = np.minimum(np.arange(accumulation, run.microbatches + accumulation, accumulation), run.microbatches) - 1
    rates = rates_at(last, peak, entries)
    fitted = schedule_from_rates(rates, run.batches)
    _report(reader, fitted, entries, float(rates.max()) / peak)
    if entries:
        reader.origins.update(dict.fromkeys(("warmup", "decay", "floor"), Origin("key", _ENTRIES)))
    weight_decay = reader.optional("optim_wrapper.optimizer.weight_decay", values.non_negative, role="weight_decay")
    return replace(fitted, peak=peak, weight_decay=weight_decay)


def _kind(reader: KeyReader, key: str, kinds: Sequence[str]) -> str:
    """A class among these, without the name of the package that registers it. The first is the default."""
    name = reader.read(key, str, kinds[0]).rpartition(".")[2]
    if name not in kinds:
        reader.unsupported(key)
    return name


def _refuse_other_loops(reader: KeyReader) -> None:
    document = reader.document
    if not document.has("optim_wrapper") and document.has("lr_config"):
        raise Unsupported(document.name, "found lr_config, and so a config of mmcv 1.x")
    if not isinstance(document.get("train_cfg"), dict):
        reader.refuse("train_cfg", "pass a config that trains")
    if not document.has("optim_wrapper.optimizer", _RATE):
        raise Unsupported(document.name, "found no optim_wrapper.optimizer, or several optimizers")
    _kind(reader, "runner_type", ("Runner",))
    _kind(reader, "optim_wrapper.type", ("OptimWrapper", "AmpOptimWrapper", "ApexOptimWrapper"))
    _kind(reader, "default_hooks.param_scheduler.type", ("ParamSchedulerHook",))
    if _ENTRIES in document.keys_under("default_hooks") and not document.has(f"default_hooks.{_ENTRIES}"):
        raise Unsupported(document.name, f"found default_hooks.{_ENTRIES} = None")
    hooks = document.get("custom_hooks")
    for hook in hooks if type(hooks) is list else ():
        if isinstance(hook, dict) and re.search(r"L[Rr]|Schedul", str(hook.get("type"))):
            raise Unsupported(document.name, f"found the hook {values.brief(hook['type'])}, which may set the rate")


def _run(reader: KeyReader) -> _Run:
    document = reader.document
    if commands.is_distributed(document) or "workers" in reader.flags:
        workers = reader.workers()
    else:
        workers, reader.origins["workers"] = 1, Origin("rule", "no --launcher")
    size = reader.optional(_SIZE, values.positive_count, None, "batch_size")
    accumulation = reader.read(_ACCUMULATION, values.positive_count, 1, "accumulation")
    batches = reader.batches(Stage(batch_size=size, accumulation=accumulation, workers=workers))
    if document.has("train_cfg.type"):
        by_epoch = _LOOPS[_kind(reader, "train_cfg.type", tuple(_LOOPS))]
    else:
        by_epoch = reader.read("train_cfg.by_epoch", values.boolean)
    key = "train_cfg.max_epochs" if by_epoch else "train_cfg.max_iters"
    length = _epoch_length(reader, batches) if by_epoch else 1
    if total := reader.length("total", batches):
        microbatches = total * accumulation
    else:
        stated = reader.read(key, values.positive_count)
        microbatches = stated * length
        reader.derive("total", key)
        if by_epoch or accumulation > 1:
            iterations = f"{stated:,} x {length:,}" if by_epoch else f"{stated:,}"
            reader.explain("total", f"{iterations} iterations, {accumulation} in an update")
    if microbatches > MAX_TICKS:
        reader.refuse(key, f"that gives {microbatches:,} iterations, past the limit of {MAX_TICKS:,}")
    if by_epoch:
        # Updates span the ends of epochs, so no one number of them need make an epoch.
        is_even = not length % accumulation
        batches = replace(batches, stated_epoch=length // accumulation) if is_even else Batches(batches.stages)
        return _Run(microbatches, ceil_div(microbatches, length), length, batches)
    return _Run(microbatches, None, microbatches, batches)


def _epoch_length(reader: KeyReader, batches: Batches) -> int:
    """The microbatches in an epoch."""
    stage, loader = batches.first, "train_dataloader"
    if stage.accumulation == 1 and (stated := reader.flag("updates_per_epoch")):
        return int(stated)
    if reader.document.has(f"{loader}.num_batch_per_epoch"):
        reader.unsupported(f"{loader}.num_batch_per_epoch")
    usual = {"sampler": ("DefaultSampler", "RepeatAugSampler"), "batch_sampler": ("AspectRatioBatchSampler",)}
    for part, kinds in usual.items():
        key = f"{loader}.{part}.type"
        if stage.accumulation != 1:
            _kind(reader, key, kinds)
        elif (name := reader.read(key, str, kinds[0])).rpartition(".")[2] not in kinds:
            reader.need("updates_per_epoch", f"{values.brief(name)} sets the length of an epoch")
            return STAND_IN
    wrapper = reader.document.get(f"{loader}.dataset.type")
    repeats = f", of the whole {wrapper}" if wrapper in ("RepeatDataset", "ClassBalancedDataset") else ""
    reader.need_batch(batches, f"the config counts epochs{repeats}", dataset=True)
    examples = reader.flag("dataset_size") or STAND_IN
    share, size = ceil_div(examples, stage.workers or 1), stage.batch_size or 1
    keys = (f"{loader}.drop_last", f"{loader}.batch_sampler.drop_last")
    drops_last = any(reader.read(key, values.boolean, False) for key in keys)
    return max(share // size, 1) if drops_last else ceil_div(share, size)


def _peak(reader: KeyReader, stage: Stage) -> float:
    peak = reader.read(_RATE, values.positive, role="peak")
    if "peak" in reader.flags or not reader.read("auto_scale_lr.enable", values.boolean, False):
        return peak
    reader.need_batch(Batches((stage,)), "auto_scale_lr scales the rate by the batch")
    base = reader.read("auto_scale_lr.base_batch_size", values.positive)
    batch = (stage.batch_size or 1) * (stage.workers or 1)
    reader.explain("peak", f"{peak:g} x {batch} / {base:g}, by auto_scale_lr")
    if stage.accumulation != 1:
        found = f"auto_scale_lr scales by a batch of {batch}, and ignores accumulative_counts = {stage.accumulation}."
        reader.report("ignored_key", f"{found} To count it, divide base_batch_size by it.")
    return peak * (batch / base)


def _entries(reader: KeyReader, run: _Run, peak: float) -> list[tuple[Span, Edits]]:
    listed = reader.document.get(_ENTRIES) or []
    listed = listed if type(listed) is list else [listed]
    if len(listed) > _MAX_ENTRIES or not all(isinstance(each, dict) for each in listed):
        reader.refuse(_ENTRIES, f"write it out as a list of up to {_MAX_ENTRIES} dicts")
    entries: list[tuple[Span, Edits]] = []
    titles = []
    for index, settings in enumerate(listed):
        section = f"{_ENTRIES}.{index}"
        document = Document(f"{reader.document.name}: {section}", settings)
        entry = reader.within(document, section=f"{section}.", keep_flags=False)
        kind = re.fullmatch(r"(?:\w+\.)?(\w+?)(LR|Momentum|ParamScheduler)", entry.read("type", str)[:200])
        if kind and (kind[2] == "Momentum" or entry.read("param_name", str, "lr") != "lr"):
            continue
        if not (kind and kind[1] in TYPES):
            entry.unsupported("type")
        span = _span(entry, reader, run)
        if sum(each.ticks for each, _ in entries) + span.ticks > 2 * MAX_TICKS:
            reader.refuse(_ENTRIES, f"its entries make more than {2 * MAX_TICKS:,} edits in all")
        edits = TYPES[kind[1]](entry, span, peak)
        entries.append((span, edits))
        if edits.floor == peak:
            found = f"{section} decays to {peak:g}, which is the optimizer's own rate."
            entry.report("decay_unfinished", f"{found} Lower eta_min: an inherited one does not follow a new lr.")
        titles.append(f"{section} ({kind[0]})")
        _report_entry(entry, titles[-1], span, edits, run)
        report_milestones(entry, titles[-1], span, edits, run.microbatches)
    handovers = [run.microbatches, *(span.begin * span.period for span, _ in entries)]
    for title, (span, edits) in zip(titles, entries, strict=True):
        report_early_end(reader, title, span, edits, handovers)
    return entries


def _span(entry: KeyReader, reader: KeyReader, run: _Run) -> Span:
    by_epoch = entry.read("by_epoch", values.boolean, True)
    is_converted = entry.read("convert_to_iter_based", values.boolean, False)
    if is_converted and not by_epoch:
        entry.refuse("convert_to_iter_based", "mmengine refuses it with by_epoch=False. Remove one of the two")
    if entry.read("last_step", values.integer, -1) != -1:
        entry.unsupported("last_step")
    if is_converted:
        scale, period = run.epoch_length if run.epochs else _epoch_length(reader, run.batches), 1
    else:
        scale, period = 1, run.epoch_length if by_epoch else 1
    parse: Callable[[object], float] = values.non_negative if is_converted else values.count
    defaults: dict[str, float] = {"begin": 0, "end": (run.epochs or 1) if by_epoch else run.microbatches}
    written = [entry.read(key, parse, default) for key, default in defaults.items()]
    begin, end = (int(each * scale) for each in written)
    if end <= begin:
        entry.refuse("begin", "mmengine needs it below end, which by default is the run's length")
    return Span(begin, end, max(0, min(end, ceil_div(run.microbatches, period)) - begin), period, scale)


def _report_entry(entry: KeyReader, title: str, span: Span, edits: Edits, run: _Run) -> None:
    by_epoch = entry.read("by_epoch", values.boolean, True) and not entry.document.get("convert_to_iter_based")
    unit, needed = "epoch" if by_epoch else "iteration", span.begin + edits.length
    # A drop that is due just as the run ends was meant to come earlier, if the entry's begin has delayed it.
    is_delayed_drop = "Step" in title and span.begin > 0
    if by_epoch and run.epochs is None:
        found = f"{title} steps once an epoch, and IterBasedTrainLoop has none, so it never moves."
        entry.report("never_stepped", f"{found} Set by_epoch=False.")
    elif by_epoch and "by_epoch" not in entry.document.values and needed > 2 * (run.epochs or 1):
        found = f"{title} counts epochs, so it needs {needed:,.0f} of them, and the run has {run.epochs}."
        entry.report("per_epoch", f"{found} If you mean iterations, set by_epoch=False.")
    elif edits.length > (span.ticks - 1 if is_delayed_drop else span.ticks):
        found = f"{title} needs until {unit} {needed:,.0f}, but last acts at {max(span.begin + span.ticks - 1, 0):,}."
        counting = f" Its lengths count from begin = {span.begin // span.scale}." if span.begin else ""
        if span.ticks:
            entry.report("decay_unfinished", f"{found}{counting} Shorten it, or lengthen the run and its end.")
        else:
            entry.report("ignored_key", f"{title} begins at {unit} {span.begin:,}, after the run. Lower begin.")
    elif edits.addends is not None and span.ticks - 1 > edits.length:
        found = f"{title} ends its decay at {unit} {needed:,.0f}, then climbs again."
        entry.report("rises_after_end", f"{found} Remove T_max, or set end to begin + T_max.")


def _report(reader: KeyReader, fitted: Schedule, entries: list[tuple[Span, Edits]], share: float) -> None:
    if share < _NEAR_PEAK and len(entries) > 1 and fitted.warmup < fitted.total:
        found = f"Entries that overlap multiply, so the highest rate is {share:.0%} of the optimizer's."
        reader.report("peak_not_reached", f"{found} Let the decay begin where the warmup ends.")
    for name, (old, new) in getattr(reader.document.config, "too_late", {}).items():
        if _SCHEDULE_NAME.search(name):
            found = f"{name} = {new:g} changes nothing that a base has computed from its own {name} = {old}."
            reader.report("ignored_key", f"{found} Set the keys that use it again.")


def logging(reader: KeyReader) -> Logging:
    """Its steps count iterations from 1."""
    within = reader.within(commands.with_options(reader.document))
    return Logging("applied", 1, Fraction(1, within.read(_ACCUMULATION, values.positive_count, 1, "accumulation")))


FRAMEWORK = Framework(
    versions=("0.10.7",),
    recognises=recognises,
    read=read,
    aliases=_PACKAGES,
    own_findings=("peak_not_reached", "decay_unfinished"),
    logging=logging,
    python_config=commands.python_config,
    launch=Launch(expanded=commands.expanded, packages=_PACKAGES),
    restating=Restating(commands.restate, batch_keys=(_SIZE, _ACCUMULATION)),
)
