"""verl's `main_ppo`: the actor's rates. Its scheduler ticks once a rollout step.

So M = ppo_epochs x train_batch_size / ppo_mini_batch_size updates share each rate, and x = floor(t / M). The horizon
is R = total_training_steps, or total_epochs floor(N / train_batch_size), and W = lr_warmup_steps, or floor(ratio R):

    x < W    P x / W, so the whole first rollout has a rate of 0
    later    P; or F + (P - F) (1 + cos(2 pi num_cycles (x - W) / (R - W))) / 2, with F = P min_lr_ratio

The actor and its clock wait for the critic, so T = M (R - max(0, critic_warmup - 1)). The Megatron engine has
Megatron's shapes on the same clock.

Source: verl 0.9.1, `verl/trainer/ppo/ray_trainer.py`, `utils/torch_functional.py` and `utils/megatron/optimizer.py`.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, Hydra, after, by_hydra, flag_value
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.clocks import MAX_TICKS, from_ticks
from lrsched_cli.sources.frameworks.contract import Aim, Framework, Launch, OwnClock, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Logging, Origin, Overrides

_PROGRAMS = ("verl.trainer.main_ppo", "verl.trainer.main_ppo_v0")
_ACTOR = "actor_rollout_ref.actor."
_OPTIM = f"{_ACTOR}optim."
_BATCH, _MINI_BATCH, _STEPS = "data.train_batch_size", f"{_ACTOR}ppo_mini_batch_size", "trainer.total_training_steps"
_OTHER_MODELS = ("critic", "reward_model")  # with optimizers of their own
# Its config groups that leave the actor's optimizer alone, each with where it goes.
_OTHER_GROUPS = {
    "rollout": "actor_rollout_ref.rollout",
    "ref": "actor_rollout_ref.ref",
    "critic": "critic",
    "reward": "reward",
}
# The configs that come with it. Their values are the defaults in this module.
_BUNDLED: dict[str, dict[str, Any]] = {
    "ppo_trainer": {
        "defaults": [{"model_engine": "dp"}, *({f"{group}@{to}": None} for group, to in _OTHER_GROUPS.items())]
    },
    "ppo_megatron_trainer": {"defaults": ["ppo_trainer", {"override model_engine": "megatron"}]},
}


class _Curve(NamedTuple):
    """Over rollout steps."""

    segments: list[Segment]
    warmup: int
    decay: str
    floor: float
    end: float = 0  # of the decay


def _bundled(path: str) -> dict[str, Any] | None:
    group, _, choice = path.partition("/")
    if group == "model_engine":
        return {group: choice}
    return {} if group in _OTHER_GROUPS else _BUNDLED.get(path)


_HYDRA = Hydra("ppo_trainer", ("model_engine", *_OTHER_GROUPS), _bundled)


def composition(words: Sequence[str]) -> Composition | None:
    """A config that comes with verl is no file of the project's. A relative folder is one of verl's own."""
    if (arguments := after(words, *_PROGRAMS)) is None:
        return None
    made = by_hydra(arguments, _HYDRA)
    folder = (flag_value(arguments, "--config-path", "-cp") or ".").rstrip("/")
    is_own = folder in (".", "config", "./config") or folder.endswith("trainer/config")
    return made._replace(files=()) if is_own and made.hydra and made.hydra.name in _BUNDLED else made


def recognises(document: Document) -> bool:
    """By its command, or by its actor's section in a file. Its forks have commands, and loops, of their own."""
    is_file = not isinstance(document, LaunchCommand) and document.has("actor_rollout_ref") and document.has("trainer")
    return is_file or document.runs(*_PROGRAMS)


def read(reader: KeyReader) -> Schedule:
    """The actor's schedule."""
    reader = reader.interpolating()
    if reader.document.get("trainer.v1.trainer_mode") not in (None, "sync"):
        reader.unsupported("trainer.v1.trainer_mode")
    typed = (word.lstrip("+").partition("=")[0] for word in getattr(reader.document, "program", ()))
    reader.notes.consulted |= {_STEPS, *_OTHER_MODELS, *(key for key in typed if key.startswith(_OTHER_MODELS))}
    batch, mini_batch, period = _batch(reader)
    batches = Batches((Stage(batch_size=mini_batch),))
    reader.flag("workers")  # counts as using it
    reader.origins.update(dict.fromkeys(("accumulation", "workers"), Origin("rule", "the batch is over all GPUs")))
    waits = _waits(reader)
    if flagged := reader.length("total", batches):
        horizon = rollouts = ceil_div(flagged, period) + waits
    else:
        horizon, rollouts, per_epoch = _rollouts(reader, batch)
        if per_epoch and not waits:
            batches = Batches(batches.stages, stated_epoch=per_epoch * period)
        reader.explain("total", f"{rollouts - waits:,} rollout steps x {period} updates")
    ticks = rollouts - waits
    if ticks <= 0:
        reader.refuse("trainer.critic_warmup", f"the run of {rollouts} rollout steps never updates the actor")
    total = flagged or ticks * period
    if period > 1 and total > MAX_TICKS:
        reader.refuse(_MINI_BATCH, f"that gives {total:,} updates, past the limit of {MAX_TICKS:,}")
    peak = reader.read(f"{_OPTIM}lr", values.positive, 1e-6, "peak")
    stated = reader.length("warmup", batches, total)
    shape = _megatron if _is_megatron(reader) else _fsdp
    curve = shape(reader, peak, horizon, None if stated is None else ceil_div(stated, period))
    schedule = reader.schedule(
        from_ticks(curve.segments, period, ticks),
        total,
        batches,
        peak=peak,
        floor=curve.floor,
        decay=curve.decay,
        warmup_end=curve.warmup * period,
        weight_decay=reader.optional(f"{_OPTIM}weight_decay", values.non_negative, 0.01, "weight_decay"),
    )
    _report(reader, schedule, curve, period, ticks)
    return schedule


