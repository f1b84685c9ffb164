"""Each fault of a loop, beside the healthy loops that look like it."""

import re
from pathlib import Path

import pytest
from library_scripts import script
from loop_scripts import HEAD, accelerate_script, lightning_script

FAULTS = ("per_microbatch", "per_worker", "per_epoch", "never_stepped", "off_by_one")
IMPORTS = "from transformers import get_scheduler\nfrom torch.optim.lr_scheduler import *\n"
STEP = "scheduler.step()"
# 6 epochs of 40 batches.
LOOP = """
loader = DataLoader(data(), batch_size=2)
optimizer = torch.optim.SGD([], lr=1.0)
scheduler = {scheduler}
{start}
for epoch in range({epochs}):
    {before_epoch}
    for index, batch in enumerate(loader):
        if (index + 1) % {accumulation} == 0:
            {before_update}
            optimizer.step()
            {update}
        {batch}
    {epoch}
"""


def linear(length, warmup=0):
    return f"get_scheduler('linear', optimizer, {warmup}, {length})"


def plain(scheduler, accumulation=1, epochs=6, **places):
    empty = dict.fromkeys(("start", "before_epoch", "before_update", "update", "batch", "epoch"), "pass")
    loop = LOOP.format(scheduler=scheduler, accumulation=accumulation, epochs=epochs, **empty | places)
    return HEAD.format(examples=80) + loop


def accelerated(scheduler, **options):
    return accelerate_script(scheduler=scheduler, examples=80, epochs=6, **options)


def faults(lrsched, text, *flags):
    found = lrsched("show --json --workers 2", script(IMPORTS, text), *flags).json["findings"]
    return {finding["code"]: finding["message"] for finding in found if finding["code"] in FAULTS}


BY_FOUR = "gradient_accumulation_steps=4"
BY_HAND = "if (index + 1) % 4 == 0:\n    optimizer.step()\nscheduler.step()"
WARMUP = "get_scheduler('constant_with_warmup', optimizer, 20)"
HEALTHY = {
    "with the optimizer": plain(linear(60, 6), 4, update=STEP),
    "sized in microbatches": plain(linear(240, 24), 4, batch=STEP),
    "decay over half of the microbatches": plain(linear(120), 4, batch=STEP),
    "only a warmup, in microbatches": plain(WARMUP, 2, batch=STEP),
    "restarts by microbatch": plain("CosineAnnealingWarmRestarts(optimizer, 60)", 4, batch=STEP),
    "by epoch": plain("CosineAnnealingLR(optimizer, 6)", epoch=STEP),
    "by epoch, cut short": plain("CosineAnnealingLR(optimizer, 200)", epoch=STEP),
    "transformers by epoch": plain(linear(6, 1), epoch=STEP),
    "one epoch": plain("StepLR(optimizer, 1)", epochs=1, epoch=STEP),
    "after a first epoch's pause": plain(linear(200), update=f"epoch and {STEP}"),
    "by fractions of an epoch": plain("CosineAnnealingLR(optimizer, 6)", update="scheduler.step(epoch + index / 40)"),
    "set going before the loop": plain(linear(240, 24), start=STEP, update=STEP),
    "told the epoch": plain("CosineAnnealingLR(optimizer, 6)", before_epoch="scheduler.step(epoch + 1)"),
    "constant": plain("get_scheduler('constant', optimizer)"),
    "rate set by hand": plain("StepLR(optimizer, 2)", epoch="optimizer.param_groups[0]['lr'] *= 0.5"),
    "sized before prepare": accelerated(linear("6 * len(loader) // 4"), options=BY_FOUR),
    "only a warmup, prepared": accelerated(WARMUP),
    "Lightning by epoch": lightning_script(
        scheduler="CosineAnnealingLR(optimizer, 3)", returned="[optimizer], [scheduler]"
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_loop_has_no_fault(lrsched, name):
    assert faults(lrsched, HEALTHY[name]) == {}


MANUAL = "def training_step(self, batch, index):\n    self.optimizers().step()"
ESTIMATED = "CosineAnnealingLR(optimizer, self.trainer.estimated_stepping_batches)"
# The script, its fault, a word on the line that is named first, and a part of the message.
FAULTY = [
    (plain(linear(60, 6), 4, batch=STEP), "per_microbatch", STEP, "over by update 15 of 60"),
    (plain("CosineAnnealingLR(optimizer, 120)", 2, batch=STEP), "per_microbatch", STEP, "only with the optimizer"),
    (plain("LambdaLR(optimizer, lambda t: max(0, 1 - t / 60))", 4, batch=STEP), "per_microbatch", STEP, "of 60"),
    (plain(linear(240), update=STEP, batch=STEP), "per_microbatch", STEP, "2 times for each update"),
    (plain(linear(240, 24), epoch=STEP), "per_epoch", STEP, "takes 6 of its 240 steps"),
    (plain("CosineAnnealingLR(optimizer, 6 * len(loader))", epoch=STEP), "per_epoch", STEP, "with the optimizer"),
    (plain(linear(40), epochs=1, epoch=STEP), "per_epoch", STEP, "takes 1 of its 40 steps"),
    (plain("StepLR(optimizer, 2)"), "never_stepped", "StepLR", "stays at 1"),
    (plain(linear(240), before_update=STEP), "off_by_one", STEP, "after the optimizer"),
    (plain("StepLR(optimizer, 2)", before_epoch=STEP), "off_by_one", STEP, "first rate is skipped"),
    (accelerated(linear(30), options=BY_FOUR), "per_worker", STEP, "accelerator.num_processes"),
    (accelerated("OneCycleLR(optimizer, 1.0, 120)"), "per_worker", STEP, "2 workers"),
    (
        accelerated("CosineAnnealingLR(optimizer, 6)", body="optimizer.step()", after_epoch=STEP),
        "per_worker",
        STEP,
        "over by update 60 of 120",
    ),
    (accelerated(linear(60), body=BY_HAND), "per_microbatch", STEP, "on every microbatch"),
    (
        accelerated(linear(30), options=BY_FOUR, prepare="optimizer, loader = accelerator.prepare(optimizer, loader)"),
        "per_microbatch",
        STEP,
        "accelerator.sync_gradients",
    ),
    (
        lightning_script(scheduler=ESTIMATED, returned="[optimizer], [scheduler]"),
        "per_epoch",
        "Cosine",
        '"interval": "step"',
    ),
    (lightning_script(returned="optimizer"), "never_stepped", "LambdaLR", "Return it from configure_optimizers"),
    (lightning_script(automatic=False, methods=MANUAL), "never_stepped", "LambdaLR", "self.lr_schedulers().step()"),
]


@pytest.mark.parametrize(("text", "code", "on_line", "words"), FAULTY, ids=[fault[1] for fault in FAULTY])
def test_a_fault_has_its_line_and_its_fix(lrsched, text, code, on_line, words):
    found = faults(lrsched, text)
    assert list(found) == [code]
    assert words in found[code]
    assert on_line in Path("train.py").read_text().splitlines()[int(re.search(r"\.py:(\d+)", found[code])[1]) - 1]


def test_two_faults_multiply(lrsched):
    assert list(faults(lrsched, accelerated(linear(30), body=BY_HAND))) == ["per_microbatch", "per_worker"]


def test_a_warmup_that_never_starts_is_explained(lrsched):
    assert lrsched("show", script(IMPORTS, plain(linear(240, 24)))).refused(
        "no update has a rate above 0", "nothing steps"
    )
