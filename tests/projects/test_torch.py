"""torch's optimizers and schedulers when a script interferes with them, with rates worked out by hand."""

import pytest
from short_scripts import rates_of

from lrsched_cli import LrschedError

LOOP = "\nfor i in range(3): opt.step(); s.step()"
READ = {
    "stepped": ("s = ExponentialLR(opt, 0.5)" + LOOP, [1, 0.5, 0.25]),
    "rate set by hand": ("s = ExponentialLR(opt, 0.5); group['lr'] = 8" + LOOP, [8, 4, 2]),
    "chain": ("s = ChainedScheduler([ExponentialLR(opt, 0.5), StepLR(opt, 2, 0.1)])" + LOOP, [1, 0.5, 0.025]),
    "sequence": ("s = SequentialLR(opt, [ConstantLR(opt, 0.1), ExponentialLR(opt, 0.5)], [1])" + LOOP, [0.1, 1, 0.5]),
    "moved position": ("s = PolynomialLR(opt, 10); s.last_epoch = 6" + LOOP, [1, 0.75, 0.5]),
    "restarts keep their count": ("s = CosineAnnealingWarmRestarts(opt, 2); s.last_epoch = 1" + LOOP, [1, 0.5, 1]),
    "changed base rates": ("s = CosineAnnealingWarmRestarts(opt, 2); s.base_lrs = [4]" + LOOP, [1, 2, 4]),
}
REFUSED = {
    "changed setting": ("s = StepLR(opt, 1, 0.5); s.gamma = 0.9" + LOOP, "changed after it is built"),
    "step that sets the rate": (
        "class Own(torch.optim.SGD):\n def step(self): self.param_groups[0]['lr'] /= 2\nOwn([], lr=1).step()",
        "a schedule within the optimizer",
    ),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(code, words):
    with pytest.raises(LrschedError, match=rf"train\.py:\d+: .*{words}"):
        rates_of(code)
