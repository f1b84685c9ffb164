"""Settings that reach a script through a library."""

import pytest
from settings_cases import CASES, GROUPS, NESTED, PLAIN, Case, hydra, omega

from lrsched_cli import load
from lrsched_cli.errors import LrschedError


def outcome(path, **options):
    plan = load(path, **options)
    return plan.lr(0), plan.total


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_settings_reach_the_loop(case):
    assert outcome(case.write()) == (pytest.approx(case.rate, rel=1e-12), case.updates)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("hydra: a group over _self_", {"optim": "adam", "steps": "6"}, (1e-3, 6)),
        ("hydra: an experiment", {"optim.lr": "2e-2"}, (2e-2, 7)),
        ("hydra: a group over _self_", {"+extra": "one"}, (0.25, 4)),
        ("omegaconf: a merge reaches interpolations", {"peak": "0.5"}, (0.5, 6)),
        ("yacs: a file and then a list", {"solver.lr": "0.5"}, (0.5, 17)),
        ("ml_collections: a config file with flags", {"config.steps": "9"}, (0.02, 9)),
        ("dotenv: a file", {"STEPS": "9"}, (0.02, 9)),
        ("click: defaults", {"rate": "0.4", "halve": "false", "max_steps": "1"}, (0.4, 3)),
        ("typer: a function", {"max_steps": "9"}, (0.1, 9)),
        ("absl: flags", {"steps": "9", "halve": "true"}, (0.15, 9)),
        ("fire: a class, and any keyword", {"steps": "9"}, (0.2, 9)),
        ("tyro: nested", {"optim.lr": "0.8"}, (0.4, 5)),
    ],
)
def test_set_takes_the_name_in_the_code(name, values, expected):
    assert outcome(CASES[name].write(), set=values) == pytest.approx(expected)


UNDATED = "import hydra\n@hydra.main('conf', 'config')\ndef main(cfg):\n    " + PLAIN + "\nmain()"
UNORDERED = {
    "conf/config.yaml": "defaults: [optim: sgd]\nsteps: 4\noptim: {lr: 9.0}\n",
    "conf/optim/sgd.yaml": "# @package _group_\nlr: 0.1\n",
}
SWEEP = """
import wandb
def main():
    wandb.init(config={'lr': 0.1})
    train(wandb.config.lr)
wandb.agent(wandb.sweep({'parameters': {'lr': {'values': [1, 2]}}}), main)
"""
OPEN = {
    "a mandatory value": (omega("train(OmegaConf.create({'a': {'b': '???'}}).a.b)", 0), "a.b"),
    "an unseen resolver": (omega("train(OmegaConf.create({'a': '${mine:1}'}).a)", 0), "a"),
    "a circle": (omega("train(OmegaConf.create({'a': '${b}', 'b': '${a}'}).a)", 0), "a"),
    "a key on which releases of Hydra disagree": (Case(UNDATED, 0, files=GROUPS | UNORDERED), "optim.lr"),
    "a value of a sweep": (Case(SWEEP, 0), "lr"),
}


@pytest.mark.parametrize(("case", "name"), OPEN.values(), ids=OPEN)
def test_an_open_value_is_asked_for_by_its_name(case, name):
    with pytest.raises(LrschedError, match=name):
        outcome(case.write())
    assert outcome(case.write(), set={name: "0.7"})[0] == pytest.approx(0.7)


REFUSED = {
    "several runs": (hydra(PLAIN, 0, words="-m steps=1"), "several runs"),
    "a sweep": (hydra(PLAIN, 0, words="steps=1,2"), "several runs"),
    "a choice that is not there": (hydra(PLAIN, 0, words="optim=lion"), "optim/lion"),
    "an open group": (hydra(PLAIN, 0, files={"conf/config.yaml": "defaults:\n- optim: ???"}), "adam, sgd, slow"),
    "defaults that loop": (hydra(PLAIN, 0, files={"conf/optim/sgd.yaml": "defaults: [sgd]"}), "loops"),
    "broken YAML": (hydra(PLAIN, 0, files={"conf/optim/sgd.yaml": "lr: [1"}), "sgd.yaml: not valid YAML"),
    "unseen code that changes a part": (hydra("import other\nother.tune(cfg.optim)\n" + PLAIN, 0), "depends on"),
    "a merge with a file that is not there": (
        omega("train(OmegaConf.merge({'lr': 0.1}, OmegaConf.load('gone.yaml')).get('lr', 1))", 0),
        "gone.yaml",
    ),
    "a yacs file that is not there": (
        Case("from yacs.config import CfgNode\nc = CfgNode({'lr': 1})\nc.merge_from_file('x')\ntrain(c.lr)", 0),
        "depends on",
    ),
    "an INI file that is not there": (
        Case(
            "import configparser\nc = configparser.ConfigParser()\nc.read('x')\n"
            "train(c.getfloat('a', 'lr', fallback=0.1))",
            0,
        ),
        "depends on",
    ),
    "a subcommand": (Case(NESTED + "import tyro\nmain(tyro.cli(Config))", 0, words="--max-steps 2 o:sgd"), "o:sgd"),
    "no command": (CASES["fire: the module"]._replace(words=""), "such as one of main"),
}


