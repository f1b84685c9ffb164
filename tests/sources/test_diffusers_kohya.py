"""diffusers' example scripts and kohya: schedulers that tick for each worker. Values are worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, audit, load
from lrsched_cli.analysis.findings import preflight
from lrsched_cli.errors import MissingFacts
from lrsched_cli.sources.resolve import load_source

LINEAR = "--learning_rate 1e-3 --lr_scheduler linear --lr_warmup_steps 12"
STEPS = f"{LINEAR} --max_train_steps 120"
BOOTH, SDXL, NETWORK = "train_dreambooth_lora_sdxl.py", "train_text_to_image_sdxl.py", "train_network.py"


def command(script, flags, launcher="accelerate launch --num_processes 2"):
    return write("run.sh", f"{launcher} {script} --pretrained_model_name_or_path m --output_dir o {flags}\n")


def toml(text):
    return write("run.toml", f'[network]\nnetwork_module = "networks.lora"\n[rest]\n{text}\n')


def codes(path, **keys):
    return sorted({finding.code for finding in preflight(load_source(path, **keys)).findings})


def asked(path, **keys):
    with pytest.raises(MissingFacts) as raised:
        load(path, **keys)
    return set(raised.value.keys)


@pytest.mark.parametrize(
    ("script", "framework", "warmup", "end"),
    [
        (BOOTH, None, 12, 120),
        (SDXL, None, 18, 180),
        ("train_t2i_adapter_sdxl.py", None, 6, 60),
        ("train_lcm_distill_sd_wds.py", None, 12, 120),
        ("train_dreambooth.py", "diffusers@0.18", 18, 180),
        (NETWORK, None, 6, 120),
    ],
)
def test_the_script_decides_the_lengths(script, framework, warmup, end):
    schedule = load(command(script, f"{STEPS} --gradient_accumulation_steps 3"), framework=framework)
    updates = [0, warmup // 2, warmup, (warmup + end) // 2, end]
    assert schedule.lr(updates).tolist() == pytest.approx([0, 5e-4, 1e-3, 5e-4, 0], rel=1e-12, abs=0)
    assert schedule.total == 120


@pytest.mark.parametrize(
    ("script", "framework", "end"),
    [(BOOTH, None, 52), (BOOTH, "diffusers@0.33", 104), ("train_dreambooth_sd3.py", None, 104)],
)
def test_an_epoch_may_forget_the_workers(script, framework, end):
    # 101 images are 26 batches of 4, and 13 on each worker.
    schedule = load(command(script, f"{LINEAR} --num_train_epochs 4"), dataset_size=101, framework=framework)
    assert (schedule.total, schedule.horizon) == (52, end)


def test_class_images_may_lengthen_an_epoch():
    assert load(command(BOOTH, "--with_prior_preservation --num_class_images 80"), dataset_size=5).total == 10


@pytest.mark.parametrize(
    ("script", "flags", "peak"),
    [
        ("train_dreambooth_lora.py", "", 5e-4),
        ("train_controlnet.py", "--scale_lr --gradient_accumulation_steps 3", 1.2e-4),
        ("train_custom_diffusion.py", "--scale_lr --with_prior_preservation", 1.6e-4),
        ("train_controlnet.py", "--save_model_as safetensors", 2e-6),  # kohya's
        (NETWORK, "--learning_rate 1e-4 --unet_lr 3e-4 --text_encoder_lr 5e-5", 3e-4),
        (NETWORK, "--unet_lr 3e-4 --text_encoder_lr 5e-5 --network_train_text_encoder_only", 5e-5),
        ("sdxl_train.py", "--learning_rate 1e-4 --unet_lr 3e-4", 1e-4),
    ],
)
def test_peaks(script, flags, peak):
    assert load(command(script, f"{flags} --max_train_steps 10")).lr(0) == pytest.approx(peak, rel=1e-12)


@pytest.mark.parametrize(
    ("script", "flags", "floor"),
    [("train_dreambooth.py", "", 1e-7), (BOOTH, "", 2e-8), (NETWORK, "--unet_lr 6e-4", 3e-7)],
)
def test_the_polynomial_floor_goes_by_the_optimizers_own_rate(script, flags, floor):
    path = command(script, f"{flags} --learning_rate 2e-4 --lr_scheduler polynomial --max_train_steps 900")
    assert load(path).lr(900) == pytest.approx(floor, rel=1e-12)


def test_a_restart_on_an_update_has_the_peak_though_the_warmup_is_not_whole():
    # On 3 workers, the 140 ticks after a warmup of 10 restart at 10 + 35 = 45, which is update 15.
    flags = "--lr_scheduler cosine_with_restarts --lr_scheduler_num_cycles 4 --lr_warmup_steps 10 --max_train_steps 50"
    assert load(command(NETWORK, flags), workers=3).lr(15) == 2e-6


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ('lr_scheduler = "constant_with_warmup"\nlr_warmup_steps = 0.055', {5: 10 / 11, 6: 1}),
        ('lr_scheduler = "inverse_sqrt"\nlr_warmup_steps = 10\nlr_scheduler_timescale = 4', {5: 1, 11: 0.5}),
        (
            'lr_scheduler = "warmup_stable_decay"\nlr_warmup_steps = 8\nlr_decay_steps = 40\n'
            "lr_scheduler_min_lr_ratio = 0.2",
            {0: 0.2, 4: 1, 80: 1, 90: 0.6, 100: 0.2},
        ),
        (
            'lr_scheduler = "piecewise_constant"\nlr_scheduler_args = ["step_rules=\'1:10,0.1:31,0.01\'"]',
            {4: 1, 5: 0.1, 15: 0.1, 16: 0.01},
        ),
        ('lr_scheduler = "cosine"\nlr_scheduler_args = ["num_cycles=1"]', {25: 0.5, 50: 0, 100: 1}),
    ],
)
def test_kohyas_types_on_two_workers(text, rates):
    schedule = load(toml(f"learning_rate = 1\nmax_train_steps = 100\n{text}"), workers=2)
    assert schedule.lr(list(rates)).tolist() == pytest.approx(list(rates.values()), rel=1e-12, abs=1e-15)


def test_kohyas_flags_override_the_sections_of_its_file():
    toml("learning_rate = 1e-4\nmax_train_steps = 100")
    schedule = load(command(NETWORK, "--config_file run.toml --learning_rate 5e-4"))
    assert (schedule.peak, schedule.total) == (5e-4, 100)


def test_kohyas_dataset_file_sets_the_batch():
    path = command(NETWORK, "--dataset_config data.toml --train_batch_size 2 --max_train_epochs 3")
    assert asked(path) == {"total"}
    write("data.toml", "[[datasets]]\nbatch_size = 5\n")
    assert load(path, dataset_size=101).total == 33
    write("data.toml", "[general]\nenable_bucket = true\n[[datasets]]\nbatch_size = 5\n")
    assert asked(path, dataset_size=101) == {"total"}
    write("data.toml", "[general]\nenable_bucket = true\n[[datasets]]\nbatch_size = 1\n")
    assert load(path, dataset_size=101).total == 153


def test_the_workers_are_asked_for_only_where_they_matter():
    assert load(command(BOOTH, STEPS, "accelerate launch")).warmup == 12
    assert asked(command(SDXL, STEPS, "accelerate launch")) == {"workers"}
    assert asked(command(NETWORK, STEPS, "accelerate launch")) == {"workers"}
    assert asked(command(BOOTH, LINEAR, "accelerate launch")) == {"workers", "dataset_size"}
    assert asked(command("train_dreambooth_lora_flux2.py", LINEAR)) == {"total"}
    assert load(command(NETWORK, STEPS, "CUDA_VISIBLE_DEVICES=0,1 python")).warmup == 12


@pytest.mark.parametrize(
    ("script", "flags", "found"),
    [
        (BOOTH, STEPS, []),
        (SDXL, f"{STEPS} --gradient_accumulation_steps 2", []),
        (NETWORK, "--lr_scheduler cosine --lr_warmup_steps 5% --token_warmup_step 3", []),
        (SDXL, f"{STEPS} --gradient_accumulation_steps 4", ["decay_unfinished", "scaled_lengths"]),
        (SDXL, STEPS.replace("linear", "cosine"), ["rises_after_end", "scaled_lengths"]),
        ("train_dreambooth.py", STEPS, ["version_dependent"]),
        (BOOTH, "--lr_warmup_steps 5 --max_train_steps 50", ["ignored_key"]),
        (BOOTH, f"{STEPS} --lr_num_cycles 3", ["ignored_key"]),
        ("textual_inversion.py", "--num_train_epochs 2", ["ignored_key"]),
        (NETWORK, STEPS, ["scaled_lengths"]),
        (NETWORK, "--lr_scheduler cosine --lr_scheduler_num_cycles 3", ["ignored_key"]),
        (NETWORK, "--lr_scheduler cosine_with_restarts", ["no_restart"]),
        (NETWORK, "--max_train_epochs 2 --max_train_steps 9", ["ignored_key"]),
    ],
)
def test_findings(script, flags, found):
    assert codes(command(script, flags), dataset_size=100) == found


def test_a_whole_number_with_a_point_is_a_share_in_toml():
    assert "scaled_lengths" in codes(toml('lr_scheduler = "cosine"\nlr_warmup_steps = 100.0'), workers=1)


@pytest.mark.parametrize(
    ("script", "flags", "words"),
    [
        (BOOTH, "--optimizer prodigy", "own step size"),
        (SDXL, f"{STEPS} --lr_power 2", "no such option"),
        ("train_controlnet_flux.py", "", "fails without it"),
        ("train_custom_diffusion.py", "--gradient_accumulation_steps 2", "halves"),
        ("train_mine.py", STEPS, "does not model"),
        ("train_mine.py", "--num_train_epochs 1 --train_batch_size 1", "train_batch_size"),
        (NETWORK, "--lr_warmup_steps 5", "constant_with_warmup"),
        (NETWORK, "--optimizer_type Prodigy", "own step size"),
        (NETWORK, "--optimizer_type Adafactor", "relative_step=False"),
        (NETWORK, "--lr_scheduler_type CosineAnnealingLR", "lr_scheduler_type"),
        (NETWORK, "--lr_scheduler cosine_with_min_lr", "fails without it"),
        (NETWORK, "--lr_scheduler linear --lr_scheduler_args power=2", "fails on 'power'"),
    ],
)
def test_refusals(script, flags, words):
    with pytest.raises(LrschedError, match=words):
        load(command(script, flags))


def test_a_script_of_another_name_is_read_only_where_all_examples_agree():
    assert load(command("mine.py", STEPS, "python"), framework="diffusers").warmup == 12
    with pytest.raises(LrschedError, match="those differ"):
        load(command("mine.py", STEPS), framework="diffusers")


def test_a_preset_of_a_gui_is_not_kohyas_file():
    with pytest.raises(LrschedError):
        load(write("preset.json", '{"pretrained_model_name_or_path": "m", "unet_lr": 1e-4, "lr_warmup": 10}'))


@pytest.mark.parametrize("script", [BOOTH, NETWORK])
def test_step_n_of_a_log_holds_the_next_rate(script):
    path = command(script, STEPS, "python")
    rates = [step / 12e3 if step < 12 else (120 - step) / 108e3 for step in range(121)]
    for late, is_healthy in ((0, True), (1, False)):
        log = write("log.csv", "step,lr\n" + "".join(f"{step},{rates[step - late]!r}\n" for step in range(1, 121)))
        assert audit(log, path).ok is is_healthy


def test_rescale_names_the_keys(lrsched):
    path = command(BOOTH, f"{STEPS} --train_batch_size 4")
    assert "max_train_steps to 60" in lrsched("rescale --to workers=4", path).out
    path = toml('lr_scheduler = "cosine"\nlr_warmup_steps = 20\nmax_train_epochs = 2')
    out = lrsched("rescale --workers 1 --dataset-size 100 --to workers=2", path).out
    assert "max_train_steps" in out
    assert "max_train_epochs" in out
    assert "lr_warmup_steps" not in out  # 10 updates on two workers are still 20 steps


def test_a_script_that_is_at_hand_settles_the_release():
    path = command("train_dreambooth.py", STEPS)
    assert load_source(path).assumptions == ("train_dreambooth.py is diffusers' own, unedited",)
    write(
        "train_dreambooth.py",
        "import torch\nfrom diffusers.optimization import get_scheduler\n"
        "optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)\n"
        "scheduler = get_scheduler('linear', optimizer, num_warmup_steps=12, num_training_steps=120)\n"
        "for step in range(120):\n    optimizer.step()\n    scheduler.step()\n",
    )
    source = load_source(path)
    assert (source.framework, source.findings) == ("diffusers", ())
    assert not any("unedited" in each for each in source.assumptions)


def test_kohyas_checkout_is_read_by_its_flags_where_its_code_cannot_be_followed():
    path = command(NETWORK, STEPS)
    write(NETWORK, "import library.train_util\nscheduler = get_scheduler_fix(args)\n")
    with pytest.raises(LrschedError, match="may change the schedule"):
        load(path)
    write("library/train_util.py", "def get_scheduler_fix(args):\n    return LambdaLR(args.optimizer, args.factor)\n")
    assert load(path).warmup == 6


@pytest.mark.parametrize("script", ["train_dreambooth.py --pretrained_model_name_or_path m", "train_network.py"])
def test_an_accumulation_that_the_launcher_overrules(script):
    launcher = "accelerate launch --num_processes 2 --use_deepspeed --gradient_accumulation_steps 4"
    assert load(command(script, f"{STEPS} --gradient_accumulation_steps 4", launcher)).total == 120
    with pytest.raises(LrschedError, match="Set both to the same number"):
        load(command(script, STEPS, launcher))
