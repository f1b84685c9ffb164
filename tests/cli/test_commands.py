"""`table`, `export`, `init`, `plot`, `simulate` and `check-resume --step`."""

import csv
import math
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import CASES, SAMPLES, SPEC, write

from lrsched_cli import load
from lrsched_cli.render.chart_data import curve_of
from lrsched_cli.render.formulas import closed_form


@pytest.fixture
def spec():
    return write("config.yaml", SPEC)


@pytest.mark.parametrize(
    ("steps", "updates"),
    [
        ("0:3", [0, 1, 2]),
        ("0:30:10", [0, 10, 20]),
        (":2", [0, 1]),
        ("-2:", [198, 199, 200]),
        ("5,-1,7:9", [5, 199, 7, 8]),
    ],
)
def test_steps(lrsched, spec, steps, updates):
    assert [row["update"] for row in lrsched("table --json --steps", steps).json["rows"]] == updates


@pytest.mark.parametrize("steps", ["", "a", "5:5", "9:2", "0:9:0", "1:2:3:4", "1.5", "-999", "0:1e12", "1,,2"])
def test_bad_steps(lrsched, spec, steps):
    assert lrsched("table --steps", steps).refused("--steps")


def test_the_default_table_shows_the_boundaries(lrsched, spec):
    rows = lrsched("table --json").json["rows"]
    assert [row["update"] for row in rows] == [0, 1, 19, 20, 21, 199, 200]
    assert rows[3] == {"update": 20, "lr": 1e-3, "examples": 1280, "phase": "decay"}
    assert rows[-1] == {"update": 200, "lr": 1e-4, "examples": 12800, "phase": "end"}


def test_export_reads_back_exactly(lrsched, spec):
    lines = lrsched("export -T 20000 --sequence-length 3 --dataset-size 640").out.splitlines()
    assert lines[0] == "update,lr,examples,phase,tokens,epoch"
    assert lines[6] == "5,0.00025,320,warmup,960,0.5"
    assert [float(row["lr"]) for row in csv.DictReader(lines)] == load(spec, total=20000).lr(range(20001)).tolist()


def test_unknown_counts_are_not_guessed(lrsched):
    assert lrsched("export --peak 1 -T 1").out == "update,lr,examples,phase\n0,1.0,,decay\n1,0.0,,end\n"
    write("a.yaml", "learning_rate: 1.0\nmax_steps: 5\nper_device_train_batch_size: 2\n")
    assert lrsched("export a.yaml").out.startswith("update,lr,examples_per_worker,phase\n")


def test_the_example_never_yields_data(lrsched):
    for command in ("table", "show", "check-resume --step 5", "plot --terminal"):
        assert "built-in example" in lrsched(command).out
    for command in ("export", "table --json", "show --json", "check-resume --step 5 --lr 1e-4", "table -W 5"):
        assert lrsched(command).refused("--peak", "--total")


def test_lrsched_yaml_comes_before_config_yaml(lrsched, spec):
    write("lrsched.yaml", "peak: 7\ntotal: 9")
    assert lrsched("show --json").json["peak"] == 7
    assert lrsched("show --json --peak 2 -T 5").json["source"] == "command-line flags"


def test_outputs_never_replace_inputs_or_specs(lrsched, spec):
    Path("link.csv").symlink_to(spec)
    assert lrsched("export -o config.yaml --force").refused("input")
    assert lrsched("export -o link.csv").refused("input")
    assert lrsched("init -o config.yaml").refused("--force")
    assert lrsched("export --peak 1 -T 5 -o config.yaml").refused("--force")
    assert lrsched("export -o missing/a.csv").refused("missing/a.csv")
    assert spec.read_text() == SPEC
    assert sorted(path.name for path in Path().iterdir()) == ["config.yaml", "link.csv"]


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.toml"])
def test_init_writes_what_the_flags_say(lrsched, name):
    assert lrsched(f"init --peak 1e-5 --floor 10% -W 2% -T 1k --batch-size 4 -K 2 -o {name}").code == 0
    assert load(name) == load(peak=1e-5, floor=1e-6, warmup=20, total=1000, batch_size=4, accumulation=2)
    assert "2%" in Path(name).read_text()


