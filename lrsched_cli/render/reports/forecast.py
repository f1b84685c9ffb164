"""The report of `forecast`."""

from itertools import pairwise

from lrsched_cli.analysis.forecast.predict import TOO_CLOSE, Forecast, Proposal, is_too_close
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.render.terminal import Page


def print_report(found: Forecast) -> None:
    page, ranked = Page(), found.ranked
    page.heading(f"Fitted to {len(found.runs)} run{'s' * (len(found.runs) > 1)}, with a misfit of {found.misfit:.2%}")
    page.facts(
        [
            [
                run.name,
                f"{count(len(run.losses))} values of {run.loss_key}, to update {count(run.history.total)}; "
                f"rates from {run.rates_from}",
            ]
            for run in found.runs
        ]
    )
    page.line()
    best = ranked[0]
    header = ["schedule", "updates", "final loss", "band", "above the lowest"][: 4 + (len(ranked) > 1)]
    rows = [
        [
            curve.target.name,
            count(curve.target.history.total),
            _loss(curve.final_loss),
            f"{_loss(curve.low[-1])} to {_loss(curve.high[-1])}",
            "" if curve is best else f"{curve.final_loss / best.final_loss - 1:.2%}",
        ][: len(header)]
        for curve in ranked
    ]
    page.table(header, rows)
    page.line()
    if len(ranked) > 1 and not found.rivals(best):
        is_inside = ranked[1].final_loss <= best.high[-1]
        inside = " Its gain lies inside the band, so it may not show in a run." if is_inside else ""
        page.say(f"{best.target.name} has the lowest forecast.{inside}")
    for one, other in pairwise(ranked):
        if is_too_close(one.final_loss, other.final_loss):
            page.say(f"{one.target.name} and {other.target.name} are too close to call: under {TOO_CLOSE:.1%} apart.")
    if found.proposal:
        _print_proposal(page, found.proposal)
    page.say("On public pre-training runs of up to 400M parameters, the band held 8 or 9 final losses in 10.")
    page.notes(found.notes)


def _print_proposal(page: Page, proposal: Proposal) -> None:
    best, plan, (shortest, longest) = proposal.tried[0], proposal.plan, proposal.share_range
    shape = f"polynomial (power {best.power:g})" if best.decay == "polynomial" else best.decay
    start = int(plan.decay_span[0])
    page.say(
        f"{shape} from update {count(start)} (the last {1 - start / plan.final_total:.0%}) down to "
        f"{rate(plan.floor, 6)}. The search tends to choose too short a cooldown.",
        "bold",
        label="Proposed: ",
    )
    lengths = f", among them this shape over the last {shortest:.0%} to {longest:.0%}" if shortest < longest else ""
    ties = f"{len(proposal.near_ties) - 1} of the other {len(proposal.tried) - 1} tried are too close to call{lengths}."
    page.say(ties, "bold", label="Near ties: ")


def _loss(value: float) -> str:
    return f"{value:#.4g}"
