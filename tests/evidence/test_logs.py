"""Logs as loggers, dashboards, spreadsheets and running jobs leave them."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import CASES, SPEC, record, scalar_event, write

from lrsched_cli import load

LR = load(peak=1e-3, floor=1e-4, warmup=20, total=200).lr
ROWS = [(t, LR(t)) for t in range(0, 200, 3)]


def table(header="step,lr,loss", line="{t},{lr!r},2.5", rows=ROWS):
    return header + "\n" + "".join(line.format(t=t, lr=lr, tenth=lr / 10) + "\n" for t, lr in rows)


def events(rows=ROWS, tag="train/lr", **options):
    return b"".join(scalar_event(tag, t, lr, **options) + scalar_event("loss", t, 2.5) for t, lr in rows)


FORMS = {
    "plain": table,
    "windows": lambda rows: "\ufeff" + table(rows=rows).replace("\n", "\r\n"),
    "semicolons": lambda rows: "sep=;\n" + table(rows=rows).replace(",", ";").replace(".", ","),
    "quoted commas": lambda rows: table(line='{t},"{lr:.9f}",2', rows=rows).replace("0.", "0,"),
    "tabs and case": lambda rows: table("Global Step\tLearning Rate", "{t}\t{lr:.3E}", rows),
    "title and blanks": lambda rows: (
        "LR log, run 5\n\n" + table(rows=rows).replace("2.5\n", "2.5\n,,\n\n") + "Total,,9\n"
    ),
    "spaces": lambda rows: table("iter   lr", "{t:4} {lr:.6e}", rows),
    "spreadsheet digits": lambda rows: (
        "step,lr\n" + "".join(f"{t},{lr:{'.2E' if lr < 2e-4 else '.9f'}}\n" for t, lr in rows)
    ),
    "fixed decimals": lambda rows: table(line="{t}.0,{lr:.5f},2", rows=rows),
    "printed lists": lambda rows: table("# step lr", "{t} [{lr!r}]", rows),
    "newest first": lambda rows: table(rows=rows[::-1]),
    "header again": lambda rows: table(rows=rows[:30]) + table(rows=rows[20:]),
    "groups": lambda rows: table("step,lr_0,lr_1", "{t},{tenth!r},{lr!r}", rows),
    "json lines": lambda rows: table("starting", '{{"it": {t}, "loss": NaN, "optim": {{"lr": [{lr!r}, 0]}}}}', rows),
    "json list": lambda rows: json.dumps([{"Step": t, "LR": str(lr)} for t, lr in rows], indent=1),
    "json columns": lambda rows: json.dumps({"step": [t for t, _ in rows], "lr": [lr for _, lr in rows]}),
    "deepspeed": lambda rows: table(
        "hello", "[Rank 0] step={t}, skipped=0, lr=[{lr!r}, {lr!r}], mom=[(0.9, 0.9)]", rows
    ),
    "fairseq json": lambda rows: table("hi", '[train_inner][INFO] - {{"num_updates": "{t}", "lr": "{lr:g}"}}', rows),
    "fairseq simple": lambda rows: table("hi", "epoch 001: 5 / 9 loss=2.5, num_updates={t}, lr={lr:g}, gnorm=1", rows),
    "printed": lambda rows: table("hi", "step {t} | loss 2.5 | lr {lr:.4e}", rows),
    "events": events,
    "tensor events": lambda rows: events(rows, tensor=True),
}


@pytest.fixture
def audit(lrsched):
    write("config.yaml", SPEC)
    return lambda content, *flags: lrsched("audit --json", write("log.txt", content), *flags)


@pytest.mark.parametrize("form", FORMS)
def test_forms(audit, form):
    healthy = audit(FORMS[form](rows=ROWS)).json
    assert (healthy["cause"], healthy["rows"]) == ("ok", len(ROWS))
    faulty = audit(FORMS[form](rows=[(t, LR(t if t < 100 else t - 100)) for t, _ in ROWS])).json
    assert (faulty["cause"], faulty["facts"]["at_update"]) == ("restarted", 100)


@pytest.mark.parametrize(
    "form", ["plain", "tabs and case", "json lines", "deepspeed", "fairseq json", "printed", "events"]
)
def test_a_log_cut_at_any_byte_of_its_end_stays_healthy(audit, form):
    content = FORMS[form](rows=ROWS)
    assert all(audit(content[:-cut]).json["ok"] for cut in range(1, 75))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ("step,lr\n", ["no learning rates"]),
        ("step,loss\n1,2\n", ["'loss'", "--lr-key"]),
        ("lr,loss\n1,2\n", ["--step-key"]),
        ("just words\n", ["no learning rates"]),
        ("step,lr\n1,nan\n", ["no learning rates"]),
        (table().replace("\n9,", "\n9,oops"), ["oops", "row 5"]),
        (table(line="{t},0,5,2"), ["decimal commas"]),
        (table("step,lr_g,lr_d", "{t},{lr},{tenth}"), ["'lr_g', 'lr_d'", "--lr-key"]),
        (table("step,iter,lr", "{t},1{t},{lr}"), ["'step', 'iter'", "--step-key"]),
        (table("epoch,lr", "{t},{lr}"), ["epochs"]),
        (table(line="0,{lr},2"), ["at step 0"]),
        (table(line="{t},0.00,2"), ["rounded to 0"]),
        (table() + "300,nan,2\n" * 9, ["NaN from row 69"]),
        (table(rows=[(t, LR(t // 4)) for t in range(800)]), ["microbatches", "--step-key"]),
        (table(rows=ROWS * 3), ["starts over"]),
        ('{"step": 1, "lr": 1}\n{"step": 2, "l\n{"step": 3, "lr": 1}\n', ["line 2"]),
        ('{\n "log_history": [{"step": 1, "learning_rate": 0', ["not valid JSON"]),
        ("".join(f"step={t // 2}, skipped=0, lr=[{1 + t % 2}]\n" for t in range(9)), ["'lr#1', 'lr#2'"]),
        (events(tag="accuracy"), ["'accuracy'", "--lr-key"]),
        (events()[:500] + b"\xff" + events()[501:], ["corrupt"]),
        (events() + record(b"\x2a\x05\xff"), ["corrupt"]),
        (table().encode("utf-16"), ["UTF-16"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals(audit, content, words):
    assert audit(content).refused("log.txt", *words)


def test_keys_settle_ambiguity(audit):
    assert audit(table("n,step,eta,lr", "{t},5,{lr},1"), "--step-key", "N", "--lr-key", "eta").json["ok"]
    lines = "".join(f"step={t}, skipped=0, lr=[1]\nstep={t}, skipped=2, lr=[{LR(t - 2)}]\n" for t in range(10, 99, 10))
    assert audit(lines, "--lr-key", "lr#2").json["facts"]["skipped"] == 2


def test_round_rates_are_not_taken_for_rounded_ones(lrsched):
    write("log.csv", table(line="{t},0.001,2"))
    assert lrsched("audit log.csv --json --peak 0.0012 -T 200 --decay constant").json["cause"] == "peak_mismatch"


def test_folders_of_events(lrsched):
    write("config.yaml", SPEC)
    write("runs/a/events.out.tfevents.99.host", events(ROWS[:40]))
    write("runs/b/events.out.tfevents.100.host", events(ROWS[30:]))
    assert lrsched("audit runs --json").json["rows"] == len(ROWS)
    write("runs/c/events.out.tfevents.101.host", events())
    assert lrsched("audit runs").refused("several runs")


def test_trainer_lines_that_arrive_late_or_without_bars(audit):
    text = (CASES / "logs/hf5_console_ok/train.log").read_bytes().decode()
    flags = "--config", CASES / "logs/hf5_console_ok/config.yaml"
    lines = "".join(re.findall(r"\{.*\}\n", text))
    assert audit(re.sub(r"\{.*\}\n", "", text) + lines, *flags).json.items() >= {"ok": True, "rows": 20}.items()
    assert audit(lines, *flags).refused("--log-every")
    assert audit(lines, *flags, "--log-every", 10).json["ok"]
    assert audit(lines[lines.index("{'loss': '1.089'") :], *flags, "--log-every", 10).json["ok"]


def test_evidence_brings_its_own_config(lrsched):
    write("config.yaml", SPEC)
    shutil.copytree(CASES / "checkpoints/hf5_ok/checkpoint-80", "out/checkpoint-80")
    for log in ("out", "out/checkpoint-80/trainer_state.json", CASES / "logs/hf5_tb_ok_resumed/runs"):
        report = lrsched("audit --json", log).json
        assert report["ok"]
        assert "own config" in report["notes"][-1]


def test_a_row_for_each_epoch_can_confirm(audit):
    assert audit(table("epoch,lr", "{t},{lr}", [(e, LR(10 * e)) for e in range(20)]), "--dataset-size", 640).json["ok"]


def test_the_plot_marks_where_they_part(audit):
    assert audit(table(rows=[(t, LR(t % 150)) for t, _ in ROWS]), "--plot", "a.svg").code == 1
    assert "they part at update 150" in Path("a.svg").read_text()


def test_a_printed_step_with_thousands(lrsched):
    write("a.log", "".join(f"step {t:,} | lr {t / 1e7:.3e}\n" for t in range(0, 3000, 100)))
    assert lrsched("audit a.log --json --peak 1e-3 -W 10k -T 20k").json.items() >= {"ok": True, "rows": 30}.items()


def test_what_a_healthy_verdict_leaves_open_is_said(audit):
    notes = " ".join(audit(table("step,lr_0,lr_1", "{t},{lr!r},1.{t}", [*ROWS, (250, 1e-4)])).json["notes"])
    assert "past the total" in notes
    assert "lr_1 follows another curve" in notes
