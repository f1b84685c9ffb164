"""Tables with far more columns than are needed."""

import tracemalloc

import pytest
from helpers import write

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions


def wide(columns, rows, cell="0.1234", delimiter=","):
    header = ["step", *(f"gradients/model.layers.{n}.self_attn.q_proj.weight" for n in range(columns)), "lr"]
    lines = [header, *([str(t), *[cell] * columns, f"{t}e-6"] for t in range(rows))]
    return write("log.csv", "".join(delimiter.join(line) + "\n" for line in lines))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_header_of_thousands_of_columns(delimiter):
    (series,) = read_log(wide(2500, 3, "é", delimiter), LogOptions()).groups
    assert (series.steps.tolist(), series.rates.tolist()) == ([0, 1, 2], [0, 1e-6, 2e-6])


def test_a_header_past_the_limit():
    with pytest.raises(LrschedError, match="limit of 2,000,000 characters"):
        read_log(wide(40_000, 1), LogOptions())


@pytest.mark.parametrize("cell", ["0.1234", '"0.1234"'])
def test_unused_columns_are_not_held(cell):
    path = wide(500, 4000, cell)
    tracemalloc.start()
    try:
        assert len(read_log(path, LogOptions()).groups[0].steps) == 4000
        assert tracemalloc.get_traced_memory()[1] < 40e6  # as strings, the cells would take 110 MB
    finally:
        tracemalloc.stop()


def test_a_short_line_does_not_make_up_for_a_long_one():
    with pytest.raises(LrschedError, match="line 3 has 4 cells"):
        read_log(write("log.csv", "step,lr,x\n0,0.1\n1,0.1,2,3\n"), LogOptions())


def test_one_title_with_a_colon_does_not_hide_a_header(lrsched):
    rows = "".join(f"{t},1,2,3,0.5,{1 - t / 50}\n" for t in range(50))
    log = write("results.csv", "step,box,obj,cls,mAP_0.5:0.95,lr\n" + rows)
    assert lrsched(f"audit {log} --peak 1 --total 50 --decay linear").code == 0
