"""Scripts that train with Hugging Face's Trainer and its relatives. The rates are worked out by hand."""

import json
from pathlib import Path

import pytest
from library_scripts import rates, script, total

HEAD = """
    import torch
    from dataclasses import dataclass, field
    from datasets import Dataset, load_dataset
    from transformers import *
    import toy
    model, data = toy.Net(), load_dataset("reviews", split="train")
"""
TRAIN = "Trainer(model, args, train_dataset=data).train()"
FOUR = 'args = TrainingArguments("out", learning_rate=4.0, max_steps=4)'
SIZE = ("--dataset-size=100", "--workers=1")


def trained(arguments, *more):
    return script(HEAD, f"args = TrainingArguments('out', {arguments})", *more, TRAIN)


def test_each_value_has_its_line(lrsched):
    name = trained("\nlearning_rate=4.0,\nmax_steps=9", "args.max_steps = 4")
    assert rates(lrsched, name) == [4, 3, 2, 1]
    shown = lrsched("show", name).out
    assert "train.py:8 learning_rate" in shown
    assert "train.py:10 max_steps" in shown


def test_only_the_arguments_that_reach_train_count(lrsched):
    name = script(HEAD, "Trainer(model, TrainingArguments('x', max_steps=9)).evaluate()", FOUR, TRAIN)
    assert rates(lrsched, name) == [4, 3, 2, 1]


def test_a_trainer_without_arguments(lrsched):
    name = script(HEAD, "Trainer(model, train_dataset=data).train()")
    assert rates(lrsched, name, *SIZE) == pytest.approx([5e-5 * (39 - t) / 39 for t in range(39)])
    assert lrsched("show", name).refused("train.py:7", "--workers", "--dataset-size")


@pytest.mark.parametrize(("decorator", "peak"), [("@dataclass", 2.0), ("", 5e-5)])
def test_only_a_dataclass_changes_defaults(lrsched, decorator, peak):
    own = f"{decorator}\nclass Own(TrainingArguments):\n    learning_rate: float = 2.0"
    assert rates(lrsched, script(HEAD, own, "args = Own('out', max_steps=2)", TRAIN)) == [peak, peak / 2]


def test_an_unknown_matters_only_if_a_rate_depends_on_it(lrsched):
    name = trained("learning_rate=toy.rate(), max_steps=2, bf16=toy.has_bf16(), per_device_train_batch_size=toy.fit()")
    assert lrsched("show", name).refused("train.py:7", "learning_rate", "--set 'toy.rate()=VALUE'")
    assert rates(lrsched, name, "--set=toy.rate()=2") == [2, 1]


def test_unknown_keywords_are_not_taken_for_defaults(lrsched):
    assert lrsched("show", trained("max_steps=5, **toy.more()"), *SIZE).refused("toy.more()")


def test_arguments_that_unseen_code_changes(lrsched):
    assert lrsched("show", trained("max_steps=5", "toy.tune(args)")).refused("train.py:8", "toy.tune(args)")
    assert total(lrsched, trained("max_steps=5", "set_seed(args)")) == 5


def test_a_warmup_from_the_size_of_the_dataset(lrsched):
    name = trained("learning_rate=2.0, num_train_epochs=1, per_device_train_batch_size=25, warmup_steps=len(data)//50")
    assert rates(lrsched, name, *SIZE) == [0, 1, 2, 1]


TOKENIZE = "lambda rows: tokenizer(rows['text'], truncation=True)"


