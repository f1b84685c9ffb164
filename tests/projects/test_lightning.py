"""Lightning scripts, against rates worked out by hand. Unless a test says otherwise, they run 3 epochs of 5 batches."""

import pytest
from library_scripts import each, rates, script
from loop_scripts import HEAD, lightning_script

BY_EPOCH = "[optimizer], [scheduler]"
LOADER = "DataLoader(data(), batch_size=2)"


def positions(lrsched, *flags, **options):
    """Where the scripts' scheduler, which falls by 0.01 a step, stands at each update."""
    return [round(100 * (1 - rate)) for rate in rates(lrsched, script(lightning_script(**options)), *flags)]


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (BY_EPOCH, each(5, 0, 1, 2)),
        ('({"optimizer": optimizer, "lr_scheduler": scheduler},)', each(5, 0, 1, 2)),
        ('[optimizer], {"scheduler": scheduler, "frequency": 2}', each(5, 0, 0, 1)),
        ('[optimizer], [{"scheduler": scheduler, "interval": "step", "frequency": 5}]', each(5, 0, 1, 2)),
        ("[optimizer]", each(15, 0)),
    ],
)
def test_what_configure_optimizers_returns(lrsched, returned, expected):
    assert positions(lrsched, returned=returned) == expected


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ("max_epochs=3, accumulate_grad_batches=2", 9),
        ("max_epochs=3, max_steps=7", 7),
        ("max_steps=17", 17),
        ("max_epochs=3, limit_train_batches=0.5", 6),
        ("max_epochs=3, limit_train_batches=1", 3),
        ("max_epochs=3, devices=2", 9),
        ("max_epochs=3, devices='0,1', num_nodes=2", 6),
        ("max_epochs=3, gpus=[0, 3]", 9),
        ("max_epochs=3, devices=2, use_distributed_sampler=False", 15),
        ("limit_train_batches=2", 2000),
    ],
)
def test_the_runs_length_is_the_one_that_the_trainer_estimates(lrsched, options, total):
    text = lightning_script(options, "falling(optimizer, self.trainer.estimated_stepping_batches)")
    assert rates(lrsched, script(text)) == pytest.approx([1 - update / total for update in range(total)])


def test_devices_that_the_machine_decides_are_asked_for(lrsched):
    name = script(lightning_script().replace('"cpu"', '"gpu"'))
    assert lrsched("show", name).refused("--workers")
    assert len(rates(lrsched, name, "--workers", 2)) == 9


def test_a_rate_by_epoch_needs_no_dataset_size(lrsched):
    name = script(lightning_script(returned=BY_EPOCH, examples="unknown"))
    assert lrsched("show --json", name).json["total_epochs"] == 3


@pytest.mark.parametrize(
    "fit",
    [
        "class Small(Task):\n    def __init__(self, lr=0.5):\n        super().__init__(lr=2 * lr)\nmodel = Small()",
        "import argparse\nmodel = Task()\nmodel.save_hyperparameters(argparse.Namespace(lr=0.5))",
        "model = Task(0.1)\nmodel.hparams['lr'] = 0.5",
    ],
)
def test_hyperparameters(lrsched, fit):
    text = lightning_script(fit=f"{fit}\ntrainer.fit(model, {LOADER})")
    assert rates(lrsched, script(text))[:2] == pytest.approx([0.5, 0.495])


def test_the_spellings_of_version_1(lrsched):
    methods = """
        def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_idx, optimizer_closure, on_tpu=False):
            optimizer.param_groups[0]["lr"] = min(1, (self.global_step + 1) / 4)
            optimizer.step(closure=optimizer_closure)
    """
    fit = f"""
        import argparse
        parser = L.Trainer.add_argparse_args(argparse.ArgumentParser())
        L.Trainer.from_argparse_args(parser.parse_args(), gpus=1).fit(Task(), train_dataloader={LOADER})
    """
    name = script(lightning_script(returned="optimizer", methods=methods, fit=fit, package="pytorch_lightning"))
    assert rates(lrsched, name, "--set", "max_epochs=1") == pytest.approx([0.25, 0.5, 0.75, 1, 1])