def _batch(reader: KeyReader) -> tuple[int, int, int]:
    """The prompts in a rollout step and in an update, and the updates in a rollout step."""
    batch = reader.read(_BATCH, values.positive_count, 1024)
    if reader.given("data.gen_batch_size", values.positive_count) not in (None, batch):
        reader.unsupported("data.gen_batch_size")
    mini_batch = reader.read(_MINI_BATCH, values.positive_count, 256, "batch_size")
    if batch % mini_batch:
        reader.refuse(_MINI_BATCH, f"verl needs mini-batches ({mini_batch}) that divide {_BATCH}, which is {batch}")
    return batch, mini_batch, reader.read(f"{_ACTOR}ppo_epochs", values.positive_count, 1) * batch // mini_batch


def _waits(reader: KeyReader) -> int:
    return max(0, reader.read("trainer.critic_warmup", values.integer, 0) - 1)


def _rollouts(reader: KeyReader, batch: int) -> tuple[int, int, int | None]:
    """The rollout steps that the scheduler plans for, those that are made, and those in an epoch."""
    if (reader.given(f"{_OPTIM}total_training_steps", values.integer) or 0) > 0:
        reader.ignored(f"{_OPTIM}total_training_steps", "verl overwrites and so", f"Set {_STEPS} instead.")
    stated = reader.given(_STEPS, values.positive_count)
    epochs = reader.read("trainer.total_epochs", values.positive_count, 30)
    reader.derive("total", _STEPS if stated else "trainer.total_epochs")
    if reader.read("algorithm.filter_groups.enable", values.boolean, False) and not stated:
        reader.refuse("algorithm.filter_groups.enable", f"the run's length then depends on the rewards. Set {_STEPS}")
    prompts = reader.flag("dataset_size")
    if not prompts and stated:
        reader.assume(f"{epochs} epochs of the prompts last for the {stated:,} rollout steps")
        return stated, stated, None
    if not prompts:
        reader.need("dataset_size", "verl counts epochs, of the prompts that its filters leave")
        return STAND_IN, STAND_IN, None
    limit = reader.read("data.train_max_samples", values.integer, -1)
    per_epoch = (min(prompts, limit) if limit > 0 else prompts) // batch
    if not per_epoch:
        reader.refuse(_BATCH, f"the prompts do not fill one batch of {batch}")
    return stated or epochs * per_epoch, min(stated or epochs * per_epoch, epochs * per_epoch), per_epoch


def _is_megatron(reader: KeyReader) -> bool:
    engine = reader.choice("model_engine", ("dp", "megatron"), "dp")
    usual = "megatron" if engine == "megatron" else "fsdp"
    return reader.choice(f"{_ACTOR}strategy", ("fsdp", "fsdp2", "megatron"), usual) == "megatron"


def _warmup(reader: KeyReader, horizon: int) -> int:
    steps, ratio = f"{_OPTIM}lr_warmup_steps", f"{_OPTIM}lr_warmup_steps_ratio"
    if (warmup := reader.read(steps, values.integer, -1, "warmup")) > 0:
        reader.ignored(ratio, "Beside lr_warmup_steps, verl", "Keep one of the two.")
    else:
        warmup = int(reader.read(ratio, values.share, 0.0, "warmup") * horizon)
    reader.explain("warmup", f"{warmup:,} rollout steps")
    return warmup


def _fsdp(reader: KeyReader, peak: float, horizon: int, flagged: int | None) -> _Curve:
    warmup = _warmup(reader, horizon) if flagged is None else flagged
    key = f"{_OPTIM}warmup_style" if reader.document.has(f"{_OPTIM}warmup_style") else f"{_OPTIM}lr_scheduler_type"
    decay = reader.choice(key, ("constant", "cosine"), "constant")
    reader.derive("decay", key)
    if reader.given(f"{_OPTIM}lr_scheduler_type", values.word) not in (None, decay):
        reader.ignored(f"{_OPTIM}lr_scheduler_type", "Beside warmup_style, verl", "Remove warmup_style.")
    if decay == "constant":
        reader.ignored(f"{_OPTIM}min_lr_ratio", "The constant schedule", "Set lr_scheduler_type=cosine, or remove it.")
        return _Curve([rise(warmup, 0.0, peak), hold(warmup, peak, "stable")], warmup, decay, peak)
    floor = peak * reader.read(f"{_OPTIM}min_lr_ratio", values.share, 0.0)
    reader.derive("floor", f"{_OPTIM}min_lr_ratio")
    end = warmup + max(1, horizon - warmup) / (2 * reader.read(f"{_OPTIM}num_cycles", values.positive, 0.5))
    ahead = 0 if reader.read(f"{_OPTIM}zero_indexed_step", values.boolean, True) else 1
    segments = [rise(warmup - ahead, 0.0, peak, origin=-ahead), fall(warmup - ahead, end - ahead, peak, floor, decay)]
    return _Curve(segments, max(warmup - ahead, 0), decay, floor, end - ahead)


