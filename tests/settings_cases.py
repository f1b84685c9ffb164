"""Small projects whose settings come through a library. Each calls `train(rate, updates)`, as worked out by hand."""

import shlex
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

LOOP = """
import torch
def train(rate, updates=3):
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=rate)
    for _ in range(updates):
        optimizer.step()
"""


class Case(NamedTuple):
    script: str
    rate: float
    updates: int = 3
    words: str = ""
    files: dict = {}  # noqa: RUF012

    def write(self, loop=LOOP):
        """Write the project to the current folder. Gives its launch script."""
        files = {"train.py": "from loop import train\n" + dedent(self.script), "loop.py": loop, **self.files}
        files["run.sh"] = f"python train.py {shlex.join(shlex.split(self.words))}\n"
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(dedent(text))
        return "run.sh"


def omega(body, *expected, **more):
    return Case("from omegaconf import OmegaConf, open_dict\n" + dedent(body), *expected, **more)


def hydra(body, *expected, files=None, **more):
    head = "import hydra\n@hydra.main(version_base=None, config_path='conf', config_name='config')\ndef main(cfg):\n"
    lines = "".join(f"    {line}\n" for line in dedent(body).splitlines())
    return Case(head + lines + "main()\n", *expected, files=GROUPS | (files or {}), **more)


BASE = {"base.yaml": "peak: 1e-3\nn: 4\noptim: {lr: '${peak}', steps: '${..n}', half: 5e-4}\nalias: ${optim}\n"}
GROUPS = {
    "conf/config.yaml": """
        defaults:
          - _self_
          - optim: sgd
          - optional local: default
          - experiment: null
          - override hydra/job_logging: disabled
        steps: 4
        optim: {lr: 9.0}
        """,
    "conf/optim/sgd.yaml": "lr: 0.1\n",
    "conf/optim/adam.yaml": "defaults: [sgd]\nhalf: 5e-4\nlr: 1e-3\n",
    "conf/optim/slow.yaml": "defaults: [_self_, sgd]\nlr: 1e-3\n",
    "conf/experiment/long.yaml": "# @package _global_\ndefaults:\n  - override /optim: adam\nsteps: 7\n",
    "conf/extra/one.yaml": "\n# @package optim\nlr: 0.25\n",
    "parts.py": "class Plan:\n    def __init__(self, rate, steps=2, inner=None):\n"
    "        self.rate, self.steps, self.inner = rate, steps, inner\n",
}
PLAIN = "train(cfg.optim.lr, cfg.steps)"
TARGETS = {
    "conf/config.yaml": """
        base: 0.5
        plan:
          _target_: parts.Plan
          rate: ${base}
          inner: {_target_: parts.Plan, _partial_: true, steps: 6}
        """
}
STORED = """
    import hydra
    from dataclasses import dataclass, field
    from hydra.core.config_store import ConfigStore
    from omegaconf import MISSING
    @dataclass
    class Fast:
        lr: float = 0.5
    @dataclass
    class Slow:
        lr: float = 0.01
    @dataclass
    class Config:
        defaults: list = field(default_factory=lambda: ["_self_", {"optim": "fast"}])
        optim: "Any" = MISSING
        steps: int = 5
    from typing import Any
    store = ConfigStore.instance()
    store.store(name="config", node=Config)
    store.store(group="optim", name="fast", node=Fast)
    store.store(group="optim", name="slow", node=Slow())
    @hydra.main(version_base=None, config_name="config")
    def main(cfg):
        train(cfg.optim.lr, cfg.steps)
    main()
    """

