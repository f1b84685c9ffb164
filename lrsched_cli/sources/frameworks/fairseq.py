"""fairseq: the flags of `fairseq-train`, and Hydra configs with the same keys in sections.

With peak P = lr, T = max_update, W = warmup_updates and I = warmup_init_lr:

    inverse_sqrt       I + (P - I) t / W, then P sqrt(W / t)
    polynomial_decay   P t / W, then F + (P - F) (1 - (t - W) / (H - W))^power up to H = total_num_update, then
                       F = end_learning_rate
    cosine             I + (P - I) t / W, then cosines from P to F = min_lr. Cycle j lasts lr_period_updates
                       (or T - W) x t_mult^j, and both its ends are multiplied by lr_shrink^j
    tri_stage          from P x init_lr_scale to P over warmup_steps, P for hold_steps, then P r^q as q goes from
                       0 to 1 over decay_steps, with r = final_lr_scale
    fixed              P (t + 1) / W, then P

Source: fairseq 0.12.2 at commit 3d262bb2, `fairseq/optim/lr_scheduler/`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, Hydra, after, by_hydra
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.clocks import MAX_CYCLES
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging

_OTHER_GROUPS = ("task", "model", "criterion", "bpe", "tokenizer", "scoring")  # of Hydra, which set no rate


class _Run(NamedTuple):
    """What every scheduler starts from."""

    reader: KeyReader
    batches: Batches
    total: int
    limit: int  # max_update, though the epochs may end the run sooner
    peak: float

    def key(self, name: str) -> str:
        return _key(self.reader.document, "lr_scheduler", name)

    def number(self, name: str, default: float) -> float:
        return self.reader.read(self.key(name), values.signed, default)

    def warmup(self, default: int = 0, name: str = "warmup_updates") -> int:
        return self.reader.updates(self.key(name), "warmup", self.batches, self.total, default)

    def first(self, default: float) -> float:
        stated = self.number("warmup_init_lr", -1)
        return default if stated < 0 else stated


class _Curve(NamedTuple):
    segments: list[Segment]
    decay: str
    warmup: int
    floor: float


def recognises(document: Document) -> bool:
    """By its command, by its sections, or by flags that its own `train.py` takes."""
    if _has_sections(document):
        return document.has("optimization.lr") and document.has("task", "criterion", "common", "lr_scheduler._name")
    has_own_flags = document.has("arch") and document.has("max_update", "warmup_updates") and document.has("criterion")
    return document.runs("fairseq-train") or (isinstance(document, LaunchCommand) and has_own_flags)


def composition(words: Sequence[str]) -> Composition | None:
    """The config and the overrides of its Hydra command."""
    arguments = after(words, "fairseq-hydra-train", "hydra_train.py")
    if arguments is None:
        return None
    made = by_hydra(arguments, _HYDRA)
    return made if made.files else made._replace(hydra=_HYDRA._replace(name="config", bundled=_bundled_alone))


def _bundled(path: str) -> dict[str, Any] | None:
    """A stored optimizer or scheduler is left out: it would lay all its defaults over the project's file."""
    group, _, choice = path.partition("/")
    return {group: {"_name": choice}} if group in _OTHER_GROUPS else None


def _bundled_alone(path: str) -> dict[str, Any] | None:
    """For a command that names no config, and so starts from fairseq's own."""
    if path == "config":
        return {"defaults": ["_self_", *({group: None} for group in _HYDRA.groups)]}
    group, _, choice = path.partition("/")
    return {group: {"_name": choice}} if group in _HYDRA.groups else None


_HYDRA = Hydra(groups=(*_OTHER_GROUPS, "optimizer", "lr_scheduler"), bundled=_bundled, is_before_1_1=True)


def _has_sections(document: Document) -> bool:
    return document.has("optimization.max_update", "optimization.max_epoch", "optimization.lr")


def _key(document: Document, section: str, name: str) -> str:
    return f"{section}.{name}" if _has_sections(document) else name


def _numbers(value: object) -> list[float]:
    items = value if isinstance(value, list) else str(value).strip("[]() ").split(",")
    return [values.non_negative(item) for item in items]


def _one(parse: Callable[[object], Any]) -> Callable[[object], Any]:
    def parse_one(value: object) -> Any:
        if len(numbers := _numbers(value)) != 1:
            raise values.BadValue("a list changes by the epoch, whose length depends on the data. Give one value")
        return parse(numbers[0])

    return parse_one


