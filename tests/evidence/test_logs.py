"""Logs as loggers, dashboards, spreadsheets and running jobs leave them."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import CASES, SPEC, record, scalar_event, write

from lrsched_cli import load
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions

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
    "json lines": lambda rows: table(
        "starting", '{{"it": {t}, "loss": NaN, "optim": {{"lr": [{lr!r}, {tenth!r}]}}}}', rows
    ),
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
        (table("step,lr_g,lr_d", "{t},{lr},1.{t}"), ["lr_d follows another curve", "--lr-key lr_g"]),
        (table("Step,a - lr,b - lr", "{t},{lr},{tenth}"), ["several runs", "'a - lr', 'b - lr'", "--lr-key"]),
        (table("step,iter,lr", "{t},1{t},{lr}"), ["'step', 'iter'", "--step-key"]),
        (table("epoch,lr", "{t},{lr}"), ["epochs"]),
        (table(line="0,{lr},2"), ["at step 0"]),
        (table(line="{t},0.00,2"), ["rounded to 0"]),
        (table() + "300,nan,2\n" * 9, ["NaN from row 69"]),
        (table(rows=[(t, LR(t // 4)) for t in range(800)]), ["microbatches", "--step-key"]),
        (table(rows=ROWS * 3), ["starts over"]),
        ('{"step": 1, "lr": 1}\n{"step": 2, "l}\n{"step": 3, "lr": 1}\n', ["line 2"]),
        ('{\n "log_history": [{"step": 1, "learning_rate": 0', ["not valid JSON"]),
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
    assert lrsched("audit log.csv --json --peak 0.0016 -T 200 --decay constant").json["cause"] == "peak_mismatch"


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
        assert report["source"] != "config.yaml"


def test_a_row_for_each_epoch_can_confirm(audit):
    assert audit(table("epoch,lr", "{t},{lr}", [(e, LR(10 * e)) for e in range(20)]), "--dataset-size", 640).json["ok"]


def test_the_plot_marks_where_they_part(audit):
    assert audit(table(rows=[(t, LR(t % 150)) for t, _ in ROWS]), "--plot", "a.svg").code == 1
    assert "they part at update 150" in Path("a.svg").read_text()


def test_a_printed_step_with_thousands(lrsched):
    write("a.log", "".join(f"step {t:,} | lr {t / 1e7:.3e}\n" for t in range(0, 3000, 100)))
    assert lrsched("audit a.log --json --peak 1e-3 -W 10k -T 20k").json.items() >= {"ok": True, "rows": 30}.items()


def test_a_log_past_the_total_says_so(audit):
    assert "past the total" in audit(table(rows=[*ROWS, (250, 1e-4)])).json["notes"][0]


@pytest.mark.parametrize("run", ["sft-10k-samples", "lr-sweep-3", "a - b", "lr=3e-4|x|y|z", "epoch", "run#2", "max lr"])
def test_the_name_of_a_run_decides_nothing(audit, run):
    titles = [f"{run} - train/{metric}{band}" for metric in ("loss", "lr") for band in ("", "__MIN", "__MAX")]
    header = ",".join(f'"{title}"' for title in ["Step", *titles])
    report = audit(table(header, "{t},2.5,2.5,2.5,{lr!r},{lr!r},{lr!r}")).json
    assert (report["cause"], [group["name"] for group in report["groups"]]) == ("ok", [f"{run} - train/lr"])


@pytest.mark.parametrize("form", ["plain", "json lines", "printed", "events"])
def test_a_record_holds_the_loss_if_asked(form):
    path = write("log", FORMS[form](rows=ROWS).replace("NaN", "2.5") if form != "events" else events())
    loss = read_log(path, LogOptions(with_loss=True)).loss
    assert (loss.steps.tolist(), set(loss.values)) == ([t for t, _ in ROWS], {2.5})
    assert read_log(path, LogOptions()).loss is None


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("step,lr", '{t},"[{lr!r}, 0.0]"'),
        ("step,lr-Adam/body,lr-Adam/head", "{t},{lr!r},0.0"),
        ("step,lr-Adam,lr-SGD", "{t},{lr!r},0.001"),
        ("hello", "step {t} lr [{lr!r}, 0.001]"),
        ("hello", "step={t}, skipped=0, lr=[{lr!r}, np.float64(0.001)], mom=[0.9]"),
        ("hello", "step={t}, skipped=0, lr=[{lr!r}]\nstep={t}, skipped=0, lr=[0.001]"),
    ],
)
def test_a_second_group_that_stands_still_is_a_fault(audit, header, line):
    report = audit(table(header, line)).json
    assert (report["cause"], [group["ok"] for group in report["groups"]]) == ("never_stepped", [True, False])


def test_a_group_may_have_its_own_peak_over_the_same_floor(audit):
    head = load(peak=4e-3, floor=1e-4, warmup=20, total=200).lr
    report = audit("step,lr_0,lr_1\n" + "".join(f"{t},{head(t)!r},{lr!r}\n" for t, lr in ROWS)).json
    assert [(group["name"], group["ok"], group["ratio"]) for group in report["groups"]] == [
        ("lr_1", True, 1),
        ("lr_0", True, 4),
    ]


@pytest.mark.parametrize("formats", [(".2e", ".9e"), (".9e", ".2e"), (".6f", ".6e"), (".12e", ".3g", ".12e")])
def test_a_format_that_changes_mid_run(audit, formats):
    lines = [f"{t},{lr:{formats[t * len(formats) // 200]}}\n" for t, lr in ROWS]
    assert audit("step,lr\n" + "".join(lines)).json["ok"]
    assert audit("step,lr\n" + "".join(lines), "--total", 210).json["cause"] == "total_mismatch"


def test_a_loop_that_counts_from_one_and_logs_step_zero(audit):
    log = table(rows=[(t, LR(max(t - 1, 0))) for t, _ in ROWS])
    assert "--step-base 1" in audit(log).json["notes"][0]
    assert audit(log, "--step-base", 1).json["ok"]


@pytest.mark.parametrize(("second_loss", "code"), [("2.1", 1), ("7.9", 0), ("", 2)])
def test_only_the_loss_tells_a_new_run_from_a_restart(audit, second_loss, code):
    before = "".join(f"{t},{lr!r},{8 - t / 10}\n" for t, lr in ROWS[:21])
    assert audit("step,lr,loss\n" + before + table("", "{t},{lr!r}," + second_loss)).code == code
