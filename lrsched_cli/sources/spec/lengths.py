"""Lengths as people write them: 2000, 2%, 3 epochs, 5M examples, 300B tokens."""

import re
from fractions import Fraction
from typing import NamedTuple

from lrsched_cli.core.batches import Batches, Exact, Measure
from lrsched_cli.formats.values import BadValue, exact

_UNITS = {
    "%": "%",
    "update": "updates",
    "step": "updates",
    "epoch": "epochs",
    "example": "examples",
    "sample": "examples",
    "token": "tokens",
}
_WITH_UNIT = re.compile(rf"(.{{1,100}}?) ?({'|'.join(_UNITS)})s?")
_FACTS = {
    "examples": ("batch_size", "workers"),
    "tokens": ("batch_size", "workers", "sequence_length"),
    "epochs": ("batch_size", "workers", "dataset_size"),
}


class Length(NamedTuple):
    """An amount of updates, examples, tokens or epochs, or a percentage of the total."""

    amount: Fraction
    unit: str = "updates"

    def lacks(self, batches: Batches) -> list[str]:
        """The facts that converting this length needs and `batches` does not hold."""
        if self.unit == "epochs" and batches.stated_epoch:
            return []
        known = {
            "batch_size": batches.known,
            "workers": batches.first.workers or batches.first.stated_batch,
            "sequence_length": batches.sequence_length,
            "dataset_size": batches.dataset_size,
        }
        return [fact for fact in _FACTS.get(self.unit, ()) if not known[fact]]

    def updates(self, batches: Batches, total: Exact | None = None) -> Fraction:
        """The length in updates from update 0, not rounded."""
        if self.unit == "updates":
            return self.amount
        if self.unit == "%":
            if total is None:
                raise BadValue("a share needs a total to refer to; write a number of updates here")
            return self.amount * total / 100
        if self.unit == "epochs":
            return batches.updates_for(self.amount, "epochs")
        return batches.updates_for(self.amount / ((batches.sequence_length or 1) if self.unit == "tokens" else 1))

    def end_from(self, start: Exact, batches: Batches, total: Exact) -> Fraction:
        """The update at which this length ends if it begins at `start`, at the batches in force from there."""
        if self.unit in ("updates", "%"):
            return start + self.updates(batches, total)
        measure: Measure = "epochs" if self.unit == "epochs" else "examples"
        amount = batches.consumed(self.updates(batches), measure)
        return batches.updates_for(batches.consumed(start, measure) + amount, measure)


ONE_EPOCH = Length(Fraction(1), "epochs")


def length(value: object) -> Length:
    """Parse a length. Without a unit, it is a whole number of updates."""
    match = _WITH_UNIT.fullmatch(" ".join(value.lower().split())) if isinstance(value, str) else None
    try:
        amount = exact(match[1] if match else value)
    except BadValue as error:
        raise BadValue(f"{error}; a length may have a unit: 2%, 3 epochs, 5M examples, 300B tokens") from None
    if amount < 0:
        raise BadValue("a length cannot be negative; write 0 or more")
    if match:
        return Length(amount, _UNITS[match[2]])
    if amount.denominator != 1:
        hint = f"write {float(amount * 100):g}% for a share of the total" if amount < 1 else "round it or add a unit"
        raise BadValue(f"a count of updates is a whole number; {hint}")
    return Length(amount)