def read(reader: KeyReader) -> Schedule:
    """The schedule of a command or a config."""
    reader = reader.interpolating() if _has_sections(reader.document) else reader
    document = reader.document
    name_key = "lr_scheduler._name" if document.keys_under("lr_scheduler") else "lr_scheduler"
    name = reader.choice(name_key, _SCHEDULERS, "fixed")
    reader.derive("decay", name_key)
    curve_of, *own = _SCHEDULERS[name]
    _check_keys(reader, name, own)
    batches = _batches(reader)
    total, limit = _lengths(reader, batches)
    peak = reader.read(_key(document, "optimization", "lr"), _one(values.positive), 0.25, "peak")
    curve = curve_of(_Run(reader, batches, total, limit, peak))
    weight_decay = reader.optional(
        _key(document, "optimizer", "weight_decay"), values.non_negative, None, "weight_decay"
    )
    facts = {"floor": curve.floor, "decay": curve.decay, "warmup_end": curve.warmup, "weight_decay": weight_decay}
    schedule = reader.schedule(curve.segments, total, batches, peak=peak, **facts)
    has_old_name = name != "cosine" and document.has("min_lr")
    stop_key = "min_lr" if has_old_name else _key(document, "optimization", "stop_min_lr")
    stop = reader.optional(stop_key, values.signed)
    if stop is not None and stop >= schedule.lr(total - 1) and "total" not in reader.flags:
        reader.need("total", f"{stop_key} ends the run at the start of some epoch")
    return schedule


def _check_keys(reader: KeyReader, name: str, own: Sequence[str]) -> None:
    document = reader.document
    # Beside the old max_lr, lr is the floor.
    for key in ("max_lr", _key(document, "lr_scheduler", "force_anneal"), "relative_step"):
        if document.get(key):
            reader.unsupported(key)
    for key in ("optimizer", "optimizer._name"):
        sets_own_rate = document.get(key) == "adafactor" and document.get("optimizer.relative_step")
        if sets_own_rate or document.get(key) == "composite":
            reader.unsupported(key)
    if _has_sections(document):
        reader.expect_in("lr_scheduler", [f"lr_scheduler.{key}" for key in ("_name", *own)])
        return
    others = {key for _, *keys in _SCHEDULERS.values() for key in keys} - {*own, "min_lr"}
    reader.expect_only([*own, *others, "lr", "lr_scheduler", "min_lr", "reset_lr_scheduler"], "fairseq")
    for key in sorted(others):
        reader.ignored(key, f"fairseq's {name}", "Remove it: recent releases fail on it.")


def _batches(reader: KeyReader) -> Batches:
    document = reader.document
    size = reader.flag("batch_size")
    if not (size or document.has(_key(document, "dataset", "max_tokens"))):
        size = reader.optional(_key(document, "dataset", "batch_size"), values.positive_count, None, "batch_size")
    frequency = _key(document, "optimization", "update_freq")
    frequencies = reader.optional(frequency, _numbers, [1.0]) or []
    accumulation = reader.flag("accumulation")
    if not accumulation and len(frequencies) == 1:
        accumulation = reader.read(frequency, _one(values.positive_count), 1, "accumulation")
    world = _key(document, "distributed_training", "distributed_world_size")
    workers = reader.optional(world, values.positive_count, None, "workers") or reader.workers()
    return reader.batches(Stage(0, size, accumulation, workers))


def _lengths(reader: KeyReader, batches: Batches) -> tuple[int, int]:
    """The run's length, and max_update. 0 is no limit."""
    key, epoch_key = (_key(reader.document, "optimization", name) for name in ("max_update", "max_epoch"))
    total = reader.updates(key, "total", batches, None, 0)
    if "total" in reader.flags:
        stated = reader.optional(key, values.count) if reader.document.get(epoch_key) else None
        return total, max(total, stated or 0)
    if reader.optional(epoch_key, values.count, 0) != 0:
        reader.need("total", f"{epoch_key} limits the run, and an epoch's length depends on how the batches fill")
    elif not total:
        reader.need("total", f"{key} is not set")
    return max(1, total), max(1, total)


def _inverse_sqrt(run: _Run) -> _Curve:
    warmup = run.warmup(4000)
    if not warmup:
        run.reader.refuse(run.key("warmup_updates"), "inverse_sqrt divides by it. Set it above 0")
    root = Segment(warmup, "decay", "inverse_sqrt", first=run.peak, origin=warmup, length=warmup)
    return _Curve([rise(warmup, run.first(0.0), run.peak), root], "inverse_sqrt", warmup, 0.0)


def _polynomial(run: _Run) -> _Curve:
    reader, warmup = run.reader, run.warmup()
    default = float(run.limit) if _has_sections(reader.document) else None
    end = max(reader.read(run.key("total_num_update"), values.positive, default), warmup + 1)
    floor = reader.floor(run.key("end_learning_rate"), run.peak, 0.0)
    power = reader.read(run.key("power"), values.positive, 1.0)
    shape = "linear" if power == 1 else "polynomial"
    decay = fall(warmup, end, run.peak, floor, shape, parameter=power)
    return _Curve([rise(warmup, 0.0, run.peak), decay, hold(end, floor)], shape, warmup, floor)