@pytest.mark.parametrize(("name", "magic"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.PDF", b"%PDF")])
def test_plot_formats(lrsched, spec, name, magic):
    assert lrsched("plot --log-y -o", name).code == 0
    assert Path(name).read_bytes().startswith(magic)


def test_plot_labels(lrsched):
    path = write("_$a^$ [b].yaml", (SAMPLES / "batch_ramp.yaml").read_text())
    assert lrsched("plot -o a.svg", path).code == 0
    texts = re.findall(r">([^<]+)</text>", Path("a.svg").read_text())
    for text in (
        path.name,
        "W = 3,907",
        "peak 6e-4",
        "floor 6e-5",
        "20k",
        "examples",
        "batch 128 to 256 at update 20,000",
    ):
        assert text in texts
    assert lrsched("plot", path).code == 0
    assert Path("_$a^$ [b]-lr.png").exists()
    assert lrsched("plot -o a.gif", path).refused(".png")
    assert lrsched("plot --units tokens", path).refused("--sequence-length")


def test_a_short_warmup_in_a_vast_run_keeps_its_peak():
    curve = curve_of(load(peak=3e-4, warmup=100, total=10**9))
    assert len(curve.updates) < 3000
    assert (curve.updates[curve.rates.argmax()], curve.rates.max()) == (100, 3e-4)


def test_stairs_drop_between_neighbouring_updates():
    curve = curve_of(load(peak=1, total=10**7, decay="step", every=999_983, gamma=0.5))
    assert set(np.diff(curve.updates)[np.diff(curve.rates) != 0]) == {1}


def test_terminal_plot(lrsched, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = lrsched("plot --terminal --peak 3e-5 -T 40k").out
    assert "3e-5┤" in out
    assert "20k" in out
    assert "needs --batch-size" in out


def test_the_demonstration(lrsched, spec):
    constant, step, cosine = lrsched("simulate --json").json["runs"]
    assert constant["x"][12] == pytest.approx(10 * 1.4**12)
    assert constant["unstable_updates"] == list(range(12))
    assert max(step["loss"]) == step["loss"][4] == pytest.approx(1475.789056)
    assert cosine["x"][:5] == pytest.approx([10, 10, 4, -0.8, 0.64])
    assert (max(cosine["loss"]), cosine["loss"][12]) == (100, pytest.approx(6e-4, rel=0.03))
    assert lrsched("simulate --plot a.png").code == 0


def test_simulate_survives_overflow(lrsched):
    flags = "--peak 5.5 -T 1000 --decay constant --x0 1"  # x grows tenfold in each update
    run = lrsched(f"simulate --json {flags}").json["runs"][0]
    assert (run["loss"][-1], run["log10_loss"][-1]) == (None, pytest.approx(2000))
    assert re.search(r"final loss +(1.000e2000|10.000e1999)", lrsched(f"simulate --plot a.png {flags}").out)
    assert lrsched("simulate --json --peak 0.25 -T 1 --curvature 2").json["runs"][0]["x"] == [10, 5]


LINEAR = "check-resume --json --peak 1 -W 100 -T 1100 --decay linear -K 4 --workers 3 --step 150 --lr"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("0.95", "ok"),
        ("0.951", "off_by_one"),
        ("9.49e-1", "off_by_one"),
        ("0.5", "per_microbatch"),
        ("0.497", "per_microbatch"),
        ("0.65", "per_worker"),
        ("0", "restarted"),
        ("0.01", "restarted"),
        ("0.9", "unexplained"),
        ("0.9504", "unexplained"),
    ],
)
def test_a_typed_rate(lrsched, typed, cause):
    result = lrsched(LINEAR, typed)
    assert (result.json["cause"], result.code, result.json["expected_lr"]) == (cause, int(cause != "ok"), 0.95)


def test_too_few_digits(lrsched):
    command = "check-resume --peak 1 -T 100000 --decay linear --step 50000 --lr"
    assert "too few digits to rule out an off-by-one. Give at least 5" in lrsched(command, "0.5").out
    assert "off-by-one" not in lrsched(command, "0.50000").out


def test_a_step_alone(lrsched, spec):
    assert lrsched("check-resume --json --step 5").json["ok"] is None
    out = lrsched("check-resume --step 5").out
    assert "lr(5) = 1e-3 * 5 / 20" in out
    assert re.search("examples seen +320", out)
    assert "past the end" in lrsched("check-resume --step 201").out
    assert lrsched("check-resume --step -1").refused("--step")
    assert lrsched("check-resume --step 1 --lr nan").refused("--lr")
    assert lrsched("check-resume").refused("--step", "--checkpoint")


@pytest.mark.parametrize("folder", sorted((CASES / "frameworks").iterdir()), ids=lambda path: path.name)
def test_the_printed_formula_gives_the_rate(folder):
    from test_reference_cases import schedule_of

    schedule = schedule_of(folder)
    names = {**vars(math), "ln": math.log, "frac": lambda x: x % 1}
    for update in range(0, schedule.total, 7):
        formula = re.split(", (on a|which|from a table)", closed_form(schedule, update))[0]
        assert eval(formula.replace("^", "**"), {**names, "pow": pow}) == pytest.approx(
            schedule.lr(update), 1e-8, 1e-15
        )


def test_compare_names_the_phase_where_plans_part(lrsched):
    phases = "peak: 1e-3\ntotal: 100\nphases: [{length: 10, from: 0, to: 100%%}, {until: %s}, {to: %s}]\n"
    a, b, c = (
        write("a.yaml", phases % (50, 0)),
        write("b.yaml", phases % (50, "10%")),
        write("c.yaml", phases % (70, 0)),
    )
    out = lrsched("compare", a, b, c).out
    assert "at update 51: 9.8e-4 against 9.82e-4, in phase 3 (decay)\n" in out
    assert "in phase 3 (decay) of A and phase 2 (stable) of C" in out
    found = [each["differs_in_phases"] for each in lrsched("compare --json", a, a, c).json["schedules"]]
    assert found == [None, None, [{"number": 3, "name": "decay"}, {"number": 2, "name": "stable"}]]


def test_the_rate_is_no_loss(lrsched):
    runs = CASES / "planning"
    assert lrsched("forecast --loss-key LR", runs / "stable.yaml", "--run", runs / "cosine.csv").refused("not a loss")
