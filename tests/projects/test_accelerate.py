"""Accelerate scripts, against rates worked out by hand. Unless a test says otherwise, an epoch has 11 batches."""

from pathlib import Path

import pytest
from library_scripts import rates, script
from loop_scripts import ACCUMULATED, PREPARE, accelerate_script

BY_FOUR = "gradient_accumulation_steps=4"


def positions(lrsched, text, *flags):
    """Where the scripts' scheduler, which falls by 0.01 a step, stands at each update."""
    return [round(100 * (1 - rate)) for rate in rates(lrsched, script(text), *flags)]


@pytest.mark.parametrize(
    ("options", "workers", "expected"),
    [
        ({"options": BY_FOUR}, 1, [0, 1, 2, 3, 4, 5]),  # after batches 4, 8 and 11
        ({"options": BY_FOUR}, 2, [0, 2, 4, 6]),  # each worker has 6 batches
        ({"loader": "batch_size=4, drop_last=True"}, 2, [0, 2, 4, 6]),  # of 5 batches, one is left over
        ({"options": f"{BY_FOUR}, split_batches=True"}, 2, [0, 1, 2, 3, 4, 5]),
        ({"options": f"{BY_FOUR}, step_scheduler_with_optimizer=False"}, 2, [3, 5, 9, 11]),
        (
            {"options": "gradient_accumulation_plugin=GradientAccumulationPlugin(4, sync_with_dataloader=False)"},
            1,
            [0, 1, 2, 3, 4],
        ),
        ({"options": BY_FOUR, "prepare": "optimizer = accelerator.prepare(optimizer)"}, 2, [3, 7, 11, 15, 19]),
    ],
)
def test_pace(lrsched, options, workers, expected):
    assert positions(lrsched, accelerate_script(**options), "--workers", workers) == expected


def test_a_scheduler_that_derives_each_rate_from_the_last_is_stepped_for_every_worker(lrsched):
    text = accelerate_script(BY_FOUR, "lr_scheduler.ExponentialLR(optimizer, 0.5)")
    assert rates(lrsched, script(text), "--workers", 3) == pytest.approx([1, 0.125])


def test_the_number_of_workers_is_asked_for(lrsched):
    assert lrsched("show", script(accelerate_script())).refused("--workers")


def test_a_launcher_in_the_script_gives_the_workers(lrsched):
    body = accelerate_script(BY_FOUR).replace("\n", "\n    ")
    text = f"import accelerate\ndef train():{body}\naccelerate.notebook_launcher(train, num_processes=2)"
    assert positions(lrsched, text) == [0, 2, 4, 6]


def test_the_launchers_accumulation_outranks_the_scripts(lrsched):
    flags = "--workers", 1, "--set", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS=6"
    assert positions(lrsched, accelerate_script(BY_FOUR), *flags) == [0, 1, 2, 3]


def test_a_loader_that_cannot_be_seen_still_ends_with_an_update(lrsched):
    text = accelerate_script(BY_FOUR, prepare=f"import elsewhere\nloader = elsewhere.batches()\n{PREPARE}")
    assert positions(lrsched, text, "--workers", 1, "--set", "len(loader)=5") == [0, 1, 2, 3]


def test_a_length_given_by_name_is_that_of_the_whole_loader(lrsched):
    text = accelerate_script(BY_FOUR, "falling(optimizer, 10 * len(loader))", examples="unknown")
    assert positions(lrsched, text, "--workers", 2, "--set", "len(loader)=10") == [0, 2, 4, 6]


def test_a_checkpoint_that_may_exist_is_taken_not_to(lrsched):
    prepare = f"{PREPARE}\nimport os\nif os.listdir('runs'):\n    accelerator.load_state('runs')"
    assert positions(lrsched, accelerate_script(BY_FOUR, prepare=prepare), "--workers", 2) == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prepare": f"{PREPARE}\naccelerator.load_state('runs')"}, "checkpoint"),
        ({"prepare": f"import accelerate\noptimizer = accelerate.utils.DummyOptim([], lr=1)\n{PREPARE}"}, "DeepSpeed"),
        (
            {"prepare": f"import accelerate\nscheduler = accelerate.utils.DummyScheduler(optimizer)\n{PREPARE}"},
            "DeepSpeed",
        ),
        ({"options": "deepspeed_plugin=object()"}, "DeepSpeed"),
    ],
)
def test_refusals(lrsched, options, words):
    assert lrsched("show --workers 1", script(accelerate_script(**options))).refused("train.py:", words)


def test_accumulation_over_a_loader_that_is_drawn_from_by_hand_is_refused(lrsched):
    start = accelerate_script(BY_FOUR).partition("for epoch")[0]
    loop = "batches = iter(loader)\nfor step in range(8):\n    batch = next(batches)" + ACCUMULATED.replace(
        "\n", "\n    "
    )
    assert lrsched("show --workers 1", script(start, loop)).refused("where each pass over the data ends")


@pytest.mark.parametrize(("kind", "expected"), [("DEEPSPEED", [0, 2, 4, 6, 8, 10]), ("MULTI_GPU", [0, 2, 4, 6])])
def test_a_config_files_accumulation_counts_under_deepspeed(lrsched, kind, expected):
    script(accelerate_script(BY_FOUR))
    section = "deepspeed_config: {gradient_accumulation_steps: 2}"
    Path("launcher.yaml").write_text(f"distributed_type: {kind}\nnum_processes: 2\n{section}\n")
    Path("run.sh").write_text("accelerate launch --config_file launcher.yaml train.py\n")
    assert rates(lrsched, "run.sh") == pytest.approx([1 - position / 100 for position in expected])
