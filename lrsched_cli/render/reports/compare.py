"""The report of `compare`."""

from collections.abc import Callable
from string import ascii_uppercase

from lrsched_cli.analysis.compare import Comparison, Entry, Gap, View
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.render.terminal import Page

_VALUES: dict[str, Callable[[Entry], str]] = {
    "peak": lambda entry: rate(entry.schedule.peak),
    "floor": lambda entry: rate(entry.schedule.floor),
    "warmup": lambda entry: count(entry.schedule.warmup),
    "total": lambda entry: count(entry.schedule.total),
    "decay": lambda entry: entry.schedule.decay,
    "first rate": lambda entry: rate(entry.schedule.lr(0), 6),
    "batch_size": lambda entry: count(entry.schedule.batches.first.batch_size),
    "accumulation": lambda entry: count(entry.schedule.batches.first.accumulation),
    "workers": lambda entry: count(entry.schedule.batches.first.workers),
    "global batch": lambda entry: count(entry.schedule.batches.first.global_batch),
    "final global batch": lambda entry: count(entry.schedule.batches.stages[-1].global_batch),
    "weight_decay": lambda entry: rate(entry.schedule.weight_decay),
}


def print_report(comparison: Comparison) -> None:
    page, entries = Page(), comparison.entries
    letters = ascii_uppercase[: len(entries)]
    for letter, entry in zip(letters, entries, strict=True):
        page.say(entry.name, "bold", label=f"{letter}: ")
    page.line()
    values = {name: [value(entry) for entry in entries] for name, value in _VALUES.items()}
    if values["final global batch"] == values["global batch"]:
        del values["final global batch"]
    rows = [[name, *cells] for name, cells in values.items() if len(set(cells)) > 1]
    rows.append(["area", *(rate(entry.area, 6) for entry in entries)])
    rows.append([f"area, first {count(comparison.window)} updates", *(rate(entry.early_area, 6) for entry in entries)])
    if any(entry.schedule.weight_decay for entry in entries):
        rows.append(["weight retained", *(rate(entry.weight_retained, 6) for entry in entries)])
        rows.append(["timescale at peak, updates", *(_whole(entry.timescale) for entry in entries)])
        rows.append(["timescale at peak, examples", *(_whole(entry.timescale_examples) for entry in entries)])
    page.table(["", *letters], rows)
    for letter, entry in zip(letters[1:], entries[1:], strict=True):
        page.line()
        page.heading(f"{letter} against A")
        shift = f"a pure shift: {letter} runs one update {'early' if entry.shift == 1 else 'late'}"
        page.facts(
            [
                *([["", shift]] if entry.shift else []),
                *_view_rows(entry.by_update, "update", _in_phases(entry, letter)),
                *_view_rows(entry.by_example, "example"),
            ]
        )


def _whole(value: float | None) -> str:
    return "-" if value is None else count(round(value)) if 10 < value < 1e18 else rate(value, 3)


def _in_phases(entry: Entry, letter: str) -> str:
    if entry.phases is None:
        return ""
    first, other = (f"phase {phase.number} ({phase.name})" for phase in entry.phases)
    return f", in {first}" if first == other else f", in {first} of A and {other} of {letter}"


def _view_rows(view: View | None, unit: str, place_of_first: str = "") -> list[list[str]]:
    if view is None:
        return [[f"by {unit}", "unknown: a source lacks --batch-size or --workers"]]
    lengths = f"{count(view.lengths[0])} against {count(view.lengths[1])} {unit}s"
    if view.first is None or view.largest is None:
        return [[f"by {unit}", "the same" if view.same else f"the same rates, but different lengths: {lengths}"]]

    def described(gap: Gap) -> str:
        digits = next((n for n in (7, 10, 13) if rate(gap.first_lr, n) != rate(gap.other_lr, n)), 17)
        return f"at {unit} {count(gap.at)}: {rate(gap.first_lr, digits)} against {rate(gap.other_lr, digits)}"

    return [
        [f"by {unit}", "different" + ("" if view.same_length else f"; {lengths}")],
        ["  first", described(view.first) + place_of_first],
        ["  largest", described(view.largest)],
    ]


def summary(comparison: Comparison) -> str:
    words = {True: "the same", False: "different", None: "unknown"}
    return f"by update: {words[comparison.same_by_update]}; by example: {words[comparison.same_by_example]}"