@pytest.mark.parametrize(
    ("code", "examples"),
    [
        ("data.shuffle(seed=1).select(range(40))", 40),
        ("load_dataset('x', split='train[:1000]').map(toy.clean)", 1000),
        (f"data.select(range(45)).train_test_split(test_size=0.1).map({TOKENIZE}, batched=True)['train']", 40),
        ("Dataset.from_list([{'a': 1}, {'a': 2}])", 2),
        ("data.select(range(40)).filter(toy.is_good)", None),
        ("data.select(range(40)).map(toy.group_texts, batched=True)", None),
        ("data.select(range(40)).map(lambda rows: tokenizer(rows, return_overflowing_tokens=1), batched=True)", None),
        ("data.select(range(min(40, len(data))))", None),
    ],
)
def test_a_size_that_the_code_fixes(lrsched, code, examples):
    name = trained("num_train_epochs=1, per_device_train_batch_size=1", f"data = {code}")
    if examples is None:
        assert lrsched("show --workers 1", name).refused("--dataset-size")
    else:
        assert total(lrsched, name, "--workers=1") == examples
        assert lrsched("show", name, *SIZE).refused("Remove --dataset-size")


def test_a_constant_rate_is_answered_in_epochs(lrsched):
    name = trained("lr_scheduler_type='constant', num_train_epochs=4")
    assert lrsched("show --json --workers 1", name).json["total_epochs"] == 4


PARSED = """
    @dataclass
    class Data:
        share: float = field(default=1.0)
    parser = HfArgumentParser((Data, TrainingArguments))
    own, args = parser.{}
    args.learning_rate *= own.share
    if args.do_train:
        Trainer(model, args, train_dataset=data).train()
"""


def test_the_parser_takes_settings_and_a_command_line(lrsched):
    name = script(HEAD, PARSED.format("parse_args_into_dataclasses()"))
    assert rates(lrsched, name, "--set=learning_rate=4", "--set=max_steps=2", "--set=share=0.5") == [2, 1]
    Path("run.sh").write_text("python train.py --do_train --bf16 True --learning 4 --max-steps=2 --share 0.25\n")
    assert rates(lrsched, "run.sh") == [1, 0.5]


def test_the_parser_reads_a_file(lrsched):
    Path("run.json").write_text(json.dumps({"do_train": True, "learning_rate": 4, "max_steps": 2, "share": 0.5}))
    assert rates(lrsched, script(HEAD, PARSED.format("parse_json_file('run.json')"))) == [2, 1]


def test_trls_parser_puts_settings_over_its_config(lrsched):
    Path("sft.yaml").write_text("learning_rate: 4.0\nmax_steps: 9\nbf16: true\n")
    name = script("""
        from trl import ModelConfig, SFTConfig, SFTTrainer, TrlParser
        model, args = TrlParser((ModelConfig, SFTConfig)).parse_args_and_config()
        SFTTrainer(model.model_name_or_path, args=args).train()
    """)
    assert rates(lrsched, name, "--set=config=sft.yaml", "--set=max_steps=2") == [4, 2]


@pytest.mark.parametrize(
    ("call", "flags", "peak"),
    [
        ("SFTTrainer(model, SFTConfig(max_steps=1))", (), 2e-5),
        ("SFTTrainer(model, SFTConfig(max_steps=1))", ("--framework=trl@0.11",), 5e-5),
        ("SFTTrainer(model, TrainingArguments(max_steps=1))", (), 5e-5),
        ("DPOTrainer(model, None, DPOConfig(max_steps=1))", (), 1e-6),
        ("RewardTrainer(model, args=RewardConfig(max_steps=1))", (), 1e-4),
    ],
)
def test_trls_default_rates(lrsched, call, flags, peak):
    assert rates(lrsched, script(HEAD, "from trl import *", f"{call}.train()"), *flags) == [peak]


def test_grpo_counts_completions(lrsched):
    config = "GRPOConfig(num_generations=4, per_device_train_batch_size=12, num_train_epochs=1)"
    name = script(HEAD, "from trl import *", f"GRPOTrainer(model, toy.reward, {config}, train_dataset=data).train()")
    assert total(lrsched, name, *SIZE) == 33  # 3 prompts in each update


def test_packing_hides_the_size(lrsched):
    call = "SFTTrainer(model, SFTConfig(packing=True), train_dataset=data.select(range(800))).train()"
    name = script(HEAD, "from trl import *", call)
    assert lrsched("show --workers 1", name).refused("--dataset-size", "packing")
    assert total(lrsched, name, *SIZE) == 39


