"""Progress, as a real terminal and a real pipe receive it."""

import os
import re
import subprocess
import sys

import pytest

from tacitrec_server.console.progress import shown, tracked, working
from tacitrec_server.console.text import table

# Each step takes two seconds by this clock.
PROGRAM = """
from tacitrec_server.console.progress import shown, tracked
from tacitrec_server.console.text import say
step = 0
with shown(clock=lambda: 2.0 * step):
    for step in tracked("Reading \\x1b[31m" + "x" * %d, range(1, 21)):
        if step == 10:
            say("Warning: half way")
say("Done")
"""


def on_terminal(program, columns):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    env = {**os.environ, "TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen([sys.executable, "-c", program], stderr=theirs, env=env):
        os.close(theirs)
        written = b""
        while not written.endswith(b"Done\r\n"):
            written += os.read(ours, 4096)
    os.close(ours)
    return written.decode()


@pytest.mark.parametrize(("columns", "padding"), [(80, 0), (40, 200)])
def test_a_terminal_gets_a_bar_that_fits_and_is_erased(columns, padding):
    written = on_terminal(PROGRAM % padding, columns)
    text = re.sub(r"\x1b\[[?\d;]*[A-Za-z]", "", written)
    assert "25%, 0:00:30 left" in text and "Warning: half way\r\n" in text
    assert max(map(len, re.split("[\r\n]", text))) <= columns
    assert "\x1b[31mx" not in written
    assert written.endswith("\x1b[2KDone\r\n")


def test_a_table_aligns_wide_letters_and_takes_no_markup():
    assert table(["id", "n"], [["東京", 1], ["[b]\n", 2]]) == "id     n\n東京   1\n[b]\\n  2"


def test_a_pipe_gets_a_plain_line_now_and_then():
    written = subprocess.run([sys.executable, "-c", PROGRAM % 0], capture_output=True, check=True)
    assert not written.stdout
    assert written.stderr.decode().split(os.linesep) == [
        r"Reading \x1b[31m: 15%, about 0:00:34 left",
        "Warning: half way",
        r"Reading \x1b[31m: 55%, about 0:00:18 left",
        r"Reading \x1b[31m: 95%, about 0:00:02 left",
        "Done",
        "",
    ]


def test_inner_work_fills_one_step_and_steps_done_before_do_not_count_toward_the_pace(capsys):
    now = 0
    with shown(clock=lambda: now), working("Auditing", 4, done=2), working("Training", 10) as advance:
        now = 600
        advance(5)
    assert capsys.readouterr().err == "Auditing: 62%, about 0:30:00 left\n"


def test_quick_work_hidden_work_and_the_library_show_nothing(capsys):
    now = 0
    with shown(clock=lambda: now):
        assert list(tracked("Quick", "abc")) == ["a", "b", "c"]
        with shown(False), working("Hidden", 2) as advance:
            now = 100
            advance()
    with working("Called from a program", 2) as advance:
        advance()
    assert capsys.readouterr().err == ""
