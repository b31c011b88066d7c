"""`python -m tacitrec_demo` where it cannot start."""

import os
import subprocess
import sys

import pytest

from sites import tiny_bundle

linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")


@pytest.fixture
def refusal(tmp_path):
    (tmp_path / "one.bundle").write_bytes(tiny_bundle())

    def refusal(*arguments, before="pass", **environment):
        code = f"import sys, runpy; {before}; runpy.run_module('tacitrec_demo', run_name='__main__')"
        command = [sys.executable, "-c", code, *(arguments or ["--fallback", "one.bundle"])]
        environment = {"HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", ""), **environment}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 1 and done.stdout == ""
        assert not (tmp_path / ".tacitrec-demo").exists()
        (line,) = done.stderr.splitlines()
        return line

    return refusal


@linux
def test_no_display(refusal):
    assert "there is no display" in refusal()


@linux
def test_a_display_that_cannot_be_opened(refusal):
    assert "cannot open a window" in refusal(DISPLAY="not a display")


def test_no_kivy(refusal):
    assert "pip install 'tacitrec[demo]'" in refusal(before="sys.modules['kivy'] = None")


def test_a_missing_root_or_fallback(refusal):
    assert "root.json" in refusal("--server", "site", "--root", "root.json")
    assert "other.bundle" in refusal("--fallback", "other.bundle")