def test_unsloth_changes_the_configs_that_are_imported_after_it(lrsched):
    imports = ["import unsloth", "from trl import SFTConfig, SFTTrainer"]
    call = "SFTTrainer(None, SFTConfig(max_steps=10)).train()"
    assert rates(lrsched, script(*imports, call))[:2] == [0, 5e-5]
    assert rates(lrsched, script(*imports[::-1], call))[0] == 2e-5


def test_sentence_transformers_drops_a_last_batch_on_several_workers(lrsched):
    name = script(HEAD, "from sentence_transformers import *", "SentenceTransformerTrainer(model, None, data).train()")
    assert total(lrsched, name, *SIZE) == 3 * 13
    assert total(lrsched, name, "--dataset-size=100", "--workers=2") == 3 * 6


def test_the_release_comes_from_the_option_the_project_or_the_code(lrsched):
    uneven = "num_train_epochs=1, gradient_accumulation_steps=2"  # 13 microbatches
    name = trained(uneven)
    assert total(lrsched, name, *SIZE) == 7
    assert "transformers@4.51" in lrsched("show", name, *SIZE).out
    assert total(lrsched, name, *SIZE, "--framework=transformers@4.46") == 6
    assert total(lrsched, trained(f"{uneven}, evaluation_strategy='epoch'"), *SIZE) == 6
    Path("requirements.txt").write_text("sentence-transformers==5.0.0\ntransformers>=4.40,<4.47\n")
    assert total(lrsched, trained(uneven), *SIZE) == 6
    assert total(lrsched, name, *SIZE, "--framework=transformers@5.27") == 7
    assert lrsched("show --framework megatron", name).refused("not a config of megatron")


def test_several_runs_are_picked_among(lrsched):
    name = script(HEAD, FOUR, TRAIN, "args.max_steps = 2", TRAIN)
    assert lrsched("export", name).refused("--pick", "train.py:8", "train.py:10")
    assert rates(lrsched, name, "--pick=2") == [4, 2]


def test_folds_are_one_schedule_and_a_sweep_is_refused(lrsched):
    loop = "for fold in range(5):\n    Trainer(model, TrainingArguments(learning_rate={}, max_steps=2)).train()"
    assert rates(lrsched, script(HEAD, loop.format("2.0"))) == [2, 1]
    assert lrsched("show", script(HEAD, loop.format("fold + 1"))).refused("train.py:7", "another learning_rate")


def test_folds_with_a_scheduler_of_the_scripts_own(lrsched):
    loop = """
        for fold in range(5):
            optimizer = torch.optim.SGD(model.parameters(), lr=8)
            halving = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
            Trainer(model, args, optimizers=(optimizer, halving)).train()
    """
    assert rates(lrsched, script(HEAD, FOUR, loop)) == [8, 4, 2, 1]


DEEPSPEED = {"scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto", "warmup_num_steps": "auto"}}}


@pytest.mark.parametrize("config", ["'ds.json'", DEEPSPEED])
def test_deepspeeds_scheduler_wins(lrsched, config):
    Path("ds.json").write_text(json.dumps(DEEPSPEED))
    name = trained(f"learning_rate=4.0, max_steps=9, warmup_steps=2, deepspeed={config}")
    assert rates(lrsched, name)[-1] == 4
    assert lrsched("show", trained("max_steps=9, deepspeed='absent.json'")).refused("absent.json", "--deepspeed")


@pytest.mark.parametrize(
    "body",
    [
        "kwargs['optimizer'].param_groups[0]['lr'] *= 0.5",
        "kwargs['lr_scheduler'].base_lrs = [0.1]",
        "kwargs['lr_scheduler'].step()",
        "toy.adjust(kwargs['optimizer'])",
    ],
)
def test_a_callback_that_moves_the_rate_is_refused(lrsched, body):
    callback = f"class Own(TrainerCallback):\n    def on_log(self, args, state, control, **kwargs):\n        {body}"
    name = script(HEAD, FOUR, callback, "Trainer(model, args, callbacks=[Own()]).train()")
    assert lrsched("show", name).refused("train.py:", "optimizer")


