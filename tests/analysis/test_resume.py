"""Checkpoints of hand-written loops, saved here as plain pickles in torch's zip layout."""

import math
import pickle
import zipfile

import pytest

from lrsched_cli import check_resume
from lrsched_cli.errors import MissingFacts

BY_EPOCH = {"peak": 0.1, "total": "30 epochs", "indexed_by": "epochs", "dataset_size": 10, "batch_size": 1}


def states(counter):
    """Those of SGD and CosineAnnealingLR(T_max=30) after so many steps of the scheduler."""
    rate = 0.05 * (1 + math.cos(math.pi * counter / 30))
    return {
        "optimizer": {"state": {}, "param_groups": [{"lr": rate, "initial_lr": 0.1}]},
        "scheduler": {"last_epoch": counter, "_last_lr": [rate], "base_lrs": [0.1]},
    }


def checked(saved, **options):
    with zipfile.ZipFile("last.pt", "w") as file:
        file.writestr("last/data.pkl", pickle.dumps(saved, protocol=2))
    return check_resume(BY_EPOCH, checkpoint="last.pt", **options)


@pytest.mark.parametrize(
    ("epoch", "counter", "cause"), [(11, 12, "ok"), (11, 120, "per_update"), (12, 120, "per_update")]
)
def test_the_epoch_is_the_only_count(epoch, counter, cause):
    result = checked(states(counter) | {"epoch": epoch})
    assert (result.cause, result.updates_done) == (cause, 120)


def test_an_epoch_that_equals_the_counter_may_have_been_saved_before_the_step():
    saved = states(12) | {"epoch": 12}
    with pytest.raises(MissingFacts, match=r"step=120 .* step=130 "):
        checked(saved)
    assert [checked(saved, step=step).cause for step in (120, 130)] == ["ok", "off_by_one"]


@pytest.mark.parametrize(("counter", "cause"), [(12, "ok"), (0, "never_stepped")])
def test_optimizers_that_are_kept_by_number(counter, cause):
    saved = {part: {0: states(12)[part], 1: states(counter)[part]} for part in ("optimizer", "scheduler")}
    assert checked(saved | {"global_step": 120}).cause == cause
