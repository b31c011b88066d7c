import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def display():
    """An X server of the tests' own."""
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            yield f":{number}"
        finally:
            server.terminate()


@pytest.fixture
def play(display, tmp_path):
    """Run one of `scenes.py` in a new process of the app, and give what it returns."""
    home = tmp_path / "home"
    home.mkdir()

    def play(scene, *arguments, python=(), **environment):
        script = Path(__file__).with_name("scenes.py")
        paths = "PATH", "LD_LIBRARY_PATH", "PYTHONPATH"
        inherited = {name: os.environ[name] for name in paths if name in os.environ}
        done = subprocess.run(
            [sys.executable, *python, script, scene, *arguments],
            env={**inherited, "DISPLAY": display, "HOME": str(home), "OPENBLAS_NUM_THREADS": "1"}
            | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            pytest.fail(done.stderr, pytrace=False)
        assert "Traceback" not in done.stderr and "[INFO" not in done.stderr
        return json.loads(done.stdout)

    return play
