"""Each cause is planted in a real loop and named. Then each fix is followed as it is worded, and the run is healthy."""

import re
import shlex
import shutil

import pytest
from helpers import write
from real_runs import launch

import lrsched_cli
from lrsched_cli import audit, check_resume, load

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

WARMUP, TOTAL, EPOCH, RESUME = 6, 40, 8, 16
PLAN = {"peak": 1e-3, "warmup": WARMUP, "total": TOTAL, "batch_size": 1, "accumulation": 3, "workers": 1}


def assert_fault(result, cause, advice):
    """The words of the advice are pinned, so that a new wording has to be followed here again."""
    assert (result.ok, result.cause) == (False, cause), result.message
    assert advice in result.fix


def cosine(optimizer, warmup=WARMUP, total=TOTAL):
    from transformers import get_cosine_schedule_with_warmup

    return get_cosine_schedule_with_warmup(optimizer, warmup, total)


def annealing(optimizer, length=TOTAL, **options):
    """Unlike `cosine`, it derives each rate from the one before."""
    from torch.optim.lr_scheduler import CosineAnnealingLR

    return CosineAnnealingLR(optimizer, length, **options)


class Loop:
    """A plain torch loop that notes the rate and the examples of each update."""

    def __init__(self, make_scheduler=cosine, peak=1e-3):
        self.make_scheduler, self.peak, self.rows, self.examples = make_scheduler, peak, [], 0
        self.build()

    def build(self):
        import torch

        self.weight = torch.ones(1, requires_grad=True)
        self.optimizer = torch.optim.AdamW([self.weight], lr=self.peak)
        self.scheduler = self.make_scheduler(self.optimizer)

    def note(self):
        self.rows.append(f"{len(self.rows)},{self.optimizer.param_groups[0]['lr']!r},{self.examples}\n")

    def run(self, until=TOTAL, steps="after each update", microbatches=3):
        while len(self.rows) < until:
            if steps == "before each update":
                self.scheduler.step()
            for microbatch in range(1, microbatches + 1):
                self.weight.sum().backward()
                self.examples += 1
                if microbatch == microbatches:
                    self.note()
                    self.optimizer.step()
                    self.optimizer.zero_grad()
                if steps == "after each microbatch":
                    self.scheduler.step()
            if steps == "after each update" or (steps == "after each epoch" and len(self.rows) % EPOCH == 0):
                self.scheduler.step()
        return self

    def save(self, parts=("optimizer", "scheduler")):
        import torch

        torch.save({"step": len(self.rows)} | {part: getattr(self, part).state_dict() for part in parts}, "last.pt")
        return "last.pt"

    def resume(self, parts=("optimizer", "scheduler")):
        import torch

        saved = torch.load(self.save(parts))
        self.build()
        for part in parts:
            getattr(self, part).load_state_dict(saved[part])
        return self

    def audit(self, plan=PLAN):
        return audit(write("log.csv", "step,lr,examples\n" + "".join(self.rows)), plan)


@pytest.mark.parametrize(
    ("steps", "cause", "advice"),
    [
        ("before each update", "off_by_one", "once after optimizer.step()"),
        ("after each microbatch", "per_microbatch", "only when the optimizer steps"),
        ("after each epoch", "per_epoch", "after every update"),
        ("never", "never_stepped", "after each update"),
    ],
)
def test_the_place_of_the_step(steps, cause, advice):
    assert_fault(Loop().run(steps=steps).audit(), cause, advice)
    assert Loop().run(steps="after each update").audit().ok


def test_a_checkpoint_saved_before_the_step():
    loop = Loop().run(RESUME - 1).run(RESUME, steps="never")
    assert_fault(check_resume(PLAN, checkpoint=loop.save()), "off_by_one", "save checkpoints after both")
    loop.scheduler.step()
    assert check_resume(PLAN, checkpoint=loop.save()).ok
    assert loop.resume().run().audit().ok


