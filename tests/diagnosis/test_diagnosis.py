"""Each fault is injected into a random schedule, logged at a random interval and precision, and recovered."""

import json
import random

import numpy as np
import pytest
from helpers import random_spec, seeds, write

from lrsched_cli import load

PRINTERS = [repr, "{:.6E}".format, "{:.4g}".format, "{:.2e}".format, lambda rate: repr(float(np.float32(rate)))]


def faults(spec, rng):
    """For each cause: the rate that update t gets, and the facts that the audit should give."""
    lr, total, warmup = load(spec).lr, spec["total"], spec["warmup"]
    k, workers, epoch = spec["accumulation"], spec["workers"], total // rng.randint(5, 9)
    at = rng.randint(total * 65 // 100, total * 80 // 100)
    skips = np.sort(rng.sample(range(warmup // 2), 2) + rng.sample(range(warmup // 2, at), 3))
    longer = {key: 3 * spec[key] for key in ("warmup", "total", "decay_start", "every") if key in spec}
    offset = rng.choice([1, -1])
    return {
        "ok": (lr, {}),
        "off_by_one": (lambda t: lr(np.maximum(t + offset, 0)), {"offset": offset}),
        "per_microbatch": (lambda t: lr(k * t + k - 1), {"factor": k}),
        "per_worker": (lambda t: lr(workers * t), {"factor": workers}),
        "per_epoch": (lambda t: lr(t // epoch), {"updates_per_epoch": epoch}),
        "never_stepped": (lambda t: lr(0 * t), {}),
        "restarted": (lambda t: lr(np.where(t < at, t, t - at)), {"at_update": at}),
        "jumped": (lambda t: lr(np.where(t < at, t, t + total // 10)), {"offset": total // 10}),
        "skipped_updates": (lambda t: lr(t - skips.searchsorted(t)), {}),
        "stretched": (load(spec | longer).lr, {"factor": 3}),
        "total_mismatch": (load(spec, total=total * 3 // 2).lr, {"total_updates": total * 3 // 2}),
        "warmup_mismatch": (load(spec, warmup=2 * warmup).lr, {"warmup_updates": 2 * warmup}),
        "peak_mismatch": (load(spec, peak=4 * spec["peak"]).lr, {"factor": 4}),
        "floor_mismatch": (load(spec, floor="30%").lr, {"floor": 0.3 * spec["peak"]}),
        "batch_drift": (lr, {"factor": 2}),
        "unexplained": (lambda t: lr(t) * (1 + 0.2 * np.sin(t / total * 40)), {}),
    }, at


@pytest.mark.parametrize("seed", seeds(12))
def test_each_fault_is_recovered_and_the_healthy_twin_stays_quiet(lrsched, seed):
    rng = random.Random(seed)
    spec = random_spec(rng, ("cosine", "cosine", "linear", "polynomial", "one_minus_sqrt"))
    spec |= {"batch_size": 4, "accumulation": rng.choice([2, 4]), "workers": rng.choice([3, 8])}
    write("config.json", json.dumps(spec))
    updates = np.arange(0, spec["total"], rng.choice([1, 2, 5, 10]) * max(1, spec["total"] // 3000))
    printer, batch = rng.choice(PRINTERS), 4 * spec["accumulation"] * spec["workers"]
    injected, at = faults(spec, rng)
    for cause, (rates, facts) in injected.items():
        examples = batch * (updates + np.maximum(updates - at, 0) * (cause == "batch_drift"))
        rows = zip(updates, map(printer, rates(updates).tolist()), examples, strict=True)
        write("log.csv", "step,lr,examples\n" + "".join(f"{t},{rate},{seen}\n" for t, rate, seen in rows))
        result = lrsched("audit log.csv --config config.json --json")
        if cause == "never_stepped" and spec["peak"] < 5e-5 and printer(0.0) in ("0", "0.0"):
            assert result.refused("never steps", "rounded to 0")  # round(lr, 4) would write the same
            continue
        report = result.json
        assert cause in (report["cause"], *report["also_fits"]), (spec, report)
        if report["cause"] == cause:
            assert {key: report["facts"][key] for key in facts} == pytest.approx(facts, rel=0.03), (spec, cause)
        else:
            # The one pair that gives the same numbers at any precision, or a lag too small for the log to place.
            assert (spec["decay"] != "cosine" and cause.endswith("mismatch")) or cause == "skipped_updates", report


def audited(lrsched, rates, flags="--peak 1e-3 -W 50 -T 1000 -K 4"):
    write("log.csv", "step,lr\n" + "".join(f"{t},{rate!r}\n" for t, rate in enumerate(rates.tolist())))
    return lrsched(f"audit log.csv --json {flags}").json


T = np.arange(1000)
INTENDED = load(peak=1e-3, warmup=50, total=1000).lr


@pytest.mark.parametrize(
    ("rates", "cause", "facts"),
    [
        (INTENDED(np.where(T < 400, T, T + 1)), "off_by_one", {"offset": 1, "at_update": 400}),
        (INTENDED(np.minimum(T, 400)), "never_stepped", {"at_update": 400}),
        (INTENDED(np.where(T < 400, T, 400 + 4 * (T - 400) + 3)), "per_microbatch", {"factor": 4, "at_update": 400}),
        (INTENDED(T % 300), "restarted", {"restarted_at": [300, 600, 900]}),
        (INTENDED(np.where(T < 300, T, T + 300)), "jumped", {"offset": 300, "at_update": 300}),
        (INTENDED(np.where(T < 300, T, T - 100)), "jumped", {"offset": -100}),
        (INTENDED(T) * np.where(T < 400, 1, 2), "peak_mismatch", {"factor": 2, "at_update": 400}),
        (INTENDED(7 * T), "per_worker", {"factor": 7}),
        (load(peak=1e-3, warmup=63, total=1250).lr(T), "stretched", {"total_updates": 1250}),
        (load(peak=1e-3, total=1000).lr(T), "warmup_mismatch", {"warmup_updates": 0}),
        (load(call="CosineAnnealingLR(o, 400)", peak=1e-3).lr(T), "total_mismatch", {"total_updates": 400}),
    ],
)
def test_faults_that_begin_mid_run_or_that_the_config_does_not_suggest(lrsched, rates, cause, facts):
    warmup = 0 if cause == "total_mismatch" else 50  # torch's cosine has none
    report = audited(lrsched, rates, f"--peak 1e-3 -W {warmup} -T 1000 -K 4")
    assert (report["cause"], {key: report["facts"].get(key) for key in facts}) == (cause, facts)


def test_both_causes_are_named_where_the_numbers_are_the_same(lrsched):
    report = audited(lrsched, load(peak=1, total=2000, decay="linear").lr(T), "--peak 1 -T 1000 --decay linear")
    assert {"total_mismatch", "floor_mismatch"} <= {report["cause"], *report["also_fits"]}


def test_a_short_log_says_what_it_could_not_check(lrsched):
    report = audited(lrsched, INTENDED(T[:30]))
    assert (report["ok"], report["not_checked"]) == (True, ["total_mismatch", "floor_mismatch", "batch_drift"])


def test_a_loop_that_logs_the_next_rate(lrsched):
    assert "--logged next" in audited(lrsched, INTENDED(T + 1))["notes"][0]
    assert audited(lrsched, INTENDED(T + 1), "--peak 1e-3 -W 50 -T 1000 --logged next")["ok"]


@pytest.mark.parametrize("seed", seeds(25))
def test_short_batches_padding_and_rounded_epochs_are_not_drift(lrsched, seed):
    rng = random.Random(seed)
    per_epoch, every = rng.choice([3, 7, 21, 25, 49, 333, 5000]), rng.choice([1, 2, 5, 10, 20, 50])
    sizes = np.where(T % per_epoch == per_epoch - 1, rng.randint(1, 8), 8)
    counters = {
        "examples": sizes.cumsum(),
        "tokens": (sizes * np.random.default_rng(seed).integers(200, 512, 1000)).cumsum(),
        "epoch": np.round((T + 1) / per_epoch, rng.choice([2, 4, 12])),
        "Epoch": T // per_epoch,
    }
    for name, counts in counters.items():
        write(
            "log.csv",
            f"step,lr,{name}\n" + "".join(f"{t},{INTENDED(t)!r},{counts[t]}\n" for t in range(0, 1000, every)),
        )
        report = lrsched("audit log.csv --json --peak 1e-3 -W 50 -T 1000 --batch-size 8").json
        assert report["ok"], (name, per_epoch, every, report)


def test_stairs_keep_falling_past_the_total(lrsched):
    rates = load(call="StepLR(o, 300, 0.5)", peak=1, total=1000).lr(4 * T + 3)
    report = audited(lrsched, rates, "--peak 1 -T 1000 --decay step --gamma 0.5 --every 300 -K 4")
    assert report["cause"] == "per_microbatch"


def test_a_restart_on_a_plateau_shows_only_later(lrsched):
    rates = load(call="StepLR(o, 500, 0.5)", peak=1, total=1000).lr(np.where(T < 420, T, T - 420))
    report = audited(lrsched, rates, "--peak 1 -T 1000 --decay step --gamma 0.5 --every 500")
    assert (report["cause"], report["facts"]["at_update"]) == ("restarted", 420)
