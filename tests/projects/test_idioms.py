"""Habits of real scripts. Each loader has 10 batches, and each expected list is worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import load
from lrsched_cli.errors import LrschedError

HEAD = """
import argparse, glob, inspect, os, sys, torch
from project import Net, data
model, loader = Net(), torch.utils.data.DataLoader(data, batch_size=10)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
def train(epochs=3, start=0):
    for epoch in range(start, epochs):
        for batch in loader:
            opt.step()
"""
OPTION = "parser = argparse.ArgumentParser(); parser.add_argument('--kind'); args = parser.parse_args()\n"
STAIRS = [0.1] * 10 + [0.01] * 10 + [0.001] * 10


def rates(body, **options):
    plan = load(write("train.py", HEAD + body), dataset_size=100, **options)
    return [plan.lr(t) for t in range(plan.total)]


@pytest.mark.parametrize(
    "body",
    [
        OPTION + "if args.kind is None:\n    raise ValueError\ntrain()",
        "token = os.getenv('TOKEN')\nif not token:\n    print('no token')\n    sys.exit(1)\ntrain()",
        "if len(sys.argv) < 2:\n    sys.exit('usage')\ntrain()",
        "raise SystemExit(train())",
        "start, found = 0, sorted(glob.glob('*.pt'))\n"
        "if found:\n    model.load_state_dict(torch.load(found[-1]))\n    start = int(found[-1][:2])\ntrain(3, start)",
        "for epoch in range(3):\n    batches = iter(loader)\n    while True:\n"
        "        try:\n            next(batches)\n        except StopIteration:\n            break\n        opt.step()",
        "groups = []\nfor name, p in model.named_parameters():\n"
        "    groups += [{'params': [p], 'lr': 0.1, 'weight_decay': 0 if 'bias' in name else 1}]\n"
        "opt = torch.optim.Adam(groups)\ntrain()",
        "extra = dict(fused=True) if 'fused' in inspect.signature(torch.optim.Adam).parameters else {}\n"
        "opt = torch.optim.__dict__['Adam'](model.parameters(), lr=0.1, **extra)\ntrain()",
        "import multiprocessing\nmultiprocessing.Process(target=train, args=(3,)).start()",
        "class Model(torch.nn.Module):\n    def fit(self):\n        train()\n"
        "torch.nn.DataParallel(Model()).cuda().module.fit()",
        "train(3 if torch.device('cuda:0').type == 'cuda' else 1)",
        "from torch_geometric.loader import DataLoader\nloader = DataLoader(data, 10)\ntrain()",
        "from rich.progress import track\nloader = track(loader)\ntrain()",
        "import runpy\ntrain(runpy.run_path('settings.py')['EPOCHS'])",
        "from importlib import util\nspec = util.spec_from_file_location('any', 'settings.py')\n"
        "settings = util.module_from_spec(spec)\nspec.loader.exec_module(settings)\ntrain(settings.EPOCHS)",
        "loader = torch.utils.data.DataLoader(data, 10, sampler=torch.randperm(len(data)).tolist())\ntrain()",
        "from prefetching import ahead\nclass Ahead(torch.utils.data.DataLoader):\n"
        "    def __iter__(self):\n        return ahead(super().__iter__())\nloader = Ahead(data, 10)\ntrain()",
        "try:\n    start = torch.load('last.pt').finished\nexcept FileNotFoundError:\n    start = 0\ntrain(3, start)",
        "exec(model.hook, {'names': []})\ntrain()",
        "class Short:\n    epochs = 3\nfound = dict(inspect.getmembers(sys.modules[__name__], inspect.isclass))\n"
        "train(found['Short'].epochs)",
        "import tensorflow as tf\ntrain(tf.contrib.training.HParams(epochs=3).epochs)",
        "start, last = 0, model.newest()\nif last is not None:\n    start = int(last[-2:])\n"
        "    model.load_weights(last)\ntrain(3, start)",
        "import lrsched_cli\nlrsched_cli.guard(opt, 'plan.yaml')\ntrain()",
    ],
)
def test_three_epochs_at_a_constant_rate(body):
    write("settings.py", "EPOCHS = 3")
    assert rates(body) == [0.1] * 30


def test_a_required_value_is_asked_for_if_the_length_depends_on_it():
    body = OPTION + "if args.kind == 'a':\n    n = 1\nelif args.kind == 'b':\n    n = 2\nelse:\n    raise KeyError\n"
    with pytest.raises(LrschedError, match=r"args\.kind"):
        rates(body + "train(n)")
    assert len(rates(body + "train(n)", set={"kind": "a"})) == 10


def test_a_scheduler_that_steps_when_the_data_run_out():
    body = """