def _megatron(reader: KeyReader, peak: float, horizon: int, flagged: int | None) -> _Curve:
    end = reader.given(f"{_OPTIM}lr_decay_steps", values.positive_count) or horizon
    warmup = _warmup(reader, end) if flagged is None else flagged
    if warmup >= end:
        reader.refuse(f"{_OPTIM}lr_warmup_steps", f"Megatron needs a warmup that ends before rollout step {end}")
    ramp = rise(warmup, reader.read(f"{_OPTIM}lr_warmup_init", values.non_negative, 0.0), peak)
    decay = reader.choice(f"{_OPTIM}lr_decay_style", ("constant", "linear", "cosine"), "constant")
    reader.derive("decay", f"{_OPTIM}lr_decay_style")
    if decay == "constant":
        reader.ignored(f"{_OPTIM}min_lr", "The constant style", "Set lr_decay_style, or remove it.")
        return _Curve([ramp, hold(warmup, peak, "stable")], warmup, decay, peak)
    floor = reader.floor(f"{_OPTIM}min_lr", peak, 0.0)
    return _Curve([ramp, fall(warmup, end, peak, floor, decay), hold(end, floor)], warmup, decay, floor, end)


def _report(reader: KeyReader, schedule: Schedule, curve: _Curve, period: int, ticks: int) -> None:
    if period > 1 and schedule.lr(0) == 0:
        found = f"The scheduler ticks once a rollout step, so all {period} updates of the first have a rate of 0."
        fix = "Set zero_indexed_step=False with a cosine, lr_warmup_init with Megatron, or drop the warmup."
        reader.report("dead_updates", f"{found} {fix}")
    last = schedule.lr(schedule.total - 1)
    if curve.warmup < ticks < curve.end:
        found = f"The decay takes {curve.end:g} rollout steps, but the actor makes {ticks:,} and ends at {last:.4g}."
        fix = "Its clock waits during critic_warmup: lower that." if _waits(reader) else "Raise total_epochs."
        reader.report("decay_unfinished", f"{found} {fix}")
    elif period > 1 and curve.segments[-1].shape == "cosine" and curve.end < ticks - 1:
        found = f"The decay ends at rollout step {curve.end:g} of {ticks:,}, then the rate climbs again."
        reader.report("rises_after_end", f"{found} Set num_cycles to 0.5.")


def logging(reader: KeyReader) -> Logging:
    """A step is a rollout. Up to 0.4, `actor/lr` is read before the scheduler ticks."""
    reader = reader.interpolating()
    holds_next = reader.version >= (0, 5)
    return Logging("next" if holds_next else "applied", 1 + _waits(reader), Fraction(_batch(reader)[2]))


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """verl's keys for a plan. The rollout's batch stays, so a new mini-batch changes the updates in each."""
    mini_batch = plan.batches.stages[-1].examples or 1
    keys: dict[str, Any] = {_MINI_BATCH: mini_batch, f"{_OPTIM}lr": plan.peak}
    if document.has(_STEPS):
        _, old_mini_batch, period = _batch(KeyReader.start(document, Overrides(), "verl", "0").interpolating())
        keys[_STEPS] = Fraction(plan.final_total * mini_batch, old_mini_batch * period)
    return keys


def rekey(settings: Mapping[str, Any], aim: Aim) -> dict[str, Any]:
    """Its lengths count rollout steps or epochs, which a new mini-batch leaves as they are."""
    lengths = (_STEPS, "trainer.total_epochs", f"{_OPTIM}lr_warmup_steps", f"{_OPTIM}lr_decay_steps")
    wanted = {key: math.ceil(settings[key] * aim.stretch) for key in lengths if settings.get(key, 0) > 0}
    return wanted | {_MINI_BATCH: aim.batch.examples, f"{_OPTIM}lr": aim.peak}


FRAMEWORK = Framework(
    versions=("0.9.1",),
    recognises=recognises,
    read=read,
    own_findings=("decay_unfinished",),
    logging=logging,
    hydra=_HYDRA,
    launch=Launch(programs=_PROGRAMS, composition=composition),
    restating=Restating(restate, batch_keys=(_MINI_BATCH,)),
    own_clock=OwnClock(rekey, "rollout steps or epochs"),
)
