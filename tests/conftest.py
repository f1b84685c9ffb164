import json
import signal
from typing import NamedTuple

import pytest

from lrsched_cli.cli.app import run

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 1), self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Exit 2, with one message that has all the words, and no data."""
        assert (self.code, self.out) == (2, ""), self
        assert self.err.count("\n") == 1 + self.err.count("\n  "), self.err  # a list's items are indented
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "2000")  # so that no phrase is broken across lines; test_widths.py has the wrapping
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def lrsched(capsys):
    """Run the command in this process. The first argument is split at spaces."""

    def call(words, *more):
        code = run([*words.split(), *map(str, more)])
        return Result(code, *capsys.readouterr())

    return call