batches, scheduler = iter(loader), torch.optim.lr_scheduler.StepLR(opt, 1)
for step in range(30):
    try:
        next(batches)
    except StopIteration:
        scheduler.step()
        batches = iter(loader)
        next(batches)
    opt.step()
"""
    assert rates(body) == pytest.approx(STAIRS)


def test_an_exception_that_ends_the_run():
    body = """
class Done(Exception): ...
try:
    for step in range(100):
        opt.step()
        if step == 16:
            raise Done
except Done:
    opt.param_groups[0]["lr"] = 1.0
    opt.step()
"""
    assert rates(body) == [0.1] * 17 + [1.0]


@pytest.mark.parametrize("passed", ["len([m for m in (1, 2) if epoch >= m])", "sum(1 for m in (1, 2) if epoch >= m)"])
def test_counting_the_milestones_that_are_passed(passed):
    body = f"for epoch in range(3):\n    opt.param_groups[0]['lr'] = 0.1 * 0.1 ** {passed}\n    train(1)"
    assert rates(body) == pytest.approx(STAIRS)


def test_groups_of_which_any_may_come_first():
    body = "groups = []\nfor name, p in model.named_parameters():\n    if 'bias' in name:\n"
    body += "        groups.append({'params': [p], 'lr': 0.2})\n    else:\n        groups.append({'params': [p]})\n"
    with pytest.raises(LrschedError, match="which group comes first"):
        rates(body + "opt = torch.optim.SGD(groups, lr=0.1)\ntrain()")


def test_episodes_that_end_with_the_data_are_not_early_stopping():
    body = "for episode in range(3):\n    for t in range(100):\n        opt.step()\n"
    with pytest.raises(LrschedError, match=r"model\.is_done"):
        rates(body + "        if model.is_done():\n            break")


BY_STEPS = """
step = passes = 0
while step < 5000:
    for batch in loader:
        opt.param_groups[0]["lr"] = {rate}
        opt.step()
        step += 1
        if step >= {stop}:
            break
    passes += 1
"""


def test_a_run_that_counts_steps_needs_no_dataset_size():
    plan = load(write("train.py", HEAD + BY_STEPS.format(rate="1 / (step + 1)", stop=5000)))
    assert (plan.total, plan.lr(4999)) == (5000, pytest.approx(1 / 5000))


@pytest.mark.parametrize(("rate", "stop"), [("0.1 if passes < 500 else 0.01", 5000), ("1 / (step + 1)", 10**9)])
def test_unless_its_passes_matter(rate, stop):
    with pytest.raises(LrschedError, match="dataset_size"):
        load(write("train.py", HEAD + BY_STEPS.format(rate=rate, stop=stop)))


def test_a_value_from_unseen_code_is_asked_for_by_its_variable():
    body = "from project import settings\ndef main(epochs):\n    train(epochs)\nmain(**settings())"
    with pytest.raises(LrschedError, match=r"set=\{'epochs': VALUE"):
        rates(body)
    assert len(rates(body, set={"epochs": 2})) == 20


def test_an_optimizer_that_is_replaced_in_one_epoch():
    body = (
        "for epoch in range(100):\n    if epoch == 2:\n        opt = torch.optim.Adam(model.parameters())\n    train(1)"
    )
    assert (rates(body, pick="1"), rates(body, pick="2")) == ([0.1] * 20, [0.001] * 980)


def test_a_module_that_is_imported_for_what_it_does():
    write("training.py", HEAD + "train()")
    assert load(write("main.py", "import training"), dataset_size=100).total == 30


def test_a_length_that_is_divided_into_batches_is_the_datasets():
    body = "steps = (len({}) + 7) // 8\nfor step in range(3 * steps):\n    opt.step()"
    assert len(rates(body.format("data.images"))) == 39
    with pytest.raises(LrschedError, match=r"len\(data\.loader\)"):
        rates(body.format("data.loader"))


def test_epochs_that_are_worked_out_from_a_count_of_steps():
    body = """
