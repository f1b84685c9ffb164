"""The report of `simulate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrsched_cli.analysis.simulate import Descent
from lrsched_cli.core.sampling import grid
from lrsched_cli.core.segments import Ints
from lrsched_cli.render.numbers import count, power_of_ten, rate
from lrsched_cli.render.terminal import Page

_ROWS = 21


def problem(x0: float, curvature: float) -> str:
    factor = "" if curvature == 2 else f"{rate(curvature / 2)} "
    return f"f(x) = {factor}x^2 from x = {rate(x0)}; a rate above {rate(2 / curvature, 6)} makes the loss grow"


def print_report(descents: Sequence[Descent], subtitle: str) -> None:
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
    ends = zip(updates[[0, *(gaps[:7] + 1)]], updates[[*gaps[:8], -1]], strict=False)
    spans = ", ".join(count(first) + f" to {count(last)}" * bool(last > first) for first, last in ends)
    return f"update{'s' * (len(updates) > 1)} {spans}{', ...' * (len(gaps) > 7)}"


def as_data(descents: Sequence[Descent]) -> dict[str, Any]:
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
