"""Read lrsched's own spec, with flags over it, into a plan."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from lrsched_cli.core.batches import MAX_COUNT, Batches, Exact, Stage
from lrsched_cli.core.plan import DECAY_KEYS, Plan
from lrsched_cli.core.schedule import MAX_TOTAL
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.values import BadValue, brief, checked
from lrsched_cli.sources.documents import Document, MappingDocument
from lrsched_cli.sources.source import Finding, Origin, Overrides, Source, setting_value
from lrsched_cli.sources.spec.keys import BATCH_KEYS, KEYS, SPEC_KEYS, floor_rate, known_key, likely_key
from lrsched_cli.sources.spec.lengths import ONE_EPOCH, Length
from lrsched_cli.sources.spec.phases import resolved_cooldowns, resolved_phases
from lrsched_cli.spelling import option, option_name, spelled

_SHAPE_KEYS = {key for keys in DECAY_KEYS.values() for key in keys}
_REPLACED_BY_PHASES = {"floor", "warmup", "decay", "update_zero", "warmup_shape", *_SHAPE_KEYS}
_REQUIRED = ("peak", "total")


def is_spec(document: Document) -> bool:
    """Whether a document has one of the keys that only a spec has, or is empty and leaves them to the flags."""
    if not isinstance(document, MappingDocument):
        return False
    return not document.values or any(key in document.values for key in _REQUIRED)


def is_meant_as_spec(document: Document) -> bool:
    """Whether each key is a spec's, or a slip for one. Reading it as a spec then works, or names the slip."""
    return isinstance(document, MappingDocument) and all(likely_key(key, KEYS) for key in document.values)


def read_spec(document: Document, overrides: Overrides) -> Source:
    """The source of a spec, with the flags over its keys."""
    spec = _Spec(document, overrides)
    plan = spec.plan()
    findings: tuple[Finding, ...] = ()
    if plan.decay == "constant" and plan.floor not in (0, plan.peak) and not plan.cooldowns:
        message = "A constant rate never falls to `floor`. Remove it, or choose a decay."
        findings = (Finding("ignored_key", message),)
    origins = {key: spec.origin(key) for key in KEYS}
    settings = spec.settings()
    return Source(
        plan.schedule(),
        document,
        overrides,
        origins=origins,
        findings=findings,
        plan=plan,
        paths=document.paths,
        settings=settings,
        unwritten=frozenset(settings.keys() - spec.typed.keys()),
    )


def plan_from(name: str, values: Mapping[str, Any], flags: Mapping[str, Any] | None = None) -> Plan:
    """The checked plan of spec values that come from no file."""
    return _Spec(Document(name, values), Overrides(flags or {})).plan()