def test_a_callback_that_reads_the_rate_is_not(lrsched):
    callback = """
        class Own(TrainerCallback):
            def on_log(self, args, state, control, optimizer=None, **kwargs):
                print(optimizer.param_groups[0]["lr"], kwargs["lr_scheduler"].get_last_lr())
    """
    name = script(HEAD, FOUR, callback, "Trainer(model, args, callbacks=[Own, EarlyStoppingCallback(3)]).train()")
    assert rates(lrsched, name) == [4, 3, 2, 1]


@pytest.mark.parametrize(
    "method",
    [
        "def _inner_training_loop(self): toy.run()",
        "def training_step(self, model, inputs): self.helper()\n    def helper(self): self.optimizer.step()",
        "def create_optimizer(self): self.optimizer = toy.optimizer()",
    ],
)
def test_a_subclass_that_cannot_be_followed_is_refused_by_line(lrsched, method):
    name = script(HEAD, FOUR, f"class Own(Trainer):\n    {method}", "Own(model, args).train()")
    assert lrsched("show", name).refused("train.py:9")


def test_a_subclass_that_tests_for_fairscale(lrsched):
    own = """
        from fairscale.optim import OSS
        from transformers.trainer import ShardedDDPOption
        class Own(Trainer):
            def create_optimizer(self):
                kind, options = Trainer.get_optimizer_cls_and_kwargs(self.args)
                is_sharded = self.sharded_ddp == ShardedDDPOption.SIMPLE
                self.optimizer = OSS([], kind, **options) if is_sharded else kind([], **options)
        Own(model, args).train()
    """
    assert rates(lrsched, script(HEAD, FOUR, own)) == [4, 3, 2, 1]


def test_a_method_that_later_releases_never_call(lrsched):
    own = """
        class Own(Trainer):
            def create_optimizer_and_scheduler(self, num_training_steps):
                self.optimizer = AdamW(self.model.parameters(), lr=8)
                self.lr_scheduler = get_linear_schedule_with_warmup(self.optimizer, 0, 2 * num_training_steps)
        Own(model, args).train()
    """
    name = script(HEAD, FOUR, own)
    assert rates(lrsched, name) == [8, 7, 6, 5]
    assert lrsched("show --framework transformers@5.27", name).refused("never calls")


def test_adafactors_own_schedule_is_refused(lrsched):
    call = "Trainer(model, args, optimizers=(Adafactor(model.parameters(), {}), None)).train()"
    assert rates(lrsched, script(HEAD, FOUR, call.format("lr=8, relative_step=False"))) == [8, 6, 4, 2]
    assert lrsched("show", script(HEAD, FOUR, call.format("lr=None"))).refused("within the optimizer")


@pytest.mark.parametrize(
    "scheduler",
    [
        "WarmupLinearSchedule(optimizer, warmup_steps=2, t_total=4)",
        "diffusers.optimization.get_scheduler('linear', optimizer, num_warmup_steps=2, num_training_steps=4)",
        "get_scheduler(SchedulerType.LINEAR, optimizer, 2, 4)",
    ],
)
def test_schedulers_in_a_loop(lrsched, scheduler):
    made = f"import diffusers\noptimizer = AdamW(model.parameters(), lr=2)\nscheduler = {scheduler}"
    name = script(HEAD, made, "for _ in range(4):\n    optimizer.step()\n    scheduler.step()")
    assert rates(lrsched, name) == [0, 1, 2, 1]


def test_a_wrapper_keeps_the_ratio_that_transformers_has_dropped(lrsched):
    call = "SentenceTransformerTrainer(model, SentenceTransformerTrainingArguments(max_steps=4, warmup_ratio=0.5))"
    name = script(HEAD, "from sentence_transformers import *", f"{call}.train()")
    assert rates(lrsched, name, "--framework=transformers@5.27") == [0, 2.5e-5, 5e-5, 2.5e-5]


