"""Mutated input ends in an answer or an `LrschedError`: never another exception, a hang or a blow-up."""

import pickle
import random
import re
import shutil
import time
import zipfile
from argparse import Namespace
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from helpers import CASES, SAMPLES, field, record, scalar_event, seeds, write
from sharded_writer import write_sharded

from lrsched_cli import LrschedError, check_resume, load
from lrsched_cli.analysis.audit.log import audit
from lrsched_cli.analysis.findings import preflight
from lrsched_cli.analysis.fit.log import fit_log
from lrsched_cli.analysis.resume.checkpoint import check_checkpoint
from lrsched_cli.analysis.step_conventions import LoopHabits
from lrsched_cli.cli.steps import step_ranges
from lrsched_cli.evidence.checkpoints import read_checkpoint
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions
from lrsched_cli.sources.resolve import document_for, resolve
from lrsched_cli.sources.source import Overrides

SCHEDULE = load(peak=3e-4, warmup=20, total=200, batch_size=8)
TOKENS = [
    *"$(){}[]\"'`\\#%:,;=-_.e \n09",
    "${",
    "$((",
    "))",
    "1e999",
    "9" * 30,
    "nan",
    "é",
    "٣",
    "²",
    "**",
    "[@]",
    "null",
]
NUMBERS = [b"0", b"1", b"-1", b"0.5", b"2", b"1e-300", b"1e17", b"999999999", b"true", b"[]", b"{}", b'"x"', b"null"]


def mutated(rng, data):
    numbers = list(re.finditer(rb"\b\d[\d.e-]*", data))
    if numbers and rng.random() < 0.5:
        chosen = rng.choice(numbers)
        return data[: chosen.start()] + rng.choice(NUMBERS) + data[chosen.end() :]
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([b"", rng.randbytes(1), rng.choice(TOKENS).encode(), data[other : other + 12]])
        data = data[:at] + piece + data[at + rng.choice([0, 1, 1, 5]) :]
    return data


@contextmanager
def answers_or_refuses():
    start = time.process_time()
    with suppress(LrschedError):
        yield
    assert time.process_time() - start < 10


def files(*patterns):
    return sorted(path for pattern in patterns for path in CASES.glob(pattern))


@pytest.mark.parametrize("seed", seeds(4))
def test_configs_scripts_and_calls(seed):
    rng = random.Random(seed)
    originals = files("frameworks/*/*.sh", "frameworks/*/*.py", "frameworks/*/*.t*", "frameworks/*/*.y*ml")
    originals += files("frameworks/*/ds_config.json", "frameworks/*/args.json") + sorted(SAMPLES.glob("*.*"))
    for path in rng.choices(originals, k=80):
        data, flags = mutated(rng, path.read_bytes()), {"dataset_size": 1000, "workers": 2}
        with answers_or_refuses():
            if path.name == "call.txt":
                document, flags = document_for(None, data.decode(errors="replace")), {"peak": 1, "total": 100}
            else:
                document = document_for(write(path.name, data), None)
            preflight(resolve(document, Overrides(flags)))


@pytest.mark.parametrize("seed", seeds(2))
def test_lengths_and_step_ranges(seed):
    rng = random.Random(seed)
    for _ in range(500):
        with answers_or_refuses():
            text = mutated(rng, rng.choice([b"2.5%", b"3 epochs", b"1.5M examples", b"1_000"])).decode(errors="replace")
            assert 0 <= load(peak=1, total=10**6, batch_size=8, dataset_size=99, warmup=text).warmup <= 10**6
        with answers_or_refuses():
            text = mutated(rng, rng.choice([b"0:20", b"-5:", b"1,2,10:99:7"])).decode(errors="replace")
            assert all(span and span[0] >= 0 for span in step_ranges(text, 100))


@pytest.mark.parametrize("seed", seeds(2))
def test_event_records(seed):
    rng = random.Random(seed)
    for _ in range(150):
        events = [scalar_event("lr", t, 1e-5 * t, tensor=seed % 2) for t in range(6)]
        events.append(record(field(5, field(1, field(1, b"args/text_summary") + field(8, field(8, b'{"a": 1}'))))))
        # Mutate inside a valid frame, or the checksum would stop everything before the decoder.
        at = rng.randrange(len(events))
        events[at] = mutated(rng, events[at]) if rng.random() < 0.2 else record(mutated(rng, events[at][12:-4]))
        with answers_or_refuses():
            assert read_log(write("events.out.tfevents.1", b"".join(events)), LogOptions()).groups


