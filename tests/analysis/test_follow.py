"""Following a log gives the verdict of a whole audit, however its bytes arrive."""

import json
import math
import random
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from helpers import CASES, scalar_event, seeds, write

from lrsched_cli import audit
from lrsched_cli.errors import LrschedError, NoVerdict

PLAN = {"peak": 1e-3, "warmup": 50, "total": 1000}
FLAGS = ["--peak", "1e-3", "--warmup", "50", "--total", "1000"]


def cosine(t, total=1000):
    return 1e-3 * t / 50 if t < 50 else 5e-4 * (1 + math.cos(math.pi * (t - 50) / (total - 50)))


def rows(steps, rate=cosine):
    return "".join(f"{t},{rate(t)}\n" for t in steps)


def append(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def follow(monkeypatch):
    """Follow a path. Each pause makes the next write, and Ctrl-C comes when there are none left."""

    def run(path, writes, plan=PLAN, **keywords):
        left = iter(writes)

        def pause(_):
            action, *arguments = next(left, [None])
            if action is None:
                raise KeyboardInterrupt
            action(*arguments)

        monkeypatch.setattr("lrsched_cli.analysis.running.follow.sleep", pause)
        try:
            return audit(path, plan, follow=True, **keywords)
        except KeyboardInterrupt:
            pytest.fail("no verdict")

    return run


def line_by_line(path, text):
    return [(append, path, line) for line in text.splitlines(keepends=True)]


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("case", sorted((CASES / "logs").iterdir()), ids=lambda case: case.name)
def test_recorded_logs_cut_at_random_bytes(follow, case, seed):
    rng, name = random.Random(f"{case.name}{seed}"), json.loads((case / "case.json").read_text())["log"]
    log, plan, writes = case / name, case / "config.yaml", []
    for file in sorted(filter(Path.is_file, log.rglob("*"))) if log.is_dir() else [log]:
        data = file.read_bytes()
        cuts = sorted({0, len(data), *(int(len(data) * rng.random() ** 2) for _ in range(40))})
        writes += [(append, file.relative_to(case), data[a:b]) for a, b in pairwise(cuts)]
    whole, followed = audit(log, plan), follow(name, writes, plan)
    assert followed.ok == (whole.ok or whole.cause == "skipped_updates")
    assert followed.is_interrupted == ("unfinished" in case.name)
    so_far = audit(name, plan)
    if so_far.cause == whole.cause and not so_far.also_fits and so_far.rows == followed.rows:
        assert followed.cause == whole.cause
    if followed.ok:
        assert (followed.cause, followed.rows) == (whole.cause, whole.rows)


def test_it_waits_for_the_file_and_says_so_once(follow):
    remarks = []
    writes = [(write, "other", ""), (write, "log", ""), *line_by_line("log", "step,lr\n" + rows(range(0, 1000, 70)))]
    result = follow("log", writes, remark=remarks.append)
    assert (result.ok, result.rows, result.is_interrupted) == (True, 15, False)
    assert sum("Waiting" in remark for remark in remarks) == 1


def test_half_a_number_is_not_judged(follow):
    result = follow("log", [(write, "log", "step,lr\n" + rows(range(10)) + "10,2"), (append, "log", "e-0")])
    assert (result.ok, result.rows, result.is_interrupted) == (True, 10, True)


def test_it_stops_within_a_few_rows_of_a_fault(follow):
    result = follow("log", line_by_line("log", "step,lr\n" + rows(range(0, 1000, 10), lambda t: cosine(t % 300))))
    assert (result.cause, result.is_interrupted) == ("restarted", False)
    assert result.rows <= 34


@pytest.mark.parametrize(
    ("steps", "rate"),
    [
        (range(1, 40, 2), cosine),  # which begins like a loop that counts from 1
        (range(60), lambda t: round(cosine(t), 4)),
        (range(60), lambda t: cosine(max(0, t - 6))),  # a loss scaler settles
        (range(0, 300, 20), lambda t: cosine(t - (t > 0) - (t > 200))),  # at first just like a scheduler one late
    ],
)
def test_the_first_rows_convict_no_healthy_run(follow, steps, rate):
    result = follow("log", line_by_line("log", "step,lr\n" + rows(steps, rate)))
    assert (result.ok, result.rows) == (True, len(steps))


def test_few_decimals_are_not_taken_for_round_numbers(follow):
    text = "step,lr\n" + rows(range(60), lambda t: round(100 * cosine(t) * 1.1, 2))
    assert follow("log", line_by_line("log", text), PLAN | {"peak": 0.11}).ok


def test_few_digits_are_not_taken_for_round_numbers(follow):
    text = "step,lr\n" + rows(range(0, 40, 2), lambda t: f"{0.1 * t / 301:.2g}")
    assert follow("log", line_by_line("log", text), PLAN | {"peak": 0.1, "warmup": 301}).ok


def test_a_rewritten_header(follow):
    def table(header, steps):
        return header + "\n" + "".join(f"{',' * (header.count(',') - 1)}{cosine(t)},{t}\n" for t in steps)

    path = "logs/version_0/metrics.csv"
    writes = [(write, path, table("lr-SGD,step", range(80))), (write, path, table("acc,lr-SGD,step", range(1000)))]
    assert follow("logs", writes).rows == 1000


@pytest.mark.parametrize("name", ["metrics.csv", "events.out.tfevents.1"])
def test_a_new_version_is_followed(follow, name):
    def log(rate):
        if name == "metrics.csv":
            return "step,lr-SGD\n" + rows(range(200), rate)
        return b"".join(scalar_event("lr-SGD", t, rate(t)) for t in range(200))

    writes = [(write, f"logs/version_{n}/{name}", log(rate)) for n, rate in ((9, cosine), (10, lambda t: 1e-3))]
    assert follow("logs", writes).cause == "never_stepped"


def test_new_checkpoints(follow):
    def state(step):
        history = [{"step": s, "learning_rate": cosine(s)} for s in range(100, step + 1, 100)]
        return write, f"out/checkpoint-{step}/trainer_state.json", json.dumps({"log_history": history})

    result = follow("out", [state(500), state(1000)])
    assert (result.ok, result.rows, result.is_interrupted) == (True, 10, False)


LONG = 60_000
LINES = {
    "csv": lambda t, rate: "step,lr\n" * (t == 0) + f"{t},{rate}\n",
    "a row for each group": lambda t, rate: "step,lr\n" * (t == 0) + f"{t},{rate}\n{t},{rate / 10}\n",
    "json lines": lambda t, rate: f'{{"step": {t}, "lr": {rate}}}\n{{"step": {t}, "loss": 1.5}}\n',
    "console": lambda t, rate: f"step {t} lr {rate}\n",
    "trainer": lambda t, rate: f"{{'loss': 1, 'learning_rate': {rate}}}\n\r 5%|#| {t + 1}/{LONG} [00:00]\n",
    "events": lambda t, rate: scalar_event("lr", t, rate),
}


@pytest.mark.parametrize("kind", LINES)
def test_a_long_log_is_sampled_and_every_row_is_judged(follow, kind):
    def writes(path, wrong):
        lines = [LINES[kind](t, cosine(t, LONG) * (1 + (t == wrong))) for t in range(LONG)]
        return [(append, path, lines[0][:0].join(lines[at : at + 7001])) for at in range(0, LONG, 7001)]

    result = follow("good", writes("good", None), PLAN | {"total": LONG})
    assert (result.ok, result.rows, result.is_interrupted) == (True, LONG, False)
    assert len(result.details.reading.series.steps) < 13_000
    assert follow("bad", writes("bad", 31_337), PLAN | {"total": LONG}).first_bad_update == 31_337


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_fault_in_what_is_already_written_counts_unless_a_resume_supersedes_it(follow, is_resumed):
    total = 150_000
    text = "step,lr\n" + rows(range(100_000), lambda t: cosine(t, total) * (1 + (t == 20_011)))
    write("log", text + rows(range(20_000 if is_resumed else 100_000, total), lambda t: cosine(t, total)))
    assert follow("log", [], PLAN | {"total": total}).first_bad_update == (None if is_resumed else 20_011)


def test_a_long_event_file_still_supersedes_the_one_before(follow):
    def events(steps, factor=1):
        return b"".join(scalar_event("lr", t, cosine(t, LONG) * factor) for t in steps)

    write("runs/events.out.tfevents.1", events(range(9_001)) + events(range(9_001, 9_004), 2))
    write("runs/events.out.tfevents.2", events(range(9_001, 30_000)))
    writes = [(append, "runs/events.out.tfevents.2", events(range(at, at + 15_000))) for at in (30_000, 45_000)]
    result = follow("runs", writes, PLAN | {"total": LONG})
    assert (result.ok, result.rows) == (True, LONG)


def test_a_long_trainer_console_log_without_bars(follow):
    lines = [f"{{'loss': 1, 'learning_rate': {cosine(t)}, 'epoch': {(t + 1) / 1000}}}\n" for t in range(1000)]
    result = follow("log", [(append, "log", "".join(lines[at : at + 50])) for at in range(0, 1000, 50)], log_every=1)
    assert (result.ok, result.rows, result.is_interrupted) == (True, 1000, False)


def test_ctrl_c_while_the_next_checkpoint_is_half_written(follow):
    history = json.dumps({"log_history": [{"step": s, "learning_rate": cosine(s)} for s in (10, 20, 30)]})
    writes = [
        (write, f"out/checkpoint-{n}/trainer_state.json", text) for n, text in ((30, history), (60, history[:40]))
    ]
    result = follow("out", writes)
    assert (result.ok, result.rows, result.is_interrupted) == (True, 3, True)


def test_a_word_among_the_rates_is_refused_wherever_the_piece_ends(follow):
    writes = [(append, "log", text) for text in ("step,lr\n" + rows(range(60)), "60,oops\n", rows([61]))]
    with pytest.raises(LrschedError, match="oops"):
        follow("log", writes)


def test_a_log_that_never_decides_ends_with_the_plan(follow):
    with pytest.raises(NoVerdict, match="digits"):
        follow("log", line_by_line("log", "step,lr\n" + rows(range(0, 1000, 50), lambda t: "0.00")))


def piped(arguments, text):
    code = "import sys; from lrsched_cli.cli.app import run; sys.exit(run(sys.argv[1:]))"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_a_pipe(flags):
    done = piped(["audit", "-", "--json", *FLAGS, *flags], "step,lr\n" + rows(range(200)))
    assert (done.returncode, json.loads(done.stdout)["rows"]) == (0, 200)
    assert piped(["audit", "-", *FLAGS, *flags], "step,lr\n" + rows(range(2), lambda t: 1e-3)).returncode == 1
    assert piped(["audit", "-", *FLAGS, *flags], "").returncode == 2


def test_fit_reads_a_pipe():
    assert json.loads(piped(["fit", "-", "--json"], "step,lr\n" + rows(range(1000))).stdout)["warmup_updates"] == 50