CASES = {
    "omegaconf: relative and chained keys": omega(
        "c = OmegaConf.load('base.yaml')\ntrain(c.alias.lr, c['optim'].steps)", 1e-3, 4, files=BASE
    ),
    "omegaconf: a merge reaches interpolations": omega(
        "c = OmegaConf.merge(OmegaConf.load('base.yaml'), OmegaConf.from_cli())\ntrain(c.optim.lr, c.optim.steps)",
        *(2e-2, 6, "peak=2e-2 optim.steps=6", BASE),
    ),
    "omegaconf: changes, and a copy that does not follow them": omega(
        """
        import copy
        c = OmegaConf.load('base.yaml')
        optim, twin = c.optim, copy.deepcopy(c)
        with open_dict(c):
            c.peak = 0.5
        OmegaConf.update(c, 'optim.steps', 9)
        train(c.pop('optim').lr + twin.optim.lr, optim.steps + twin.optim.steps)
        """,
        *(0.501, 13, "", BASE),
    ),
    "omegaconf: absent and mandatory keys": omega(
        """
        c = OmegaConf.create({'a': '???', 'b': None, 'c': [{'d': 2}], 'e': '${c[0].d}'})
        steps = c.get('a', 1) + OmegaConf.select(c, 'x.y', default=10) + getattr(c, 'z', 100) + c.e + c.c[0].d
        train(0.1 if 'a' in c or hasattr(c, 'z') or c.get('b', 1) else 0.2, steps)
        """,
        *(0.2, 115),
    ),
    "omegaconf: resolvers": omega(
        """
        OmegaConf.register_new_resolver('eval', eval)
        OmegaConf.register_new_resolver('times', lambda a, b: a * b)
        c = OmegaConf.create('''
        n: 4
        name: n
        lr: ${eval:'1e-3 * ${n} / 2'}
        steps: ${times:${${name}}, ${oc.select:absent,${oc.decode:${oc.env:UNSET_STEPS,3}}}}
        ''')
        plain = OmegaConf.to_container(c, resolve=True)
        train(plain['lr'], plain['steps'])
        """,
        *(2e-3, 12),
    ),
    "omegaconf: structured": omega(
        """
        import dataclasses, enum
        class Kind(enum.Enum):
            slow = 1
            fast = 2
        @dataclasses.dataclass
        class Config:
            lr: float = 0.1
            steps: int = 2
            kind: Kind = Kind.slow
            def doubled(self):
                return 2 * self.steps
        c = OmegaConf.merge(OmegaConf.structured(Config), {'lr': '0.3', 'kind': 'fast', 'steps': '???'})
        train(c.lr * c.kind.value, OmegaConf.to_object(c).doubled())
        """,
        *(0.6, 4),
    ),
    "hydra: a group over _self_": hydra(PLAIN, 0.1, 4),
    "hydra: a group that extends another": hydra(PLAIN, 1e-3, 5, "optim=adam steps=5"),
    "hydra: _self_ first": hydra(PLAIN, 0.1, 4, "optim=slow"),
    "hydra: an experiment": hydra(PLAIN, 1e-3, 7, "experiment=long"),
    "hydra: the command line beats an experiment": hydra(PLAIN, 0.1, 7, "experiment=long optim=sgd"),
    "hydra: an added group with a package": hydra(PLAIN, 0.25, 4, "+extra=one"),
    "hydra: a deleted group": hydra(PLAIN, 9.0, 4, "~optim"),
    "hydra: added and deleted keys": hydra(
        "train(cfg.optim.lr, cfg.get('steps', 1) + cfg.new[1])", 0.2, 3, "+new=[1,2] ~steps ++x=0.2 optim.lr=${x}"
    ),
    "hydra: another config, with packages and an interpolated choice": hydra(
        "train(cfg.first.lr + cfg.optim.lr, cfg.size.steps)",
        *(0.101, 8, "--config-name two optim@first=adam"),
        files={
            "conf/two.yaml": "defaults:\n  - size: ${optim}\n  - optim@first: sgd\n  - optim: sgd\n  - _self_\n",
            "conf/size/sgd.yaml": "steps: 8\n",
        },
    ),
    "hydra: instantiate": hydra(
        "plan = hydra.utils.instantiate(cfg.plan, steps=1)\ntrain(plan.rate, plan.steps + plan.inner(rate=1).steps)",
        *(0.5, 7),
        files=TARGETS,
    ),
    "hydra: instantiate without recursion": hydra(
        """
        plan = hydra.utils.instantiate(cfg.plan, _recursive_=False, inner={'steps': 2})
        train(hydra.utils.get_class(plan.inner._target_)(0.3).rate, plan.inner.steps)
        """,
        *(0.3, 2),
        files=TARGETS,
    ),
    "hydra: stored classes": Case(STORED, 0.01, 2, "optim=slow steps=2"),
    "hydra: compose": Case(
        """
        from hydra import compose, initialize
        with initialize(version_base=None, config_path='conf'):
            cfg = compose('config', overrides=['optim=adam'])
        train(cfg.optim.half, cfg.steps)
        """,
        *(5e-4, 4, "steps=1", GROUPS),
    ),
}