def test_a_scheduler_that_counts_epochs():
    plan = PLAN | {"warmup": 0, "indexed_by": "epochs", "dataset_size": 3 * EPOCH}

    def new_loop():
        return Loop(lambda optimizer: annealing(optimizer, TOTAL // EPOCH))

    hurried = new_loop().run(20)
    for result in (hurried.audit(plan), check_resume(plan, checkpoint=hurried.save())):
        assert_fault(result, "per_update", "once at the end of each epoch")
    loop = new_loop().run(RESUME - 1, "after each epoch").run(RESUME, "never")
    assert_fault(check_resume(plan, checkpoint=loop.save()), "off_by_one", "save checkpoints after it")
    loop.scheduler.step()
    assert check_resume(plan, checkpoint=loop.save()).ok
    assert loop.resume().run(steps="after each epoch").audit(plan).ok


@pytest.mark.parametrize(
    ("wrong", "cause", "advice"),
    [
        ({"total": 60}, "total_mismatch", "the intended total"),
        ({"warmup": 11}, "warmup_mismatch", "the intended warmup"),
        ({"warmup": 3 * WARMUP, "total": 3 * TOTAL}, "stretched", "Count them in updates"),
        ({"peak": 4e-3}, "peak_mismatch", "the optimizer's rate"),
    ],
)
def test_a_wrong_value(wrong, cause, advice):
    def run(values):
        return Loop(lambda optimizer: cosine(optimizer, values["warmup"], values["total"]), values["peak"]).run()

    assert_fault(run(PLAN | wrong).audit(), cause, advice)
    assert run(PLAN).audit().ok


def test_a_resume_without_the_schedulers_state():
    loop = Loop().run(RESUME)
    assert_fault(check_resume(PLAN, checkpoint=loop.save(["optimizer"])), "no_scheduler_state", "state_dict() too")
    assert_fault(loop.resume(["optimizer"]).run().audit(), "restarted", "the scheduler first, then load both")
    loop = Loop().run(RESUME)
    assert check_resume(PLAN, checkpoint=loop.save()).ok
    assert loop.resume().run().audit().ok


def test_a_loop_that_computes_its_rate():
    loop = Loop(lambda optimizer: None)
    for update in range(RESUME):
        loop.optimizer.param_groups[0]["lr"] = load(PLAN).lr(update)
        loop.run(update + 1, steps="never")
    assert_fault(check_resume(PLAN, checkpoint=loop.save(["optimizer"])), "no_scheduler_state", "rate_from_step=True")
    assert check_resume(PLAN, checkpoint="last.pt", rate_from_step=True).ok


def test_a_resume_that_loads_and_fast_forwards():
    def resumed(parts, *, fast_forward):
        loop = Loop().run(10).resume(parts)
        for _ in range(10 if fast_forward else 0):
            loop.scheduler.step()
        return loop.run().audit()

    both = ["optimizer", "scheduler"]
    assert_fault(resumed(both, fast_forward=True), "jumped", "either load the scheduler's state or fast-forward it")
    assert resumed(both, fast_forward=False).ok
    assert resumed(["optimizer"], fast_forward=True).ok


def test_a_cosine_rebuilt_with_last_epoch():
    plan, loop = PLAN | {"warmup": 0}, Loop(annealing).run(RESUME)
    loop.build()
    loop.scheduler = annealing(loop.optimizer, last_epoch=RESUME - 1)
    assert_fault(loop.run().audit(plan), "peak_mismatch", "Leave last_epoch out")
    assert Loop(annealing).run(RESUME).resume().run().audit(plan).ok


def test_updates_that_a_loss_scaler_skips():
    import torch

    def run(dtype):
        loop, scaler = Loop(), torch.amp.GradScaler("cpu", init_scale=2.0**18)
        for _ in range(TOTAL):
            loop.examples += 3
            loop.note()
            scaler.scale(loop.weight.to(dtype).float().sum()).backward()
            scale = scaler.get_scale()
            scaler.step(loop.optimizer)
            scaler.update()
            loop.optimizer.zero_grad()
            if scaler.get_scale() >= scale:
                loop.scheduler.step()
        return loop.audit()

    assert_fault(run(torch.float16), "skipped_updates", "bf16 avoids them")
    assert run(torch.bfloat16).ok


def test_a_batch_that_changes():
    assert_fault(Loop().run(RESUME).resume().run(microbatches=6).audit(), "batch_drift", "re-plan from that update")
    assert Loop().run(RESUME).resume().run(microbatches=3).audit().ok
    plan, loop = lrsched_cli.rescale(PLAN, at=RESUME, accumulation=6).schedule, Loop().run(RESUME)
    loop.make_scheduler = lambda optimizer: following(optimizer, plan)
    assert loop.resume().run(plan.total, microbatches=6).audit(plan).ok


def following(optimizer, plan):
    return lrsched_cli.Scheduler(optimizer, plan, allow_change=True)


def test_accelerate_on_two_workers():
    launch("accelerate_loop.py", [], ranks=2)

    def verdicts(way):
        plan = PLAN | {"workers": 2}
        return audit(f"{way}.csv", plan), check_resume(plan, checkpoint=way)

    for result in verdicts("prepared"):
        assert_fault(result, "per_worker", "Multiply its warmup and total by 2")
        assert_fault(result, "per_worker", "leave it out of accelerator.prepare, and step it only `if accelerator.sync")
    for result in verdicts("unguarded"):
        assert_fault(result, "per_microbatch", "only when the optimizer steps")
    for way in ("multiplied", "guarded", "own"):
        assert all(result.ok for result in verdicts(way)), way


def test_lightning_steps_once_an_epoch_by_default():
    import lightning
    import torch
    from lightning.pytorch.callbacks import LearningRateMonitor
    from lightning.pytorch.loggers import CSVLogger

    class Model(lightning.LightningModule):
        def __init__(self, options):
            super().__init__()
            self.layer, self.options = torch.nn.Linear(1, 1), options

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=1e-3)
            return [optimizer], [{"scheduler": cosine(optimizer), **self.options}]

    def verdicts(**options):
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            accumulate_grad_batches=3,
            log_every_n_steps=1,
            logger=CSVLogger("logs"),
            callbacks=[LearningRateMonitor("step")],
        )
        trainer.fit(Model(options), torch.utils.data.DataLoader(torch.ones(3 * EPOCH, 1)))
        checkpoint = trainer.checkpoint_callback.best_model_path
        return audit(trainer.log_dir, PLAN), check_resume(PLAN, checkpoint=checkpoint)

    for result in verdicts():
        assert_fault(result, "per_epoch", '"interval": "step"')
    assert all(result.ok for result in verdicts(interval="step"))


