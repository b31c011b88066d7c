"""What people install: the wheel, and the checkout by its git URL. Both need pip to reach an index."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement

from bundles import ROOT, world_bundle_path
from sites import make_site
from tacitrec_shared.format.archive import SDK_VERSION

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")

APP = """
import importlib.util, sys
from tacitrec import Recommender
assert not any(map(importlib.util.find_spec, ["torch", "flask", "scipy", "kivy", "onnxruntime", "duckdb"]))
with Recommender("data", trusted_root=sys.argv[1] + "/root.json") as rec:
    rec.update(sys.argv[1])
    rec.record("recipe-1", "like")
    page = rec.recommend(5)
    print(len(page), page.personalized, all(item.reason.text for item in page))
"""


def run(*command, cwd, check=True):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout[-2000:] + done.stderr[-2000:]
    return done


def test_the_wheel_and_a_git_url_each_give_an_sdk_that_stands_alone(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]
    tracked = run("git", "ls-files", *folders["packages"], cwd=ROOT).stdout.splitlines()
    with zipfile.ZipFile(wheel) as packed:
        assert {path.partition("/")[2] for path in tracked if (ROOT / path).exists()} <= set(
            packed.namelist()
        )
    assert wheel.name.startswith(f"tacitrec-{SDK_VERSION}-py3-none-any")

    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, site = shutil.which("python", path=scripts), make_site(tmp_path, world_bundle_path())
    pip = sys.executable, "-m", "pip", "--python", python
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        run(*pip, "uninstall", "--yes", "tacitrec", cwd=tmp_path)
        run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source, cwd=tmp_path)
        assert run(python, "-c", APP, site.folder, cwd=tmp_path).stdout == "5 True True\n"

    command = shutil.which("tacitrec", path=scripts)
    assert len(run(command, "recommend", world_bundle_path(), cwd=tmp_path).stdout.splitlines()) == 11
    for arguments in (["train", "events.csv", "--out", "b"], ["demo"], ["serve", "--site", site.folder]):
        refused = run(command, *arguments, cwd=tmp_path, check=False)
        assert refused.returncode == 1
        assert refused.stderr.splitlines()[-1].endswith('pip install ".[server]"')


def test_the_newest_accountant_that_the_server_accepts_agrees_with_the_tested_libraries():
    """It caps what it needs, and pip meets a cap by downgrading everything else, torch included."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (wanted,) = (each for each in extras["server"] if each.startswith("dp-accounting"))
    options = "--dry-run", "--no-deps", "--ignore-installed", "--quiet", "--report", "-"
    report = json.loads(run(sys.executable, "-m", "pip", "install", *options, wanted, cwd=ROOT).stdout)
    needs = [Requirement(each) for each in report["install"][0]["metadata"]["requires_dist"]]
    assert [str(each) for each in needs if not each.marker and version(each.name) not in each.specifier] == []