import math
step = 0
for epoch in range(math.ceil(500 / len(loader))):
    for batch in loader:
        opt.step()
        step += 1
        if step >= 500:
            break
"""
    assert load(write("train.py", HEAD + body)).total == 500


def test_the_size_of_a_stock_dataset():
    body = "import torchvision\nloader = torch.utils.data.DataLoader(torchvision.datasets.CIFAR10('.'), 100)\ntrain()"
    assert (load(write("train.py", HEAD + body)).total, len(rates(body))) == (1500, 3)


def test_a_replaced_optimizer_with_early_stopping():
    body = "for epoch in range(100):\n    if epoch == 2:\n        opt = torch.optim.Adam(model.weights)\n    train(1)\n"
    assert len(rates(body + "    if model.has_stalled():\n        break", pick="2")) == 980


def test_an_optimizer_that_is_replaced_within_an_epoch_is_refused():
    body = "for epoch in range(400):\n    for i, batch in enumerate(loader):\n        if (epoch, i) == (1, 3):\n"
    body += "            opt = torch.optim.Adam(model.weights)\n        opt.step()"
    for pick in "12":
        with pytest.raises(LrschedError, match="is replaced within a loop"):
            rates(body, pick=pick)


def test_a_check_of_the_datas_length_asks_for_nothing():
    body = "for step in range(7):\n    if len(data.tokens) < 64:\n        raise ValueError\n    opt.step()"
    assert load(write("train.py", HEAD + body)).total == 7


@pytest.mark.parametrize("size", ["x.shape[0]", "x.cuda().size(0)", "len(y)"])
def test_a_short_last_batch_that_is_skipped(size):
    body = f"for x, y in torch.utils.data.DataLoader(data, 30):\n    if {size} < 30:\n        continue\n    opt.step()"
    assert len(rates(body)) == 3


@pytest.mark.parametrize("option", ["required=True", "default=''", "default=None"])
def test_a_file_of_settings_that_was_not_named_is_asked_for(lrsched, option):
    write("a.yaml", "epochs: 2")
    body = f"""
import yaml
parser = argparse.ArgumentParser(); parser.add_argument('--config-file', {option})
train(yaml.safe_load(open(parser.parse_args().config_file))['epochs'])"""
    assert rates(body, set={"config_file": "a.yaml"}) == [0.1] * 20
    assert lrsched("show train.py --dataset-size 100").refused("--set config_file=FILE")


def test_a_sampler_that_has_no_length_does_not_end_the_script():
    body = """
class Buckets(torch.utils.data.Sampler):
    def __len__(self):
        raise NotImplementedError
loader = torch.utils.data.DataLoader(data, batch_sampler=Buckets())
train()"""
    with pytest.raises(LrschedError, match=r"len\(loader\)"):
        rates(body)
    assert load("train.py", set={"len(loader)": 7}).total == 21


def test_an_option_in_lower_case_is_asked_for_by_its_name(lrsched):
    body = OPTION.replace("'--kind'", "'--kind', required=True") + "train({'short': 1, 'long': 3}[args.kind.lower()])"
    assert rates(body, set={"kind": "Short"}) == [0.1] * 10
    assert lrsched("show train.py --dataset-size 100").refused("--set kind=VALUE")