@pytest.mark.parametrize(("case", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_known_is_refused(case, message):
    with pytest.raises(LrschedError, match=message):
        outcome(case.write())


def test_a_pinned_release_of_hydra_settles_the_order():
    case = Case(UNDATED, 0, files=GROUPS | UNORDERED | {"requirements.txt": "hydra-core==1.1.2\n"})
    assert outcome(case.write()) == (9.0, 4)


def test_a_file_without_a_header_may_be_for_hydra_1_0():
    case = Case(UNDATED, 0, files=GROUPS | UNORDERED | {"conf/optim/sgd.yaml": "steps: 6\n"})
    with pytest.raises(LrschedError, match="steps"):
        outcome(case.write())


def test_a_file_that_a_path_opens():
    script = "import pathlib, yaml\nwith pathlib.Path('c.yaml').open() as file:\n    train(yaml.safe_load(file)['a'])"
    assert outcome(Case(script, 0, files={"c.yaml": "a: 0.5"}).write()) == (0.5, 3)


def test_a_mistyped_key_is_not_passed_over():
    with pytest.raises(LrschedError, match=r"no value called optim\.rl"):
        outcome(hydra(PLAIN, 0).write(), set={"optim.rl": "1"})


def test_the_projects_own_module_wins():
    case = Case("import box\ntrain(box.Box(2))", 0, files={"box.py": "def Box(n):\n    return 1 / n\n"})
    assert outcome(case.write()) == (0.5, 3)


def test_an_option_of_one_branch_leaves_the_others_known():
    script = """
        import argparse, other
        parser = argparse.ArgumentParser()
        parser.add_argument('--lr', default=0.1)
        if other.is_old():
            parser.add_argument('--steps', default=2, type=int)
        else:
            parser.add_argument('--steps', default=4, type=int)
        args = parser.parse_args()
        train(args.lr, args.steps)
        """
    with pytest.raises(LrschedError, match="steps"):
        outcome(Case(script, 0).write())
    assert outcome(Case(script, 0).write(), set={"steps": "5"}) == (0.1, 5)


def test_an_optimizer_and_its_scheduler_from_a_config():
    config = """
        epochs: 4
        optim: {_target_: torch.optim.SGD, lr: 1e-1}
        scheduler: {_target_: torch.optim.lr_scheduler.MultiStepLR, _partial_: true, milestones: [1, '${last}']}
        last: 3
        """
    body = """
        import torch
        from other import model
        optimizer = hydra.utils.instantiate(cfg.optim, params=model.parameters())
        scheduler = hydra.utils.instantiate(cfg.scheduler)(optimizer=optimizer)
        for epoch in range(cfg.epochs):
            optimizer.step()
            scheduler.step()
        """
    plan = load(hydra(body, 0, files={"conf/config.yaml": config}).write())
    assert [plan.lr(t) for t in range(plan.total)] == pytest.approx([0.1, 0.01, 0.01, 0.001])


def test_a_config_that_the_loop_changes():
    body = """
        import torch
        c = OmegaConf.create({'optim': {'lr': 0.8}, 'now': '${optim.lr}'})
        optimizer = torch.optim.SGD([], lr=1)
        for epoch in range(50):
            c.optim.lr = c.optim.lr / 2
            optimizer.param_groups[0]['lr'] = c.now
            optimizer.step()
        """
    plan = load(omega(body, 0).write())
    assert [plan.lr(t) for t in range(3)] == pytest.approx([0.4, 0.2, 0.1])


@pytest.mark.parametrize(
    "change",
    ["c.a.lr = 0.2", "c = OmegaConf.merge(c, {'a': {'lr': 0.2}})", "OmegaConf.update(c, 'a.lr', 0.2)", "c.a = {}"],
)
def test_a_change_that_may_not_happen_leaves_only_its_key_open(change):
    head = f"import other\nc = OmegaConf.create({{'a': {{'lr': 0.1}}, 'b': 0.3}})\nif other.test():\n    {change}\n"
    assert outcome(omega(head + "train(c.b)", 0).write()) == (0.3, 3)
    with pytest.raises(LrschedError, match=r"other\.test"):
        outcome(omega(head + "train(c.a.get('lr', 1))", 0).write())


@pytest.mark.parametrize("name", ["stpes", "learning_rate"])
def test_fires_keywords_do_not_take_a_mistyped_name(name):
    with pytest.raises(LrschedError, match=f"no value called {name}"):
        load(CASES["fire: a class, and any keyword"].write(), set={name: "9"})