@pytest.mark.parametrize("seed", seeds(2))
def test_text_logs(seed):
    rng = random.Random(seed)
    for path in rng.choices(files("logs/*/*.csv", "logs/*/*.jsonl", "logs/*/*.log", "logs/*every10/*state.json"), k=25):
        data = path.read_bytes()
        with answers_or_refuses():
            log = read_log(write("log", mutated(rng, data[: rng.choice([300, 900, len(data)])])), LogOptions())
            assert audit(SCHEDULE, log).verdict.cause
            fit_log(log, LoopHabits())


@pytest.mark.parametrize("seed", seeds(2))
def test_pickles(seed):
    rng = random.Random(seed)
    for path in rng.choices(files("checkpoints/*/*.pt*", "checkpoints/*/*.ckpt", "frameworks/*/*.bin"), k=150):
        if path.suffix == ".pth" or rng.random() < 0.2:
            write("a.pt", mutated(rng, path.read_bytes()))
        else:
            with zipfile.ZipFile(path) as source, zipfile.ZipFile("a.pt", "w") as target:
                for name in source.namelist():
                    data = source.read(name)
                    at = rng.randrange(len(data))
                    changed = rng.choice([mutated(rng, data), data[:at] + rng.randbytes(1) + data[at + 1 :]])
                    target.writestr(name, changed if name.endswith("data.pkl") else data)
        with answers_or_refuses():
            if path.suffix == ".bin":
                load("a.pt", dataset_size=100)
            else:
                assert check_checkpoint(SCHEDULE, read_checkpoint(Path("a.pt"))).verdict


@pytest.mark.parametrize("seed", seeds(2))
def test_sharded_and_megatron_files(seed):
    rng = random.Random(seed)
    for index in files("checkpoints/*/*/.metadata"):
        folder = Path(shutil.copytree(index.parent, Path(index.parents[1].name, index.parent.name)))
        for path in rng.choices([folder / ".metadata"] * 3 + sorted(folder.iterdir()), k=50):
            data = path.read_bytes()
            at = rng.randrange(len(data))
            write(path, rng.choice([mutated(rng, data), data[:at] + rng.randbytes(1) + data[at + 1 :]]))
            with answers_or_refuses():
                assert check_checkpoint(SCHEDULE, read_checkpoint(folder)).verdict
            write(path, data)


ODD_VALUES = [None, True, -1, 0, 7, 0.5, 10**30, 10**400, 1e300, float("nan"), float("inf"), "x", [], [1], {}, {0: 1}]


def with_an_odd_value(rng, value):
    if isinstance(value, Namespace):
        return Namespace(**with_an_odd_value(rng, vars(value)))
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES) if not isinstance(value, dict) else {}
    changed, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = rng.choice(ODD_VALUES) if rng.random() < 0.1 else with_an_odd_value(rng, value[key])
    return changed


@pytest.mark.parametrize("seed", seeds(2))
def test_odd_values_in_sharded_and_megatron_checkpoints(seed):
    rng = random.Random(seed)
    group = {"lr": 0.75, "initial_lr": 1.0, "max_lr": 1.0, "min_lr": 0.0, "lr_mult": 1.0, "step": 6}
    optimizer = {"state": {"w": {"step": 6}}, "param_groups": [group]}
    flat = {"state.a.w.step": 6} | {f"param_groups.a.w.{key}": value for key, value in group.items()}
    curve = {"max_lr": 1.0, "min_lr": 0.0, "lr_decay_style": "linear", "lr_warmup_steps": 40, "lr_decay_steps": 120}
    arguments = {"lr": 1.0, "train_iters": 12, "lr_warmup_iters": 4, "global_batch_size": 10, "rampup_batch_size": None}
    for _ in range(150):
        flags = {"use_checkpoint_opt_param_scheduler": rng.random() < 0.5, "consumed_train_samples": 60}
        megatron = {"args": Namespace(**arguments, **flags), "checkpoint_version": 3.0, "iteration": 6}
        megatron |= {"optimizer": optimizer, "opt_param_scheduler": curve | {"num_steps": 60}}
        write("megatron/mp_rank_00/model_optim_rng.pt", pickle.dumps(with_an_odd_value(rng, megatron)))
        loop = {"train_state": {"step": 6}, "optim": rng.choice([optimizer, flat]), "scheduler": {"last_epoch": 6}}
        write_sharded("sharded", with_an_odd_value(rng, loop) or loop)
        for folder, plan in (("megatron", None), ("megatron", SCHEDULE), ("sharded", SCHEDULE)):
            with answers_or_refuses():
                assert check_resume(plan, checkpoint=folder).cause