def train(*, stop_at=None, resume=False, make_scheduler=None, **changes):
    """One launch of a Trainer that saves into `out`."""
    import torch
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop |= state.global_step == stop_at

    if not resume:
        shutil.rmtree("out", ignore_errors=True)
    config = {"learning_rate": 1e-3, "lr_scheduler_type": "cosine", "warmup_steps": WARMUP, "max_steps": TOTAL}
    config |= {"per_device_train_batch_size": 3, "logging_steps": 1, "save_steps": EPOCH, "report_to": "tensorboard"}
    trainer = Trainer(
        Model(1, 1),
        TrainingArguments("out", use_cpu=True, **config | changes),
        train_dataset=[{"x": torch.ones(1), "labels": torch.ones(1)}] * 60,
        callbacks=[Stop()],
    )
    if make_scheduler:
        trainer.lr_scheduler = make_scheduler(trainer.create_optimizer())
    trainer.train(resume_from_checkpoint=resume)


def test_a_total_edited_on_a_resume(lrsched, capsys):
    train(stop_at=RESUME)
    shutil.copytree("out", "before")
    train(resume=True, max_steps=64)
    capsys.readouterr()
    report = lrsched("audit out --json").json
    assert (report["cause"], report["facts"]["at_update"]) == ("total_mismatch", RESUME)
    assert report["facts"]["changed_keys"] == {"max_steps": [TOTAL, 64]}
    assert "Resume with the old plan" in report["fix"]
    assert "lrsched_cli.Scheduler(optimizer, plan, allow_change=True)" in report["fix"]
    assert lrsched("", *shlex.split(re.search("`lrsched (.*?)`", report["fix"])[1])).code == 0
    plan = load("replanned.yaml")

    def resume_again(**options):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        train(resume=True, **options)

    resume_again()
    assert audit("out").ok
    resume_again(max_steps=64, make_scheduler=lambda optimizer: following(optimizer, plan))
    result = audit("out", plan)
    assert (result.ok, result.rows) == (True, 64)


@pytest.mark.parametrize("kept", [None, 1])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"warmup_steps": 24}, "warmup_mismatch"),
        ({"lr_scheduler_type": "linear"}, "decay_mismatch"),
        ({"lr_scheduler_type": "constant_with_warmup"}, "decay_mismatch"),
        ({"per_device_train_batch_size": 6}, "batch_drift"),
    ],
)
def test_other_edits_with_and_without_the_old_checkpoints(change, cause, kept):
    train(stop_at=RESUME, save_total_limit=kept)
    train(resume=True, save_total_limit=kept, **change)
    for result in (audit("out"), audit("out/runs", workers=1)):
        assert result.cause == cause
        assert abs(result.facts["at_update"] - RESUME) <= 1


@pytest.mark.parametrize(
    ("plan", "cause", "advice", "fixed"),
    [
        ({"decay": "linear"}, "decay_mismatch", "lr_scheduler_type", {"lr_scheduler_type": "linear"}),
        (
            {"floor": 1e-4},
            "floor_mismatch",
            "cosine_with_min_lr",
            {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 1e-4}},
        ),
    ],
)
def test_another_curve_in_trainer(plan, cause, advice, fixed):
    train()
    assert_fault(audit("out", PLAN | plan), cause, advice)
    train(**fixed)
    assert audit("out", PLAN | plan).ok


def test_a_trainer_that_saves_only_the_model():
    train(stop_at=RESUME, save_only_model=True)
    assert_fault(check_resume(checkpoint="out"), "no_scheduler_state", "turn save_only_model off")
    train(stop_at=RESUME, save_only_model=False)
    assert check_resume(checkpoint="out").ok


def test_a_trainer_on_lrscheds_own_scheduler():
    def own(optimizer):
        return lrsched_cli.Scheduler(optimizer, load(PLAN, decay="linear", floor=1e-4))

    train(stop_at=RESUME, make_scheduler=own)
    assert check_resume(checkpoint="out").ok
    train(resume=True, make_scheduler=own)
    assert audit("out").ok
    assert audit("out/runs").ok
