"""Set up `.venv` with pinned versions, then hand over. Needs only Python 3.11 or later.

python run.py demo [OPTION...]     the demo
python run.py test [OPTION...]     the tests, with pytest's options
python run.py COMMAND ...          any other tacitrec command
"""

import hashlib
import os
import platform
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PINS = ROOT / "constraints.txt"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str) -> "subprocess.CompletedProcess[str]":
    """Wheels only: compiling numpy or torch would take hours, and then most likely fail."""
    options = ["--quiet", "--disable-pip-version-check", "--only-binary", ":all:"]
    command = [str(PYTHON), "-m", "pip", "install", *options, *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def install_cpu_torch() -> None:
    """On Linux the usual torch brings gigabytes of CUDA, and PyTorch's own index has the build without.

    If neither has one, torch is left to be installed with the rest.
    """
    torch = re.findall(r"(?m)^torch==\S+", PINS.read_text("utf-8"))[0]
    if sys.platform == "linux" and pip_install("--no-deps", f"{torch}+cpu").returncode:
        own_index = "--no-deps", "--index-url", TORCH_CPU_INDEX
        if pip_install(*own_index, torch).returncode and pip_install(*own_index, "torch").returncode:
            print("run.py: found no CPU build of torch, so pip may fetch a far larger one", file=sys.stderr)


def install(extras: str) -> None:
    """The pinned versions or, where this platform has no wheels of those, any that the project accepts."""
    project = "--editable", f".[{extras}]"
    if not pip_install("--constraint", str(PINS), *project).returncode:
        return
    here = f"Python {platform.python_version()} on {sysconfig.get_platform()}"
    print(f"run.py: the pinned versions do not install for {here}. Trying others, untested", file=sys.stderr)
    if (result := pip_install(*project)).returncode:
        sys.exit(
            f"{result.stdout[-3000:]}\nrun.py: pip could not install the libraries for {here}. Either it "
            "cannot reach its index, or a library named above has no wheel for this platform. The pins are "
            "tested with Python 3.11 on Linux; to change Python, delete .venv first. The SDK alone needs "
            "only `pip install .`"
        )


def prepare(extras: str) -> None:
    """Install, unless these extras were installed from these very pins."""
    wanted = hashlib.sha256(bytes(ROOT) + PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes())
    stamps = [VENV / f"installed-{name}-{wanted.hexdigest()[:16]}" for name in (extras, "dev")]
    if PYTHON.exists() and any(stamp.exists() for stamp in stamps):
        return
    print("Installing into .venv, which takes a few minutes the first time", file=sys.stderr, flush=True)
    if not list(PYTHON.parent.glob("pip*")) or not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    for old in VENV.glob("installed-*"):
        old.unlink()
    install_cpu_torch()
    install(extras)
    stamps[0].touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is run before anything checks the version
        sys.exit(f"run.py: tacitrec needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    if arguments[0] == "test":
        prepare("dev")
        os.chdir(ROOT)
        command = ["pytest", "--numprocesses", "auto", "--maxprocesses", "4", *arguments[1:]]
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each process has a core
    else:
        prepare("server,demo")
        command = ["tacitrec_server", *arguments]
    if os.name == "nt":  # where exec would give the prompt back at once
        return subprocess.call([PYTHON, "-m", *command], env=environment)
    os.execve(PYTHON, [str(PYTHON), "-m", *command], environment)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:  # the next run finishes the install
        sys.exit(130)