def test_grpo_with_another_sampler_has_no_known_epoch(lrsched):
    own = "class Own(GRPOTrainer):\n    def _get_train_sampler(self): return toy.sampler()"
    name = script(HEAD, "from trl import *", own, "Own(model, train_dataset=data).train()")
    assert lrsched("show", name, *SIZE).refused("the length of an epoch")


@pytest.mark.parametrize(
    "code",
    [
        "trainer = Trainer(model, args, optimizers=(AdamW(model.parameters()), toy.Schedule()))",
        "trainer = Trainer(model, args); trainer.lr_scheduler = toy.schedule()",
        "trainer = Trainer(model, args); toy.patch(trainer)",
    ],
)
def test_what_cannot_be_seen_is_refused(lrsched, code):
    assert lrsched("show", script(HEAD, FOUR, code, "trainer.train()")).refused("toy.", "cannot be seen")


@pytest.mark.parametrize(
    "known",
    ["inspect.signature(TrainingArguments.__init__).parameters", "{each.name for each in fields(TrainingArguments)}"],
)
def test_arguments_that_are_filtered_by_the_installed_release(lrsched, known):
    code = f"""
        import inspect
        from dataclasses import fields
        wanted = dict(num_train_epochs=1, gradient_accumulation_steps=2, evaluation_strategy="epoch", bf16=True)
        args = TrainingArguments(**{{key: value for key, value in wanted.items() if key in {known}}})
    """
    assert total(lrsched, script(HEAD, code, TRAIN), *SIZE) == 7


def test_rescale_names_the_arguments_to_change(lrsched):
    shown = lrsched("rescale --workers 1 --at 0 --to workers=2", trained("max_steps=90, learning_rate=0.1")).out
    assert "set max_steps to 45" in shown
    assert "set learning_rate" not in shown


def stopping(
    hook, condition, arguments="max_steps=8", call="Trainer(model, args, train_dataset=data, callbacks=[Stop(3)])"
):
    callback = f"""
        import time
        class Stop(TrainerCallback):
            def __init__(self, limit):
                self.limit, self.calls = limit, 0
            def {hook}(self, args, state, control, **kwargs):
                self.calls += 1
                if {condition}:
                    control.should_training_stop = True
                return control
        args = TrainingArguments("out", learning_rate=8.0, {arguments})
    """
    return script(HEAD, callback, f"{call}.train()")


@pytest.mark.parametrize(
    ("hook", "condition", "updates"),
    [
        ("on_step_end", "state.global_step >= self.limit", 3),
        ("on_step_end", "self.calls == 5", 5),
        ("on_step_end", "state.global_step > state.max_steps // 2", 5),
        ("on_step_end", "time.time() > 60 or state.global_step == 6", 6),
        ("on_step_end", "state.global_step >= 20", 8),
        ("on_step_end", "time.time() > 60", 8),
        ("on_epoch_end", "state.log_history[-1]['loss'] < 1", 8),
        ("on_evaluate", "state.global_step > 2 and kwargs['metrics']['loss'] < 1", 8),
    ],
)
def test_a_callback_cuts_the_planned_curve(lrsched, hook, condition, updates):
    assert rates(lrsched, stopping(hook, condition)) == pytest.approx([8, 7, 6, 5, 4, 3, 2, 1][:updates])


@pytest.mark.parametrize(
    ("hook", "condition", "updates"),
    [("on_epoch_end", "state.epoch >= 2", 8), ("on_step_end", "state.epoch >= 1.6", 6), ("on_epoch_end", "True", 4)],
)
def test_a_callback_that_stops_at_an_epoch(lrsched, hook, condition, updates):
    name = stopping(hook, condition, "max_steps=20, gradient_accumulation_steps=4")  # 13 microbatches: 4, 4, 4 and 1
    assert total(lrsched, name, *SIZE) == updates
    assert lrsched("show", name).refused("train.py:14", "--dataset-size")


