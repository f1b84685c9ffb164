"""`rescale` in the keys of frameworks that count in epochs or rollouts, or keep the batch in another file."""

import pytest
from helpers import write

from lrsched_cli import load, rescale

YOLO = "yolo train data=coco8.yaml epochs=50 batch=16 optimizer=SGD"
OPTIM = "actor_rollout_ref.actor.optim"
VERL = (
    "python3 -m verl.trainer.main_ppo data.train_batch_size=1024 actor_rollout_ref.actor.ppo_mini_batch_size=256 "
    f"{OPTIM}.lr_warmup_steps=10 {OPTIM}.lr_scheduler_type=cosine trainer.total_training_steps=100"
)


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("--to workers=4", {"batch": 64, "nbs": 256, "device": "0,1,2,3"}),
        ("--to batch_size=8 --to accumulation=8", {"batch": 8}),
        ("--to batch_size=32 --scale-lr linear", {"batch": 32, "nbs": 128, "lr0": 0.02}),
        ("--to total=100epochs", {"epochs": 100, "warmup_epochs": 6}),
        ("--peak 0.02 --to batch_size=32 --scale-lr linear", {"batch": 32, "nbs": 128, "lr0": 0.04}),
    ],
)
def test_ultralytics(lrsched, words, keys):
    found = lrsched(f"rescale --json --dataset-size 5000 {words}", write("run.sh", YOLO)).json
    assert (found["framework_keys"], found["spec"]) == (keys, None)


def test_what_ultralytics_keys_cannot_do(lrsched):
    run, auto = write("run.sh", YOLO), write("auto.sh", YOLO.removesuffix("optimizer=SGD"))
    assert lrsched("rescale --dataset-size 5000 --to total=400%", auto).refused("optimizer=auto")
    unknown = write("unknown.sh", "yolo train data=absent.yaml")
    assert lrsched("rescale --dataset-size 500 --peak 2e-3 --to workers=2 --scale-lr sqrt", unknown).refused("and lr0")
    assert lrsched("rescale --dataset-size 5000 --to workers=2 --at 100", run).refused("under way")
    assert lrsched("rescale --dataset-size 5000 --to workers=2 -o new.yaml", run).refused("no spec")


@pytest.mark.parametrize("batch", [16, -1])
def test_a_new_total_keeps_a_batch_size_that_a_flag_gives(batch):
    plan = load(write("run.sh", YOLO.replace("batch=16", f"batch={batch}")), dataset_size=5000, batch_size=8)
    assert rescale(plan, total="100 epochs").schedule.batches.first.batch_size == 8


@pytest.mark.parametrize("flag", ["--total 400", "--warmup 40"])
def test_a_flag_in_updates_cannot_follow_a_new_batch(lrsched, flag):
    assert lrsched(f"rescale {flag} --to batch_size=128", write("run.sh", VERL)).refused("hides the keys")


def test_a_flag_that_is_a_share_follows_a_new_batch():
    assert rescale(load(write("run.sh", VERL), warmup="10%"), batch_size=128).schedule.warmup == 80


def test_verl():
    halved = rescale(write("run.sh", VERL), batch_size=128)
    assert halved.framework_keys == {"actor_rollout_ref.actor.ppo_mini_batch_size": 128}
    # Eight updates now share each rollout's rate, which rises by a tenth of 1e-6.
    assert halved.schedule.lr([7, 8, 15, 16]).tolist() == pytest.approx([0, 1e-7, 1e-7, 2e-7])
    longer = rescale("run.sh", total=800).framework_keys
    assert (longer["trainer.total_training_steps"], longer[f"{OPTIM}.lr_warmup_steps"]) == (200, 20)


def test_kohya_names_the_batch_size_that_counts():
    write("data.toml", "[[datasets]]\nbatch_size = 4\n")
    settings = "network_module = 'networks.lora'\nlearning_rate = 1e-4\nmax_train_steps = 1000\n"
    settings += "gradient_accumulation_steps = 1\n"
    plan = load(write("run.toml", f"{settings}train_batch_size = 1\ndataset_config = 'data.toml'\n"), workers=1)
    assert rescale(plan, batch_size=8).framework_keys == {
        "max_train_steps": 500,
        "batch_size of each dataset in data.toml": 8,
    }
    assert rescale(plan, workers=2).framework_keys == {"max_train_steps": 500}
    # Without the workers the batch is unknown, and is left alone.
    assert rescale("run.toml", total=500).framework_keys == {"max_train_steps": 500}
