"""A run that follows a plan with one phase changed is told which."""

import copy
import json
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SAMPLES, seeds, write

from lrsched_cli import Scheduler, load
from lrsched_cli.diagnosis.engine import diagnose
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.search import Solving

PLAN = {
    "peak": 1e-3,
    "total": 10_000,
    "phases": [
        {"length": 300, "from": 1e-5, "to": "100%"},
        {"until": 4000},
        {"length": 500, "to": "52.5%"},
        {"length": 1500},
        {"length": 200, "to": "80%", "shape": "cosine"},
        {"until": "80%"},
        {"to": 0, "shape": "one_minus_sqrt"},
    ],
}


def changed(spec, number, **keys):
    spec = copy.deepcopy(spec)
    spec["phases"][number - 1] |= keys
    return spec


def verdict(plan, run, every=1, error=0.0):
    schedule = load(plan)
    updates = np.arange(0, min(schedule.total, load(run).total), every)
    rates = load(run).lr(updates)
    return diagnose(schedule, Observations(updates, rates, error * rates + 2e-8 * schedule.peak))


FAULTS = [
    (1, {"length": 600}, "warmup_mismatch", {"warmup_updates": 600}),
    (1, {"from": 0}, "phase_mismatch", {"key": "from", "value": 0, "planned": 1e-5}),
    (1, {"to": "90%"}, "phase_mismatch", {"key": "to", "value": 9e-4}),
    (2, {"until": 3000}, "phase_mismatch", {"key": "length", "value": 2700, "planned": 3700}),
    (2, {"until": 5000}, "phase_mismatch", {"key": "length", "value": 4700}),
    (3, {"length": 250}, "phase_mismatch", {"key": "length", "value": 250, "phase_name": "decay"}),
    (3, {"length": 1000}, "phase_mismatch", {"key": "length", "value": 1000}),
    (3, {"to": "25%"}, "phase_mismatch", {"key": "to", "value": 2.5e-4, "planned": 5.25e-4}),
    (3, {"shape": "cosine"}, "phase_mismatch", {"key": "shape", "value": "cosine"}),
    (4, {"length": 2000}, "phase_mismatch", {"key": "length", "value": 2000, "phase_name": "stable_2"}),
    (4, {"from": "40%"}, "phase_mismatch", {"key": "from", "value": 4e-4}),
    (5, {"length": 400}, "phase_mismatch", {"key": "length", "value": 400, "phase_name": "rewarm"}),
    (5, {"to": "100%"}, "phase_mismatch", {"key": "to", "value": 1e-3}),
    (6, {"until": "90%"}, "phase_mismatch", {"key": "length", "value": 2800}),
    (7, {"to": "10%"}, "floor_mismatch", {"floor": 1e-4}),
    (7, {"length": 1000}, "total_mismatch", {"total_updates": 9000}),
]


@pytest.mark.parametrize(("every", "error"), [(1, 0), (50, 5e-4)], ids=["dense", "sparse and rounded"])
@pytest.mark.parametrize(("number", "keys", "code", "facts"), FAULTS)
def test_one_phase(number, keys, code, facts, every, error):
    cause = verdict(PLAN, changed(PLAN, number, **keys), every, error).cause
    assert (cause.code, cause.facts()["phase"], cause.at_update) == (code, number, None)
    assert {key: cause.facts()[key] for key in facts} == pytest.approx(facts)
    assert f"Phase {number} (" in cause.message()


def test_the_plan_itself_is_healthy():
    assert verdict(PLAN, PLAN).ok


def test_another_peak_moves_the_shares_and_not_the_rates():
    assert verdict(PLAN, PLAN | {"peak": 2e-3}).cause.facts() == {"peak": 2e-3, "factor": 2}


def test_another_total_moves_an_end_that_is_a_share():
    cause = verdict(PLAN, PLAN | {"total": 12_000}).cause
    assert (cause.code, cause.total_updates) == ("total_mismatch", 12_000)


def test_a_cooldown_off_a_cosine():
    def branch(total):
        return {"peak": 1e-3, "warmup": 50, "total": 2000, "cooldowns": [{"at": 900, "total": total, "to": 0}]}

    facts = verdict(branch(1100), branch(1200)).cause.facts()
    assert (facts["total_updates"], facts["phase_name"]) == (1200, "decay_2")


@pytest.mark.parametrize("seed", seeds(12))
def test_any_length_or_level(seed):
    rng = random.Random(seed)
    phases, level = [], 0
    for index in range(rng.randint(3, 7)):
        phases.append({"length": rng.randint(100, 900)})
        if index == 0 or "to" not in phases[-2] or rng.random() < 0.4:
            level = rng.choice([each for each in range(10, 101, 10) if each != level])
            shape = rng.choice(["linear", "cosine", "one_minus_sqrt", "exponential"][: 4 if index else 2])
            phases[-1] |= {"to": f"{level}%", "shape": shape}
    plan = {"peak": 3e-4, "total": 10_000, "phases": [*phases, {"to": 0, "shape": "cosine"}]}
    plan |= [
        {},
        {"batch_size": 8, "indexed_by": "examples", "batch_changes": [{"at": 450, "workers": 2}]},
        {"total_changes": [{"at": 450, "total": 15_000}]},
    ][seed % 3]
    number = rng.randint(1, len(phases))
    phase = phases[number - 1]
    if "to" in phase and rng.random() < 0.5:
        run = changed(plan, number, to=f"{int(phase['to'][:-1]) - 3}%")
    else:
        run = changed(plan, number, length=phase["length"] + rng.choice([-60, 7, 500]))
    cause = verdict(plan, run, rng.choice([1, 10])).cause
    assert cause.facts().get("phase") == number, cause


def test_audit_names_the_phase(lrsched):
    run = load(changed(PLAN, 3, to="25%"))
    write("plan.json", json.dumps(PLAN))
    write("log.csv", "step,lr\n" + "".join(f"{t},{run.lr(t):.6g}\n" for t in range(0, 10_000, 20)))
    result = lrsched("audit log.csv --config plan.json")
    assert result.code == 1
    assert "Phase 3 (decay): it goes to 2.5e-4, not 5.25e-4." in " ".join(result.out.split())


def test_one_saved_rate_on_a_plateau_names_each_phase_that_could_have_set_it():
    observed = Observations(np.array([50_000]), np.array([4e-4]), np.array([2e-11]), peak=1e-3)
    text = diagnose(load(SAMPLES / "phases.yaml"), observed, Solving.VALUE).cause.message()
    assert "Phase 3 (decay): it goes to 4e-4" in text
    assert "Phase 4 (stable_2): it starts at 4e-4" in text


def test_a_checkpoint_saved_under_other_phases(lrsched):
    scheduler = Scheduler(SimpleNamespace(param_groups=[{"lr": 1e-3}]), load(changed(PLAN, 2, until=3000)))
    for _ in range(3200):
        scheduler.step()
    write("plan.json", json.dumps(PLAN))
    write("state.pkl", pickle.dumps({"scheduler": scheduler.state_dict()}))
    result = lrsched("check-resume plan.json --checkpoint state.pkl")
    assert result.code == 1
    assert "Phase 2 (stable): it lasts 2,700 updates, not 3,700." in " ".join(result.out.split())
