"""Set up `.venv` with pinned versions, then hand over. Needs only Python 3.11 or later.

python run.py demo [OPTION...]     the demo
python run.py test [OPTION...]     the tests, with pytest's options
python run.py COMMAND ...          any other tacitrec command
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PINS = ROOT / "constraints.txt"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str) -> "subprocess.CompletedProcess[str]":
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def install(*arguments: str) -> None:
    result = pip_install("--quiet", *arguments)
    if result.returncode:
        sys.exit(f"{result.stdout[-3000:]}\nrun.py: pip could not install {arguments[-1]}. See above.")


def install_cpu_torch() -> None:
    """On Linux the usual torch brings gigabytes of CUDA, and PyTorch's own index has the build without."""
    torch = re.findall(r"(?m)^torch==\S+", PINS.read_text("utf-8"))[0]
    if sys.platform == "linux" and pip_install("--no-deps", f"{torch}+cpu").returncode:
        install("--no-deps", "--index-url", TORCH_CPU_INDEX, torch)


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
    install("--constraint", str(PINS), "--editable", f".[{extras}]")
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
    sys.exit(main(sys.argv[1:]))