YAML = {"c.yaml": "solver: {lr: 1e-3, steps: 4, kind: none, n: 2}\n"}
NESTED = """
from dataclasses import dataclass, field
@dataclass
class Optim:
    lr: float = 0.1
    halve: bool = False
@dataclass
class Config:
    optim: Optim = field(default_factory=lambda: Optim(lr=0.4))
    max_steps: int = 2
def main(c: Config):
    train(c.optim.lr / (2 if c.optim.halve else 1), c.max_steps)
"""
FUNCTION = """
def main(max_steps: int = 2, lr: float = 0.1, halve: bool = False):
    train(lr / 2 if halve else lr, max_steps)
"""
CLICK = """
import click
@click.group()
def cli():
    pass
@cli.command()
@click.argument('size', type=int)
@click.option('--lr', '-l', 'rate', default=0.1)
@click.option('--max-steps', type=click.IntRange(min=1), default=2)
@click.option('--halve/--no-halve', default=True)
@click.option('--extra', multiple=True, type=int)
@click.pass_context
def fit_model(ctx, size, rate, max_steps, halve, extra):
    train(rate / 2 if halve else rate, size * max_steps + sum(extra))
cli()
"""
ABSL = """
from absl import app, flags
FLAGS = flags.FLAGS
flags.DEFINE_float('lr', 0.1, '')
flags.DEFINE_boolean('halve', True, '')
STEPS = flags.DEFINE_integer('steps', 2, '')
def main(argv):
    train(FLAGS.lr / 2 if FLAGS.halve else FLAGS.lr, STEPS.value)
app.run(main)
"""

