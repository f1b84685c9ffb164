"""Behaviour that only a real process shows."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "lrsched_cli"]
LONG = ["--peak", "1", "--total", "1B"]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and terminals")


def on_terminal(*arguments, **environment):
    import pty

    leader, follower = pty.openpty()
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"} | environment
    with subprocess.Popen([*COMMAND, *arguments], stdout=follower, stderr=follower, env=env):
        os.close(follower)
        output = b""
        try:
            while chunk := os.read(leader, 65536):
                output += chunk
        except OSError:
            pass
    os.close(leader)
    return output.decode()


@pytest.mark.parametrize("command", [["export"], ["table", "--steps", ":"]])
def test_a_closed_pipe_ends_quietly(command):
    with subprocess.Popen([*COMMAND, *command, *LONG], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_caller_may_capture_stderr():
    script = "import io, sys; sys.stderr = io.TextIOWrapper(io.BytesIO()); from lrsched_cli.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", script, "audit", "missing.csv"]).returncode == 2


def test_ctrl_c_leaves_the_old_file():
    Path("a.csv").write_text("old")
    with subprocess.Popen([*COMMAND, "export", *LONG, "-o", "a.csv"], stderr=subprocess.PIPE) as process:
        while not any(path.stat().st_size for path in Path().glob(".*.tmp")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 130)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.csv", "old")]


def test_colour_and_no_color():
    assert "\x1b[" in on_terminal("show")
    assert "\x1b[" not in on_terminal("show", NO_COLOR="1")
    assert "\x1b[" not in on_terminal("plot", "--terminal", NO_COLOR="1")


def test_a_narrow_terminal_cuts_no_number():
    assert "1,000,000,000" in on_terminal("table", *LONG, COLUMNS="12")
    assert "1,000,000,000" in on_terminal("show", *LONG, COLUMNS="12")


def test_a_long_export_shows_progress():
    assert "Exporting" in on_terminal("export", "--peak", "1", "--total", "2.1M", "-o", os.devnull)


def test_shell_completion():
    env = os.environ | {"_LRSCHED_COMPLETE": "complete_bash", "COMP_WORDS": "lrsched audit --lr", "COMP_CWORD": "2"}
    assert subprocess.run(COMMAND, env=env, capture_output=True, text=True).stdout.split() == ["--lr-key"]


def test_a_table_loads_nothing_heavy():
    report = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "table"], capture_output=True, text=True)
    assert "numpy" in report.stderr
    assert not any(name in report.stderr for name in ("matplotlib", "plotext", "tree_sitter", "frameworks"))


@pytest.mark.parametrize(
    ("arguments", "status"), [(["show", "--json", *LONG], 0), (["audit", "missing.csv"], 2), (["audit", "--what"], 2)]
)
def test_a_stderr_that_cannot_be_written_leaves_the_exit_code(arguments, status):
    with Path(os.devnull).open() as read_only:
        assert subprocess.run([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=read_only).returncode == status
        assert subprocess.run([*COMMAND, *arguments], stdout=read_only, stderr=read_only).returncode == 2