def _cosine(run: _Run) -> _Curve:
    reader, warmup = run.reader, run.warmup()
    floor = min(run.peak, reader.floor(run.key("min_lr"), run.peak, 0.0))
    period, growth, shrink = run.number("lr_period_updates", -1), run.number("t_mult", 1), run.number("lr_shrink", 0.1)
    period = period if period > 0 else max(1, run.limit - warmup)
    if growth not in (1, 2):  # it finds the cycle by a logarithm, whose rounding can then move a restart
        reader.unsupported(run.key("t_mult"))
    if not 0 <= shrink <= 1:
        reader.unsupported(run.key("lr_shrink"))
    cycles = [fall(warmup, warmup + period, run.peak, floor, "cosine")]
    while (last := cycles[-1]).start < run.total:
        if len(cycles) > MAX_CYCLES:
            reader.refuse(run.key("lr_period_updates"), f"the limit is {MAX_CYCLES:,} cycles. Lengthen it")
        cycles.append(fall(last.end, last.end + last.length * growth, last.first, last.last, "cosine").scaled(shrink))
    if len(cycles) > 2 and not reader.document.has(run.key("lr_shrink")):
        message = f"At update {cycles[1].start:,.0f} the cosine restarts from a tenth of the peak, and so on each time,"
        reader.report(
            "shrinking_restarts", f"{message} since lr_shrink is 0.1 by default. Set it to 1 for full restarts."
        )
    # The last cycle starts once the run is over, so it is no decay that the run has to finish.
    segments = [rise(warmup, run.first(floor), run.peak), *cycles[:-1], replace(cycles[-1], phase="floor")]
    return _Curve(segments, "cosine", warmup, floor)


def _tri_stage(run: _Run) -> _Curve:
    reader, key = run.reader, run.key("phase_ratio")
    if shares := reader.given(key, _numbers):
        if len(shares) != 3 or abs(sum(shares) - 1) > 1e-9:
            reader.refuse(key, "write three shares that add up to 1")
        warmup, held, length = (int(run.limit * share) for share in shares)
        reader.derive("warmup", key, f"a share of {run.limit:,} updates, rounded down")
        for name in ("warmup_steps", "hold_steps", "decay_steps"):
            reader.ignored(run.key(name), "Beside phase_ratio, tri_stage", "Keep one of the two.")
    else:
        warmup = run.warmup(name="warmup_steps")
        held, length = (reader.read(run.key(name), values.count, 0) for name in ("hold_steps", "decay_steps"))
    if not length:
        reader.refuse(key if shares else run.key("decay_steps"), "tri_stage divides by the decay's length. Raise it")
    first, ratio = run.number("init_lr_scale", 0.01), reader.read(run.key("final_lr_scale"), values.positive, 0.01)
    reader.derive("floor", run.key("final_lr_scale"))
    start, floor = warmup + held, run.peak * ratio
    decay = fall(start, start + length, run.peak, 0.0, "exponential", parameter=ratio)
    ramp = rise(warmup, run.peak * first, run.peak)
    return _Curve([ramp, hold(warmup, run.peak, "stable"), decay, hold(decay.end, floor)], "exponential", warmup, floor)


def _fixed(run: _Run) -> _Curve:
    warmup = run.warmup()
    return _Curve(
        [rise(warmup - 1, 0.0, run.peak, origin=-1), hold(max(0, warmup - 1), run.peak, "stable")],
        "constant",
        warmup,
        run.peak,
    )


# Each scheduler's curve, and then its keys.
_SCHEDULERS: dict[str, tuple[Any, ...]] = {
    "inverse_sqrt": (_inverse_sqrt, "warmup_updates", "warmup_init_lr"),
    "polynomial_decay": (_polynomial, "warmup_updates", "total_num_update", "end_learning_rate", "power"),
    "cosine": (_cosine, "warmup_updates", "warmup_init_lr", "min_lr", "lr_period_updates", "t_mult", "lr_shrink"),
    "tri_stage": (
        _tri_stage,
        "warmup_steps",
        "hold_steps",
        "decay_steps",
        "phase_ratio",
        "init_lr_scale",
        "final_lr_scale",
    ),
    "fixed": (_fixed, "warmup_updates", "lr_shrink"),
}


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """fairseq's keys for a plan."""
    batch = plan.batches.stages[-1]
    keys = {
        ("dataset", "batch_size"): batch.batch_size,
        ("optimization", "update_freq"): batch.accumulation,
        ("optimization", "lr"): plan.peak,
        ("optimization", "max_update"): plan.final_total,
        ("lr_scheduler", "warmup_updates"): plan.warmup,
    }
    only_if_set = {"total_num_update": plan.decay_span[1], "min_lr": plan.floor, "end_learning_rate": plan.floor}
    for name, value in only_if_set.items():
        if document.has(_key(document, "lr_scheduler", name)):
            keys["lr_scheduler", name] = value
    lists = ("lr", "update_freq") if _has_sections(document) else ()
    return {
        _key(document, section, name): [value] if name in lists else value for (section, name), value in keys.items()
    }


FRAMEWORK = Framework(
    versions=("0.12",),
    recognises=recognises,
    read=read,
    logging=lambda reader: Logging("next"),
    wraps=("transformers", "megatron", "timm"),
    hydra=_HYDRA,
    launch=Launch(programs=("fairseq-train", "fairseq-hydra-train"), composition=composition),
    restating=Restating(restate, ("batch_size", "update_freq", "dataset.batch_size", "optimization.update_freq")),
)
