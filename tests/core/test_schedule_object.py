"""A Schedule in a notebook: its words, its picture and its source."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from lrsched_cli import LrschedError, load

SPEC = {"peak": 1.0, "warmup": 2, "total": 6, "decay": "linear"}


def test_repr_is_one_line():
    assert repr(load(SPEC)) == "<Schedule: linear, peak 1, floor 0, W = 2, T = 6>"


def test_the_source_is_no_part_of_the_value():
    plain = replace(load(SPEC))
    sourced = plain.with_source(unpicklable := lambda: None)
    assert (plain.source, sourced.source) == (None, unpicklable)
    assert sourced == plain and hash(sourced) == hash(plain)
    assert replace(sourced, total=7).source is None
    restored = pickle.loads(pickle.dumps(sourced))
    assert (restored, restored.source) == (plain, None)


def test_a_new_figure_shows_in_a_notebook():
    figure = load(SPEC).plot(lw=5)
    line = figure.axes[0].lines[0]
    assert list(line.get_ydata()) == [0, 0.5, 1, 0.75, 0.5, 0.25, 0]
    assert line.get_linewidth() == 5
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_curves_share_the_callers_axes():
    figure = Figure()
    ax = figure.subplots()
    for batch in (2, 10):
        assert load(SPEC, batch_size=batch).plot(ax, units="examples", label=f"batch {batch}") is figure
    assert [(line.get_label(), line.get_xdata()[-1]) for line in ax.lines] == [("batch 2", 12), ("batch 10", 60)]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


@pytest.mark.parametrize(("units", "words"), [("examples", "pass batch_size= to load"), ("steps", "choose from")])
def test_an_axis_that_cannot_be_drawn_is_refused(units, words):
    with pytest.raises(LrschedError, match=words):
        load(SPEC).plot(units=units)


def test_plotting_leaves_the_session_alone():
    program = f"""
import logging, sys, matplotlib, lrsched_cli
def settings():
    return dict(dict.items(matplotlib.rcParams)), logging.getLogger("matplotlib").level
before = settings()
lrsched_cli.load({SPEC}).plot(log_y=True)._repr_png_()
assert settings() == before
assert not sys.modules.keys() & {{"rich", "typer", "matplotlib.pyplot"}}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_millions_of_updates_are_shared_among_threads_without_a_gap():
    total = 1 << 22
    line = load(peak=1.0, warmup=0, total=total, decay="linear")
    updates = np.arange(total - 3)[::-1]  # not a whole number of chunks
    assert np.array_equal(line.lr(updates) * total, total - updates)  # exact, for a power of two
    updates[total // 2] = -1
    with pytest.raises(LrschedError, match="there is no update -1"):
        line.lr(updates)