class _Spec:
    """A spec's values, as typed and as parsed, on their way to a plan."""

    def __init__(self, document: Document, overrides: Overrides) -> None:
        self.name = document.name
        self.flags = overrides.flags
        self.typed = self._file_values(document) | dict(self.flags)
        self.values = {key: checked(KEYS[key], value, self._where(key)) for key, value in self.typed.items()}
        self.derived: dict[str, str] = {}  # for a length with a unit, how it came to updates

    def origin(self, key: str) -> Origin:
        if key not in self.typed:
            return Origin("default")
        origin = Origin("option" if key in self.flags else "spec key", key)
        is_worked_out = key in self.derived or str(self.typed[key]).strip().endswith("%")
        return origin.explained(f"{self.typed[key]}{self.derived.get(key, '')}") if is_worked_out else origin

    def settings(self) -> dict[str, Any]:
        settings = {name: key.default for name, key in SPEC_KEYS.items() if key.default is not None}
        for key, parsed in self.values.items():
            # Names are compared as parsed, and amounts as written, with their units.
            settings[key] = parsed if isinstance(parsed, str | bool) else setting_value(self.typed[key])
        return {key: value for key, value in settings.items() if key not in self.flags}

    def plan(self) -> Plan:
        self._check_one_form()
        self._check_complete()
        self._check_all_used()
        given = self.values
        batches = self._batches()
        total = self._updates("total", given["total"], batches, None)
        self._check_total("total", total, batches)
        resolve = partial(self._updates, batches=batches, total=math.ceil(total))
        lengths: dict[str, Any] = {
            key: resolve(key, given[key]) for key in ("warmup", "decay_start", "decay_end") if key in given
        }
        if "every" in given:
            lengths["every"] = resolve("every", given["every"], batches=replace(batches, stages=batches.stages[:1]))
            lengths["every_unit"] = "updates" if given["every"].unit in ("updates", "%") else "examples"
        plan = Plan(
            total=total,
            floor=floor_rate(given.get("floor", 0.0), given["peak"]),
            milestones=tuple(sorted(resolve("milestones", at) for at in given.get("milestones", ()))),
            batches=batches,
            total_changes=tuple(self._total_changes(batches, total)),
            **lengths,
            **{key: value for key, value in given.items() if SPEC_KEYS[key].is_plan_field},
        )
        plan = self._with_lists(plan)
        self._check_plan(plan)
        return plan

    def _with_lists(self, plan: Plan) -> Plan:
        """The plan with its phases and cooldowns."""
        peak, total, batches = plan.peak, plan.total, plan.batches
        updates = partial(self._updates, "cooldowns", batches=batches, total=math.ceil(total))
        try:
            phases = tuple(resolved_phases(self.values.get("phases", ()), peak, total, batches, self._rounded))
            cooldowns = tuple(resolved_cooldowns(self.values.get("cooldowns", ()), peak, plan.totals[-1], updates))
        except BadValue as error:
            raise LrschedError(f"{self.name}: {error}") from None
        for cooldown in cooldowns:
            self._check_total("cooldowns", cooldown.total, batches)
            if any(at >= cooldown.at for at, _ in plan.total_changes):
                self._refuse("total_changes", "a change lies in a cooldown. Remove it, and set the cooldown's total")
        return replace(plan, phases=phases, cooldowns=cooldowns)

    def _file_values(self, document: Document) -> dict[str, Any]:
        typed: dict[str, Any] = {}
        for written, value in document.values.items():
            try:
                key = known_key(written, KEYS)
            except BadValue as error:
                raise LrschedError(f"{self.name}: {written[:80]} is {brief(value)}: {error}") from None
            if key in typed:
                raise LrschedError(f"{self.name}: duplicate key {key}, again with {brief(value)}. Keep one of the two.")
            if value is not None:
                typed[key] = value
        if "phases" in self.flags:
            typed = {key: value for key, value in typed.items() if key not in _REPLACED_BY_PHASES}
        if "decay" in self.flags:
            # A flag that replaces the file's decay takes that decay's own keys with it.
            kept = DECAY_KEYS[checked(KEYS["decay"], self.flags["decay"], option_name("decay"))]
            typed = {key: value for key, value in typed.items() if key in kept or key not in _SHAPE_KEYS}
        return typed

    def _where(self, key: str) -> str:
        return option_name(key) if key in self.flags else f"{self.name}: {key}"

    def _refuse(self, key: str, reason: str) -> NoReturn:
        raise LrschedError(f"{self._where(key)} is {brief(self.typed.get(key, 'unset'))}: {reason}")

    def _check_one_form(self) -> None:
        for key in self.values:
            if key in _REPLACED_BY_PHASES and "phases" in self.values:
                self._refuse(key, "`phases` replaces it. Remove it, and state it in a phase")

    def _check_complete(self) -> None:
        given = self.values
        needed = list(_REQUIRED)
        if "gamma" in DECAY_KEYS[self._decay]:
            needed.append("gamma")
        if self._decay == "step" and not given.get("milestones"):
            needed.append("every")
        known = self._with_facts([Stage(batch_size=given.get("batch_size"))])
        reason = ""
        for key, length in self._lengths():
            if lacking := length.lacks(known):
                needed += lacking
                reason = reason or f"{key} is {brief(self.typed[key])}, so "
        if given.get("batch_changes") or given.get("indexed_by") == "examples":
            needed.append("batch_size")
        if missing := [key for key in dict.fromkeys(needed) if key not in given]:
            options = spelled(command=" ", python=" and ").join(map(option, missing))
            raise MissingFacts(
                f"{self.name}: {reason}the schedule needs {' and '.join(missing)}. "
                f"Set the {'keys' if len(missing) > 1 else 'key'}, or pass {options}.",
                missing,
            )

    @property
    def _decay(self) -> str:
        decay: str = self.values.get("decay", SPEC_KEYS["decay"].default)
        return decay

    def _check_all_used(self) -> None:
        given, decay = self.values, self._decay
        for key in given:
            if key in _SHAPE_KEYS and key not in DECAY_KEYS[decay]:
                users = ", ".join(name for name, keys in DECAY_KEYS.items() if key in keys)
                self._refuse(key, f"decay {decay} does not use it. Remove it, or set decay to one of: {users}")
        if "every" in given and given.get("milestones"):
            self._refuse("every", "step decay takes every or milestones, not both. Remove one")

    def _lengths(self) -> Iterator[tuple[str, Length]]:
        if self.values.get("indexed_by") == "epochs":
            yield "indexed_by", ONE_EPOCH
        for key, value in self.values.items():
            for item in value if isinstance(value, list) else [value]:
                parts = item.values() if isinstance(item, dict) else [item]
                yield from ((key, part) for part in parts if isinstance(part, Length))

    def _updates(self, key: str, length: Length, batches: Batches, total: Exact | None) -> Exact:
        try:
            updates = length.updates(batches, total)
        except BadValue as error:
            self._refuse(key, str(error))
        rounded = self._rounded(length, updates)
        is_whole_value = length is self.values[key]  # and not an item of a list
        if length.unit != "updates" and is_whole_value:
            has_even_epochs = length.unit == "epochs" and not batches.varies
            pace = f" at {batches.updates_per_epoch} updates each" if has_even_epochs else ""
            rounding = ", rounded up" if rounded != updates else ""
            self.derived[key] = f"{pace} = {float(updates):.12g} updates{rounding}"
        return rounded

    def _rounded(self, length: Length, updates: Exact) -> Exact:
        # On the epoch clock, a length in epochs is the curve's own measure, and rounding would move every rate.
        is_on_clock = length.unit == "epochs" == self.values.get("indexed_by")
        rounds = updates.denominator == 1 or (self.values.get("round_lengths", True) and not is_on_clock)
        return math.ceil(updates) if rounds else updates

    def _batches(self) -> Batches:
        given = self.values
        stages = [Stage(**{key: given[key] for key in BATCH_KEYS if key in given})]
        total = given["total"].amount if given["total"].unit == "updates" else None
        for change in given.get("batch_changes", ()):
            at = math.ceil(self._updates("batch_changes", change["at"], self._with_facts(stages), total))
            if at <= stages[-1].at or at > MAX_TOTAL:
                self._refuse(
                    "batch_changes", f"at is {at}; list the changes in order, each after update 0 and in the run"
                )
            stages.append(replace(stages[-1], **{**change, "at": at}))
        batches = self._with_facts(stages)
        if batches.stated_epoch and batches.varies:
            self._refuse("updates_per_epoch", "batch_changes alters the length of an epoch. Set dataset_size instead")
        return batches

    def _with_facts(self, stages: list[Stage]) -> Batches:
        given = self.values
        return Batches(
            tuple(stages),
            sequence_length=given.get("sequence_length"),
            dataset_size=given.get("dataset_size"),
            stated_epoch=given.get("updates_per_epoch"),
        )

    def _total_changes(self, batches: Batches, total: Exact) -> Iterator[tuple[int, Exact]]:
        previous, in_force = -1, total
        for change in self.values.get("total_changes", ()):
            at = math.ceil(self._updates("total_changes", change["at"], batches, total))
            if not previous < at <= in_force:
                self._refuse(
                    "total_changes", f"at is {at}; list the changes in order, none past the total then in force"
                )
            previous, in_force = at, self._updates("total_changes", change["total"], batches, total)
            if in_force <= at:
                self._refuse("total_changes", f"the new total {in_force} must be above at, which is {at}")
            self._check_total("total_changes", in_force, batches)
            yield at, in_force

    def _check_total(self, key: str, total: Exact, batches: Batches) -> None:
        if not 0 < total <= MAX_TOTAL:
            self._refuse(key, f"that is {math.ceil(total):,} updates; write from 1 to the limit of {MAX_TOTAL:,}")
        if batches.consumed(total) * (batches.sequence_length or 1) > MAX_COUNT:
            self._refuse(key, "the count of examples or tokens passes the limit of 2^63. Check the batch size")

    def _check_plan(self, plan: Plan) -> None:
        total = f"the total of {math.ceil(plan.total):,} updates"
        start, longest = plan.decay_span[0], max(plan.totals)
        start_rate = 0 if isinstance(plan.update_zero, str) else plan.update_zero
        rules = [
            (
                "floor",
                plan.floor > plan.peak,
                f"that is above the peak, {plan.peak:g}. Lower it, or write a share: 10%",
            ),
            ("update_zero", start_rate > plan.peak, f"that is above the peak, {plan.peak:g}. Lower it"),
            ("warmup", plan.warmup > plan.total, f"that is longer than {total}. Shorten it, or raise the total"),
            ("decay_start", start < plan.warmup, f"the decay cannot start in the warmup; write {plan.warmup} or more"),
            ("decay_start", start > plan.total, f"that is past {total}. Lower it"),
            ("decay_end", (plan.decay_end or 0) > plan.total, f"that is past {total}. Lower it"),
            ("decay_end", plan.decay_end is not None and plan.decay_end < start, f"the decay starts later, at {start}"),
            ("every", plan.every == 0, "write a length of 1 update or more"),
            ("cycles", plan.cycles > max(1, (plan.decay_end or plan.total) - start), "a cycle needs 1 update or more"),
            ("batch_changes", plan.batches.stages[-1].at > longest, f"a change lies past {total}. Move or remove it"),
        ]
        for key, is_broken, reason in rules:
            if is_broken:
                self._refuse(key, reason)
