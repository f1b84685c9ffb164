"""A scheduler that Accelerate has prepared: it ticks once for each process on every update.

With w ticks an update, lr(t) is the scheduler's own curve at w t. Lengths of W and H ticks so last W / w and H / w
updates, and neither is rounded.

Source: accelerate 1.16.0, `AcceleratedScheduler.step` in `scheduler.py`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.constructors.library import Curve
from lrsched_cli.sources.frameworks.constructors.transformers import pinned_restarts, typed_curve
from lrsched_cli.sources.frameworks.huggingface.curves import Run
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.launchers import HANDED_ACCUMULATION, environment_from
from lrsched_cli.sources.source import Origin

POLYNOMIAL_END = 1e-7


class Ticks(NamedTuple):
    """What a script hands to its scheduler, and how fast that is stepped."""

    warmup: int
    horizon: int
    per_update: int


def launched_workers(reader: KeyReader) -> int | None:
    """The processes of a script that starts none itself, however many devices it sees."""
    document = reader.document
    if isinstance(document, LaunchCommand) and document.is_direct and "workers" not in reader.flags:
        reader.origins["workers"] = Origin("rule", "the command has no launcher")
        return 1
    return reader.workers()


def from_launcher(launcher: Document) -> dict[str, Any]:
    """Under DeepSpeed, Accelerate's own accumulation overrules the script's."""
    steps = next(iter(environment_from(launcher).values()), None)
    return {} if steps is None else {HANDED_ACCUMULATION: steps}


def accumulation(reader: KeyReader) -> int | None:
    """The script's own. It works its lengths out from that, so no other may be in force."""
    own = reader.optional("gradient_accumulation_steps", values.positive_count, 1, "accumulation")
    overruling = reader.document.get(HANDED_ACCUMULATION)
    if overruling is not None and str(overruling) != str(own):
        raise LrschedError(
            f"{reader.document.name}: the launcher's DeepSpeed settings accumulate {values.brief(overruling)} "
            f"microbatches, while the script counts its lengths with {own}. Set both to the same number."
        )
    return own


def ticked_curve(reader: KeyReader, kind: str, peak: float, ticks: Ticks, options: Mapping[str, Any]) -> Curve:
    """One of transformers' types, over ticks. The caller has read and checked its `options`."""
    lengths = {"num_warmup_steps": ticks.warmup, "num_training_steps": ticks.horizon}
    # These arguments are no keys of the user's, so they leave no origins or settings behind.
    scratch = replace(reader.notes, origins={}, settings={}, findings=[], stated={}, unwritten=set())
    call = replace(reader, document=Document(reader.document.name, {**lengths, **options}), flags={}, notes=scratch)
    curve = typed_curve(call, kind, peak, call)
    if kind != "cosine_with_restarts" or not (ticks.warmup % ticks.per_update or ticks.horizon % ticks.per_update):
        return curve
    # Lengths that are not whole updates could round a restart to its other side.
    ramp = [segment for segment in curve.segments if segment.phase == "warmup"]
    run = Run(peak, ticks.warmup, ticks.horizon, Batches(), None)
    return curve._replace(segments=[*ramp, *pinned_restarts(curve.segments[len(ramp)], run)])


def in_updates(reader: KeyReader, curve: Curve, per_update: int, total: int, batches: Batches) -> Schedule:
    """A curve over ticks as the schedule of a run."""

    def shortened(segment: Segment) -> Segment:
        start, origin, length = (ticks / per_update for ticks in (segment.start, segment.origin, segment.length))
        return replace(segment, start=start, origin=origin, length=length)

    facts = {**curve.facts, "warmup_end": curve.facts["warmup_end"] / per_update}
    return reader.schedule([shortened(segment) for segment in curve.segments], total, batches, **facts)


def polynomial_floor(reader: KeyReader, peak: float, own_rate: float, end: float = POLYNOMIAL_END) -> float:
    """The scheduler works its factor out from the optimizer's own rate, and applies it to every group's."""
    if own_rate <= end:
        reader.refuse("learning_rate", f"the polynomial scheduler needs it above its floor of {end:g}")
    origin = Origin("rule", "the polynomial scheduler's own")
    is_scaled = own_rate != peak
    reader.origins["floor"] = (
        origin.explained(f"{end:g} x the peak / the optimizer's {own_rate:g}") if is_scaled else origin
    )
    return end * (peak / own_rate)


def report_no_restart(reader: KeyReader, key: str, cycles: int) -> None:
    """For `cosine_with_restarts`, whose cycles are under `key`."""
    if cycles == 1:
        reader.report("no_restart", f"cosine_with_restarts runs 1 cycle, so it never restarts. Set {key}.")