CASES |= {
    "yaml: an exponent without a point is text": Case(
        "import yaml\nc = yaml.safe_load(open('c.yaml'))['solver']\n"
        "train(0.5 if isinstance(c['lr'], str) else c['lr'], c['n'])",
        *(0.5, 2, "", YAML),
    ),
    "ruamel.yaml: it is a number": Case(
        "from ruamel.yaml import YAML\nc = YAML(typ='safe').load(open('c.yaml'))['solver']\ntrain(c['lr'], c['n'])",
        *(1e-3, 2, "", YAML),
    ),
    "yacs: a file and then a list": Case(
        """
        import sys
        from yacs.config import CfgNode as CN
        base = CN()
        base.solver = CN({'lr': 0.1, 'steps': 1, 'kind': 'step', 'n': 1, 'extra': 10})
        c = base.clone()
        c.merge_from_file('c.yaml')
        c.merge_from_list(sys.argv[1:])
        c.freeze()
        train(c.solver.lr if c.solver.kind == 'none' else 1, c.solver.steps + c.solver.extra + base.solver.steps)
        """,
        *(1e-3, 17, "solver.steps 6", YAML),
    ),
    "easydict: nested": Case(
        """
        from easydict import EasyDict
        c = EasyDict({'a': {'lr': 0.1}})
        c.b = {'steps': 4}
        c.a.update(lr=0.2)
        train(c['a'].lr, vars(c)['b'].steps + c.get('more', 1) + getattr(c, 'most', 2))
        """,
        *(0.2, 7),
    ),
    "addict: keys made on the way": Case(
        """
        from addict import Dict
        c = Dict({'a': {'lr': 0.1}})
        c.b.c.steps = 4
        c.update({'a': {'more': 1}})
        train(c.a.lr, c.b.c.steps + c.a.more + (c.absent or 2))
        """,
        *(0.1, 7),
    ),
    "munch: nested": Case("from munch import munchify\ntrain(munchify({'a': {'lr': 0.1}}).a.lr)", 0.1),
    "box: from a file": Case(
        "from box import Box\nc = Box.from_yaml(filename='c.yaml')\ntrain(c.solver.lr, c.solver.steps)",
        *(1e-3, 4, "", YAML),
    ),
    "ml_collections: a config file with flags": Case(
        """
        from absl import app, flags
        from ml_collections import config_flags
        config_flags.DEFINE_config_file('config', None)
        app.run(lambda _: train(flags.FLAGS.config.optim.lr, flags.FLAGS.config.steps))
        """,
        *(0.02, 5, "--config=configs/small.py:5 --config.optim.lr=2e-2"),
        files={
            "configs/small.py": """
                import ml_collections
                def get_config(steps):
                    config = ml_collections.ConfigDict()
                    config.optim = {'lr': 0.1}
                    config.steps = int(steps)
                    return config
                """
        },
    ),
    "configparser: sections and defaults": Case(
        """
        import configparser
        c = configparser.ConfigParser()
        c.read('c.ini')
        train(c.getfloat('fit', 'lr'), int(c['fit']['STEPS']) + c['fit'].getint('more', 2))
        """,
        *(1e-2, 6, "", {"c.ini": "[DEFAULT]\nsteps = 4\nlr = 1\n[fit]\nLR: 1e-2\n"}),
    ),
    "dotenv: a file": Case(
        """
        import os, dotenv
        dotenv.load_dotenv()
        train(float(os.getenv('PEAK', 1)), int(os.environ['STEPS']))
        """,
        *(0.02, 4, "", {".env": "# notes\nexport PEAK='2e-2'\nSTEPS=4 # few\n"}),
    ),
    "wandb: a config handed back": Case(
        """
        import argparse, wandb
        run = wandb.init(config={'lr': 0.1})
        wandb.config.update(argparse.Namespace(steps=4))
        train(run.config['lr'], wandb.config.steps)
        """,
        *(0.1, 4),
    ),
    "pydantic: nested, with validators": Case(
        """
        import yaml
        from pydantic import BaseModel, Field, field_validator, model_validator
        class Solver(BaseModel):
            lr: float = Field(0.1, gt=0)
            count: int = Field(default=1, alias='steps')
            more: int = 10
            @field_validator('lr', 'more')
            @classmethod
            def doubled(cls, value):
                return 2 * value
        class Config(BaseModel):
            solver: Solver = Field(default_factory=Solver)
            total: int | None = None
            @model_validator(mode='after')
            def fill(self):
                self.total = self.total or self.solver.count + self.solver.more
                return self
        c = Config(**yaml.safe_load(open('c.yaml')))
        train(c.model_dump()['solver']['lr'], c.total)
        """,
        *(2e-3, 14, "", YAML),
    ),
    "pydantic_settings: a prefix and a file": Case(
        """
        from pydantic_settings import BaseSettings, SettingsConfigDict
        class Settings(BaseSettings):
            model_config = SettingsConfigDict(env_prefix='FIT_', env_file='.env')
            lr: float = 0.1
            steps: int = 2
        train(Settings().lr, Settings(steps=5).steps)
        """,
        *(0.3, 5, "", {".env": "FIT_LR=0.3\nFIT_STEPS=4\n"}),
    ),
    "attr: converters and a last step": Case(
        """
        import attr
        @attr.s
        class Config:
            lr = attr.ib(default='0.1', converter=float)
            steps = attr.ib(default=attr.Factory(lambda: 2))
            def __attrs_post_init__(self):
                self.steps *= 2
        train(Config('0.2').lr, Config().steps)
        """,
        *(0.2, 4),
    ),
    "click: defaults": Case(CLICK, 0.05, 6, "fit-model 3"),
    "click: options": Case(CLICK, 0.3, 18, "fit-model 3 -l 0.3 --no-halve --max-steps=5 --extra 1 --extra 2"),
    "typer: a function": Case(FUNCTION + "import typer\ntyper.run(main)", 0.1, 5, "--max-steps 5 --lr 0.2 --halve"),
    "typer: an app": Case(
        """
        import typer
        from typing import Annotated
        app = typer.Typer()
        @app.command()
        def fit(steps: int, lr: float = typer.Option(0.1, '--rate'), k: Annotated[int, typer.Option('-k')] = 1):
            train(lr, steps * k)
        @app.command()
        def other():
            train(1)
        app()
        """,
        *(0.2, 8, "fit 4 --rate 0.2 -k 2"),
    ),
    "optparse: options": Case(
        """
        from optparse import OptionParser
        parser = OptionParser()
        parser.add_option('-e', '--epochs', dest='steps', default=5, type='int')
        parser.add_option('-l', '--learning-rate', default=0.1, type='float')
        options, rest = parser.parse_args()
        train(options.learning_rate, options.steps)
        """,
        *(0.1, 7, "-e 7"),
    ),
    "absl: defaults": Case(ABSL, 0.05, 2),
    "absl: flags": Case(ABSL, 0.3, 4, "--lr=0.3 --nohalve --steps 4"),
    "fire: a function": Case(FUNCTION + "import fire\nfire.Fire(main)", 0.01, 5, "5 --lr 2e-2 --halve"),
    "fire: the module": Case(FUNCTION + "import fire\nfire.Fire()", 0.1, 5, "main --max-steps=5"),
    "omegaconf: changes to a list with an interpolation": omega(
        """
        cfg = OmegaConf.create({'n': 2, 'stages': ['${n}', 1, 9]})
        cfg.stages.append(4)
        cfg.stages.remove(9)
        cfg.stages[1] = 3
        cfg.n = 5
        train(0.1, sum(cfg.stages))
        """,
        *(0.1, 12),
    ),
    "omegaconf: an old resolver gets text": omega(
        """
        OmegaConf.register_resolver('join', lambda a, b: float(a + b))
        cfg = OmegaConf.create({'lr': '${join:0.10, 5}'})
        train(cfg.lr)
        """,
        0.105,
    ),
    "fire: a class, and any keyword": Case(
        """
        import fire
        class Runner:
            def __init__(self, lr=0.1):
                self.lr = lr
            def fit(self, **options):
                train(self.lr, options.get('steps', 1))
        fire.Fire(Runner)
        """,
        *(0.2, 4, "fit --lr=0.2 --steps=4"),
    ),
    "tyro: a function": Case(FUNCTION + "import tyro\ntyro.cli(main)", 0.1, 5, "--max-steps 5 --lr 0.2 --halve"),
    "tyro: nested": Case(NESTED + "import tyro\nmain(tyro.cli(Config))", 0.2, 5, "--optim.halve --max-steps 5"),
    "simple_parsing: short names": Case(
        NESTED + "import simple_parsing\nmain(simple_parsing.parse(Config))", 0.3, 5, "--lr 0.3 --max_steps 5"
    ),
    "simple_parsing: a parser": Case(
        NESTED + "from simple_parsing import ArgumentParser\nparser = ArgumentParser()\n"
        "parser.add_arguments(Config, dest='c')\nmain(parser.parse_args().c)",
        *(0.4, 5, "--max_steps 5"),
    ),
    "draccus: a file under flags": Case(
        NESTED + "import draccus\ndraccus.wrap()(main)()",
        *(0.15, 7, "--config_path c.yaml --optim.halve true", {"c.yaml": "optim: {lr: 3e-1}\nmax_steps: 7\n"}),
    ),
    "draccus: a file that sets part of a nested default": Case(
        NESTED + "import draccus\ndraccus.wrap()(main)()",
        *(0.05, 2, "--config_path c.yaml", {"c.yaml": "optim: {halve: true}\n"}),
    ),
    "draccus: a flag that sets part of a nested default": Case(
        NESTED + "import draccus\ndraccus.wrap()(main)()", 0.05, 2, "--optim.halve true"
    ),
    "jsonargparse: a function": Case(
        FUNCTION + "from jsonargparse import CLI\nCLI(main)",
        *(0.3, 7, "--config c.yaml --lr 0.3", {"c.yaml": "lr: 0.5\nmax_steps: 7\n"}),
    ),
}
