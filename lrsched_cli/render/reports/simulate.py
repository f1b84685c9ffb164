"""The report of `simulate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrsched_cli.analysis.simulate import Descent
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.sampling import grid
from lrsched_cli.core.segments import Ints
from lrsched_cli.render.numbers import power_of_ten
from lrsched_cli.render.terminal import Page

_ROWS = 21
_MAX_SPANS = 8


def problem(x0: float, curvature: float) -> str:
    """The function that is minimised, in words."""
    factor = "" if curvature == 2 else f"{rate(curvature / 2)} "
    return f"f(x) = {factor}x^2 from x = {rate(x0)}; a rate above {rate(2 / curvature, 6)} makes the loss grow"


def print_report(descents: Sequence[Descent], subtitle: str) -> None:
    """For each run, a table of its descent and where it was unstable."""
    page = Page()
    page.say(subtitle)
    for descent in descents:
        last, worst = len(descent.x) - 1, int(np.nanargmax(descent.log10_loss))
        page.line()
        page.heading(descent.name)
        rows = [
            [count(t), rate(descent.rates[t], 6), rate(descent.x[t], 6), power_of_ten(descent.log10_loss[t])]
            for t in sorted({*grid(0, last, _ROWS).tolist(), worst})
        ]
        page.table(["update", "lr", "x", "loss"], rows, left=())
        page.facts(
            [
                ["highest loss", f"{power_of_ten(descent.log10_loss[worst])} at update {count(worst)}"],
                ["final loss", power_of_ten(descent.log10_loss[last])],
                ["past the limit", _spans(descent.unstable)],
            ]
        )


def _spans(updates: Ints) -> str:
    if not len(updates):
        return "no update"
    gaps = np.flatnonzero(np.diff(updates) > 1)
    firsts, lasts = np.append(updates[0], updates[gaps + 1]), np.append(updates[gaps], updates[-1])
    spans = [
        count(first) if first == last else f"{count(first)} to {count(last)}"
        for first, last in zip(firsts[:_MAX_SPANS], lasts[:_MAX_SPANS], strict=True)
    ]
    if len(firsts) > _MAX_SPANS:
        spans.append("...")
    noun = "update" if len(updates) == 1 else "updates"
    return f"{noun} {', '.join(spans)}"


def as_data(descents: Sequence[Descent]) -> dict[str, Any]:
    """The report as JSON data."""
    runs = [
        {
            "name": descent.name,
            "lr": descent.rates,
            "x": descent.x,
            "loss": descent.loss,
            "log10_loss": descent.log10_loss,
            "highest_loss": float(descent.loss.max()),
            "final_loss": float(descent.loss[-1]),
            "unstable_updates": descent.unstable,
        }
        for descent in descents
    ]
    return {"stability_limit": descents[0].limit, "runs": runs}
