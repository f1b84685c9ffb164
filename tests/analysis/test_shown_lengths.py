"""`show` gives each length where it really happens."""

import pytest
from helpers import write

# From update 20 on, the remaining 80 updates are spread over 160.
STRETCHED = "peak: 1\nT: 100\nW: 30\ndecay_start: 50\ndecay_end: 90\ntotal_changes: [{at: 20, total: 180}]\n"


def words(result):
    return " ".join(result.out.split())


def test_after_a_stretch(lrsched):
    report = lrsched("show --json", write("a.yaml", STRETCHED)).json
    assert [report[key] for key in ("warmup_updates", "decay_start", "decay_end")] == [40, 80, 160]
    shown = words(lrsched("show a.yaml --decay step --gamma 0.5 --every 5"))
    assert "decay_start 80 key decay_start, moved" in shown
    assert "decay_end 160 " in shown
    assert "every 10 " in shown


def test_drops_by_example_come_sooner_at_a_larger_batch(lrsched):
    spec = "peak: 1\nT: 100\ndecay: step\ngamma: 0.5\nevery: 80 examples\nbatch_size: 8\nindexed_by: examples\n"
    write("a.yaml", spec + "batch_changes: [{at: 50, workers: 2}]")
    assert "every 10 at first, 5 at last" in words(lrsched("show a.yaml"))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("SequentialLR(opt, [ConstantLR(opt, 1.0), PolynomialLR(opt, 30)], [40])", [40, 70]),
        ("MultiStepLR(opt, [30, 60])", [30, None]),
        ("LinearLR(opt, 0.1)", [None, None]),
    ],
)
def test_in_a_framework(lrsched, call, expected):
    report = lrsched("show --json --peak 1 --total 100 --call", call).json
    assert [report["decay_start"], report["decay_end"]] == expected