def test_manual_optimisation_steps_only_what_the_module_does(lrsched):
    methods = """
        def training_step(self, batch, batch_idx):
            if batch_idx % 2:
                self.optimizers().step()

        def on_train_epoch_end(self):
            self.lr_schedulers().step()
    """
    assert positions(lrsched, options="max_steps=5", automatic=False, methods=methods) == [0, 0, 1, 1, 2]


def test_a_checkpoint_that_may_exist_is_taken_not_to(lrsched):
    fit = f"import os\ntrainer.fit(Task(), {LOADER}, ckpt_path='a' if os.listdir('runs') else None)"
    assert positions(lrsched, fit=fit) == list(range(15))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"options": "max_epochs=3, callbacks=[L.pytorch.callbacks.StochasticWeightAveraging(0.1)]"}, "averaging"),
        ({"options": "max_epochs=3, callbacks=L.pytorch.callbacks.LearningRateFinder()"}, "tuning"),
        ({"options": "max_epochs=3, callbacks=[other.Thaw()]", "before": "import other"}, "cannot be seen"),
        ({"options": "max_epochs=3, strategy='deepspeed', accumulate_grad_batches=2"}, "strategy"),
        (
            {"fit": f"model = Task()\nL.pytorch.tuner.Tuner(trainer).lr_find(model)\ntrainer.fit(model, {LOADER})"},
            "lr_find",
        ),
        ({"fit": f"trainer.fit(Task(), {LOADER}, ckpt_path='epoch=3.ckpt')"}, "checkpoint"),
        ({"returned": "other.optimizer(self)", "before": "import other"}, "cannot be seen"),
    ],
)
def test_refusals(lrsched, options, words):
    result = lrsched("table --steps 0:2", script(lightning_script(**options).replace("falling(optimizer)", "None")))
    assert result.code == 2
    assert words in result.err


def test_fabric_shares_the_data_and_leaves_the_scheduler_alone(lrsched):
    loop = f"""
        from lightning.fabric import Fabric

        def train(fabric):
            model, optimizer = fabric.setup(torch.nn.Linear(1, 1), torch.optim.SGD([], lr=1.0))
            loader = fabric.setup_dataloaders({LOADER})
            scheduler = falling(optimizer, len(loader) * fabric.world_size)
            for batch in loader:
                optimizer.step()
                scheduler.step()

        Fabric(devices=2).launch(train)
    """
    assert rates(lrsched, script(HEAD.format(examples=9), loop)) == pytest.approx([1, 5 / 6, 4 / 6])


@pytest.mark.parametrize(
    ("methods", "fit"),
    [
        ("def train_dataloader(self):\n    return DataLoader(other.load(), 2)", "trainer.fit(Task())"),
        ("", "trainer.fit(Task(), DataLoader(other.load(), 2))"),
    ],
)
def test_a_loader_that_the_module_asks_for_is_the_one_that_it_trains_on(lrsched, methods, fit):
    scheduler = "falling(optimizer, 20 * len(self.train_dataloader()))"
    found = positions(
        lrsched, "--dataset-size", 9, scheduler=scheduler, methods=methods, before="import other", fit=fit
    )
    assert found == list(range(15))


@pytest.mark.parametrize("hook", ["validation_step", "on_batch_end", "on_before_zero_grad"])
def test_a_hook_whose_time_is_not_known_may_not_touch_the_rate(lrsched, hook):
    assert len(positions(lrsched, methods=f"def {hook}(self, *args):\n    self.log('lr', self.optimizers())")) == 15
    name = script(lightning_script(methods=f"def {hook}(self, *args):\n    self.lr_schedulers().step()"))
    assert lrsched("show", name).refused(f"when Lightning calls {hook}")


def test_workers_that_the_script_states_cannot_be_given_otherwise(lrsched):
    name = script(lightning_script("max_epochs=3, devices=2"))
    assert lrsched("show --workers 4", name).refused("2 workers", "Remove --workers")
