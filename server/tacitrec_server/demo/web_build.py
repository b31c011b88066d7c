"""Building the web app, which is TypeScript in the checkout, with Node."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError

CHECKOUT = Path(__file__).parents[3]
OLDEST_NODE = 20
_GET_NODE = (
    f"Install Node.js {OLDEST_NODE} or later, with npm, from https://nodejs.org or your package manager. "
    "Without --web, the demo needs only Python"
)


def prepare_tools(progress: Progress, checkout: Path = CHECKOUT) -> None:
    """Install the JavaScript packages, unless they are there. Raises InputError, which says what to do."""
    package = checkout / "device_sdk" / "js"
    if not (package / "package-lock.json").exists():
        raise InputError("--web builds the app from its source. In a checkout, run: python run.py demo --web")
    version = run_tool("node", "--print", "process.versions.node").strip()
    if int(version.partition(".")[0]) < OLDEST_NODE:
        raise InputError(f"--web needs a newer Node.js than {version}. {_GET_NODE}")
    # npm writes this file last, so an install that was cut short or has been outdated is made again.
    installed = package / "node_modules" / ".package-lock.json"
    wanted = json.loads((package / "package-lock.json").read_bytes())["packages"]
    found = json.loads(installed.read_bytes())["packages"] if installed.exists() else {}
    needed = [name for name, entry in wanted.items() if name and not entry.get("dev")] + [
        "node_modules/esbuild"
    ]
    if any(found.get(name, {}).get("version") != wanted[name]["version"] for name in needed):
        progress(f"Installing the JavaScript packages into {installed.parent}")
        run_tool(
            "npm",
            "ci",
            "--include=dev",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--prefer-offline",
            folder=package,
        )


def build_app(root: bytes, note: str, collector: str | None = None) -> dict[str, bytes]:
    """The app's files by name, for a site beside them that has this `root`. Raises InputError.

    `note` tells the viewer what the data is, and `collector` is a URL relative to the page.
    """
    name = f"tacitrec-{hashlib.sha256(root).hexdigest()[:12]}"
    config = {"name": name, "note": note, "root": root.decode(), "site": "./", "collector": collector}
    with TemporaryDirectory(prefix="tacitrec-web-") as folder:
        run_tool(
            "node", str(CHECKOUT / "mobile_demo" / "web" / "build.mjs"), folder, stdin=json.dumps(config)
        )
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def run_tool(tool: str, *arguments: str, stdin: str = "", folder: Path | None = None) -> str:
    """What node or npm prints. Raises InputError if it is missing or fails."""
    program = shutil.which(tool)
    if program is None:
        raise InputError(f"--web needs Node.js, and there is no {tool} command. {_GET_NODE}")
    done = subprocess.run(
        [program, *arguments],
        input=stdin,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise InputError(f"{tool} failed: {' '.join(done.stderr.split())[:600]}")
    return done.stdout
