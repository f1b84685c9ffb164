"""What the figure options draw, read from the text of an SVG."""

import re
from pathlib import Path

import pytest
from helpers import SAMPLES, write

from lrsched_cli import load
from lrsched_cli.render.look import short_names

PLAIN = "--peak 1 --total 100 --warmup 10"


def texts():
    return re.findall(r"> ?([^<>]+)</text>", Path("a.svg").read_text())


def test_a_single_view_with_a_title_a_label_and_a_size(lrsched):
    assert (
        lrsched("plot -o a.svg --view tokens --title $5$ --label _ours --size 4x3", SAMPLES / "config.yaml").code == 0
    )
    assert {"tokens", "$5$", "_ours"} <= set(texts()) and not {"updates", "config.yaml"} & set(texts())
    assert 'width="288pt" height="216pt"' in Path("a.svg").read_text()


def test_without_a_batch_one_view_is_drawn_and_the_other_remarked_on(lrsched):
    assert "needs --batch-size" in lrsched(f"plot {PLAIN} -o a.svg").err
    assert texts().count("learning rate") == 1 and not any("needs" in text for text in texts())


def test_compare_takes_units_and_short_names(lrsched):
    configs = [SAMPLES / "config.yaml", SAMPLES / "warmup_stable_decay.yaml"]
    assert lrsched("compare --plot a.svg --units tokens --label first", *configs).code == 0
    assert {"tokens", "first", "warmup_stable_decay.yaml", "cumulative area"} <= set(texts())


def test_names_keep_what_tells_them_apart():
    assert short_names(["/runs/a/plan.yaml", "/runs/b/plan.yaml"]) == ["a/plan.yaml", "b/plan.yaml"]
    assert short_names(["x/run.py", "x/run.py with data=a/b"]) == ["run.py", "run.py with data=a/b"]


def test_the_audit_draws_the_plan_only_to_its_total(lrsched, monkeypatch):
    from lrsched_cli.render import figures

    ends = []
    monkeypatch.setattr(figures, "draw", lambda panel, axis, curve, **style: ends.append(curve.updates[-1]))
    log = write("log.csv", "step,lr\n" + "".join(f"{t},0.5\n" for t in range(300)))
    assert lrsched(f"audit {log} {PLAIN} --plot a.svg").code == 1
    assert ends == [100]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("plot --size big", "5.5x3"),
        ("plot --size 900x3", "inches"),
        ("plot --view examples", "--batch-size"),
        ("plot --label a --label b", "2 times"),
        ("compare --to total=50 --title x", "--plot"),
    ],
)
def test_bad_figure_options(lrsched, command, words):
    assert lrsched(f"{command} {PLAIN}").refused(words)


def test_title_and_size_in_python():
    figure = load(peak=1, total=100).plot(title="Ours", size=(4, 3))
    assert ([text.get_text() for text in figure.texts], figure.get_size_inches().tolist()) == (["Ours"], [4, 3])
