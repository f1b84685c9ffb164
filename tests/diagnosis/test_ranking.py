"""Where two causes give the same numbers, which one is named. Each case fails if its two ranks are swapped."""

import numpy as np
import pytest
from helpers import write

from lrsched_cli import load
from lrsched_cli.diagnosis.engine import diagnose
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Solving


def plan(**keys):
    return load({"peak": 1e-3, "warmup": 50, "total": 1000} | keys)


COSINE, LINE, BATCHED = plan(), plan(decay="linear"), plan(accumulation=4, workers=4)
ALL, WARMUP, SPARSE = np.arange(1000), np.arange(12), np.arange(0, 1000, 100)
RAMP = plan(warmup=500, decay="constant")
FALL = plan(decay="linear", warmup=0)
BY_EPOCH = plan(batch_size=1, dataset_size=100, workers=10, indexed_by="epochs")


def tie(winner, loser, schedule, updates, rates, solving=Solving.ANYTHING, **stated):
    """The winner's rank and the loser's code, for these rates and what else the evidence states."""
    observed = Observations(np.array(updates), np.array(rates), np.full(len(rates), 1e-13), **stated)
    return winner, loser, schedule, observed, solving


TIES = {
    "counted skips over an off-by-one": tie(
        Rank.SKIPS_IN_THE_LOG, "off_by_one", COSINE, ALL[1:], COSINE.lr(ALL[:-1]), skipped=np.ones(999, dtype=int)
    ),
    "an off-by-one over one skip": tie(Rank.OFF_BY_ONE, "skipped_updates", COSINE, ALL[1:], COSINE.lr(ALL[:-1])),
    "a fresh scheduler over one that never stepped": tie(Rank.FRESH_SCHEDULER, "never_stepped", COSINE, [500], [0.0]),
    "an off-by-one over a fresh scheduler": tie(Rank.OFF_BY_ONE, "restarted", COSINE, [1], [0.0]),
    "a fresh scheduler over microbatches that ran out": tie(
        Rank.FRESH_SCHEDULER, "per_microbatch", BATCHED, [500], [0.0]
    ),
    "workers over updates for epochs": tie(Rank.PER_WORKER, "per_update", BY_EPOCH, WARMUP, BY_EPOCH.lr(10 * WARMUP)),
    "updates for epochs that ran out over never stepped": tie(
        Rank.PER_UPDATE,
        "never_stepped",
        plan(batch_size=1, dataset_size=10, workers=1, indexed_by="epochs"),
        SPARSE,
        0.0 * SPARSE,
    ),
    "a stated peak over a stated total": tie(
        Rank.STATED_PEAK, "total_mismatch", FALL, [500], [7.5e-4], peak=1.5e-3, total=2000
    ),
    "a restart over a stretch by the batch": tie(Rank.RESTART, "stretched", plan(workers=2), [40], [4e-4]),
    "a shape over a peak": tie(Rank.DECAY, "peak_mismatch", LINE, [240], [1e-3], solving=Solving.VALUE),
    "a total over a warmup": tie(Rank.TOTAL, "warmup_mismatch", FALL, [100], [8e-4], solving=Solving.VALUE),
    "a jump over a peak that changes": tie(Rank.JUMP, "peak_mismatch", RAMP, [0, 100, 200], [0, 2e-4, 5e-4]),
    "microbatches over workers": tie(Rank.PER_MICROBATCH, "per_worker", BATCHED, [100], [COSINE.lr(400)]),
    "workers over microbatches without their lead": tie(
        Rank.PER_WORKER, "per_microbatch", BATCHED, ALL, COSINE.lr(4 * ALL), holds="applied"
    ),
    "workers over a shorter warmup": tie(
        Rank.PER_WORKER, "warmup_mismatch", plan(workers=2), WARMUP, COSINE.lr(2 * WARMUP)
    ),
    "never stepped over an unfinished epoch": tie(
        Rank.NEVER_STEPPED, "per_epoch", plan(batch_size=1, dataset_size=500), WARMUP, 0.0 * WARMUP
    ),
    "a stated peak over a stretch": tie(
        Rank.STATED_PEAK, "stretched", plan(workers=2), WARMUP, COSINE.lr(WARMUP) / 2, peak=5e-4
    ),
    "a stated total over a round floor": tie(
        Rank.STATED_TOTAL, "floor_mismatch", LINE, ALL, plan(decay="linear", total=1950).lr(ALL), total=1950
    ),
    "a stated epoch over a stretch": tie(
        Rank.STATED_EPOCH, "stretched", plan(batch_size=1, dataset_size=10), SPARSE, COSINE.lr(SPARSE // 10)
    ),
    "a restart over skips": tie(
        Rank.RESTART, "skipped_updates", COSINE, [10, 40, 70, 100], COSINE.lr([10, 10, 40, 70])
    ),
    "a stretch by the batch over a peak": tie(
        Rank.STRETCHED_BY_THE_BATCH, "peak_mismatch", plan(workers=2), WARMUP, COSINE.lr(WARMUP) / 2
    ),
    "a peak over a warmup": tie(Rank.PEAK, "warmup_mismatch", COSINE, WARMUP, COSINE.lr(WARMUP) / 2),
    "a peak over a round floor": tie(Rank.PEAK, "floor_mismatch", LINE, [525], [6e-4], solving=Solving.VALUE),
    "a total over a peak that the optimizer denies": tie(
        Rank.TOTAL,
        "peak_mismatch",
        LINE,
        [525],
        plan(decay="linear", total=550).lr([525]),
        solving=Solving.VALUE,
        peak=1e-3,
    ),
    "a round floor over a total": tie(
        Rank.ROUND_FLOOR, "total_mismatch", LINE, ALL, plan(decay="linear", floor=5e-4).lr(ALL)
    ),
    "a total over an odd floor": tie(Rank.TOTAL, "floor_mismatch", LINE, ALL, plan(decay="linear", total=1250).lr(ALL)),
    "an odd floor over a total that the run denies": tie(
        Rank.ODD_FLOOR, "total_mismatch", LINE, ALL, plan(decay="linear", total=1250).lr(ALL), total=1000
    ),
    "a warmup over a stretch": tie(Rank.WARMUP, "stretched", RAMP, ALL, plan(warmup=1000, decay="constant").lr(ALL)),
    "a stretch over epochs that do not show": tie(Rank.STRETCHED, "per_epoch", COSINE, SPARSE, COSINE.lr(SPARSE // 5)),
    "workers by another factor over microbatches": tie(
        Rank.PER_WORKER_BY_ANOTHER_FACTOR, "per_microbatch", COSINE, ALL, COSINE.lr(7 * ALL)
    ),
    "another factor over both lengths": tie(
        Rank.PER_WORKER_BY_ANOTHER_FACTOR, "total_mismatch", COSINE, ALL[:200], COSINE.lr(5 * ALL[:200])
    ),
    "a stretch over both lengths": tie(Rank.STRETCHED, "total_mismatch", COSINE, ALL, COSINE.lr(ALL / 3)),
}


@pytest.mark.parametrize("name", TIES)
def test_tie(name):
    rank, loser, schedule, observed, solving = TIES[name]
    verdict = diagnose(schedule, observed, solving)
    assert verdict.rank == rank
    assert loser in [cause.code for cause in verdict.rivals]


def test_the_lead_of_microbatches_outranks_workers_where_a_log_is_too_coarse_to_show_it():
    schedule, updates = plan(total=100_000, warmup=30_000), np.arange(0, 14_000, 500)
    observed = Observations(updates, schedule.lr(7 * updates + 6), np.full(len(updates), 3e-7), "applied")
    verdict = diagnose(schedule, observed)
    assert (verdict.cause.code, verdict.rivals[0].code) == ("per_microbatch", "per_worker")


def test_a_flat_line_outranks_a_constant_plan():
    observed = Observations(SPARSE[1:], np.full(9, 1e-3), np.full(9, 1e-13))
    verdict = diagnose(COSINE, observed)
    assert [attempt.cause for attempt in verdict.attempts[:2]] == ["never_stepped", "decay_mismatch"]


def test_a_log_of_zeros_is_not_blamed_on_hundreds_of_workers(lrsched):
    write("log.csv", "step,lr\n" + "".join(f"{t},0.0\n" for t in range(0, 300, 2)))
    verdict = lrsched("audit log.csv --peak 1e-3 -W 30 -T 300 --json").json
    assert verdict["cause"] == "never_stepped"
    # Rounded to four decimals, a far lower peak or a far longer warmup would print as zeros too.
    assert set(verdict["also_fits"]) == {"per_epoch", "peak_mismatch", "warmup_mismatch"}


def test_beginning_mid_run_is_one_more_assumption():
    assert all(rank < rank.from_mid_run for rank in Rank if Rank.HEALTHY < rank < Rank.STRAINED_FROM_MID_RUN)


def test_explain_says_why_each_cause_lost(lrsched):
    write("log.csv", "step,lr\n" + "".join(f"{t},{COSINE.lr(t % 400)!r}\n" for t in range(500)))
    text = " ".join(lrsched("audit log.csv --peak 1e-3 -W 50 -T 1000 --explain").out.split())
    assert "restarted at_update 400: fits, and wins" in text
    assert "off_by_one offset 1: gives 6.993324e-4 at update 400, not 0" in text
    assert "floor_mismatch no form of it gives these rates" in text