def test_a_stop_that_cannot_be_placed_is_refused(lrsched):
    assert lrsched("show", stopping("on_save", "state.global_step >= 3")).refused("train.py:14", "end the run early")
    maybe = "Trainer(model, args, callbacks=[Stop(3)] if toy.is_short() else [])"
    assert lrsched("show", stopping("on_step_end", "self.calls > 2", call=maybe)).refused("train.py:14")
    name = stopping("on_step_end", "self.calls >= self.limit", call="Trainer(model, args, callbacks=[Stop(toy.n())])")
    assert lrsched("show", name).refused("train.py:14", "--set")
    constant = stopping("on_step_end", "self.calls > 2", "lr_scheduler_type='constant'")
    assert lrsched("show --workers 1", constant).refused("--dataset-size")


def test_a_stop_in_each_fold_and_with_the_scripts_own_scheduler(lrsched):
    folds = "for fold in range(5):\n    Trainer(model, args, callbacks=[Stop(3)])"
    assert rates(lrsched, stopping("on_step_end", "self.calls >= self.limit", call=folds)) == pytest.approx([8, 7, 6])
    own = """o = AdamW(model.parameters(), lr=8); s = torch.optim.lr_scheduler.ExponentialLR(o, 0.5)
Trainer(model, args, optimizers=(o, s), callbacks=[Stop(3)])"""
    assert rates(lrsched, stopping("on_step_end", "self.calls >= self.limit", call=own)) == pytest.approx([8, 4, 2])


@pytest.mark.parametrize(
    ("kind", "arguments", "may_drop"),
    [
        ("SFT", "", True),
        ("SFT", "dataset_text_field='text'", False),
        ("SFT", "completion_only_loss=False", False),
        ("SFT", "dataset_text_field='text', assistant_only_loss=True", True),
        ("SFT", "max_length=None", False),
        ("SFT", "dataset_kwargs={'skip_prepare_dataset': True}", False),
        ("DPO", "", True),
        ("DPO", "truncation_mode='keep_end'", False),
        ("ORPO", "", True),
    ],
)
def test_trl_may_drop_long_prompts(lrsched, kind, arguments, may_drop):
    call = f"{kind}Trainer(model, args={kind}Config({arguments}), train_dataset=data.select(range(800))).train()"
    name = script(HEAD, "from trl import *", call)
    if may_drop:
        assert lrsched("show --workers 1", name).refused("train.py:8", "--dataset-size", "800", "max_length")
        assert total(lrsched, name, *SIZE) == 39
        Path("requirements.txt").write_text("trl==1.8.0\n")
    assert total(lrsched, name, "--workers=1") == 300


def test_several_open_arguments_make_one_sentence(lrsched):
    name = trained("learning_rate=toy.rate(), max_steps=toy.steps()")
    assert lrsched("show", name).refused("the schedule depends on toy.rate() and toy.steps()")


def test_a_copy_of_transformers_in_the_project(lrsched):
    Path("transformers").mkdir()
    Path("transformers/__init__.py").write_text("from .optimization import *\n")
    own = Path("transformers/optimization.py")
    own.write_text("from torch.optim import AdamW\n")
    name = script("""
        from transformers import AdamW, get_constant_schedule_with_warmup
        optimizer = AdamW([], lr=2)
        scheduler = get_constant_schedule_with_warmup(optimizer, 2)
        for _ in range(3):
            optimizer.step()
            scheduler.step()
    """)
    assert rates(lrsched, name) == [0, 1, 2]
    own.write_text(
        "from torch.optim import AdamW, lr_scheduler\ndef get_constant_schedule_with_warmup(optimizer, steps):\n"
        "    return lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / steps))\n"
    )
    assert rates(lrsched, name) == [1, 2, 2]
    own.write_text("from torch.optim import AdamW\nLAZY = ['get_constant_schedule_with_warmup']\n")
    assert lrsched("show", name).refused("train.py:3")


def test_a_subclass_that_ends_the_run_at_a_step_is_refused(lrsched):
    body = """
        class Short(Trainer):
            def log(self, logs):
                self.control.should_training_stop = self.state.global_step >= 3
        Short(model, TrainingArguments("out", max_steps=8), train_dataset=data).train()
    """
    assert lrsched("show", script(HEAD, body)).refused("log may end the run")
