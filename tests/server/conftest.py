import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from bundles import ROOT

FIRST_RELEASE = "438dfdb"
APP = """
import json, sys, tacitrec
from tacitrec import Event, Ranker, Updater
from tacitrec_shared.archive import FORMAT
assert FORMAT == 1
for line in sys.stdin:
    asked = json.loads(line)
    updater = Updater(asked["folder"], asked["root"])
    bundle = updater.update(asked["url"])
    history = [Event(item_id, "like") for item_id in asked["likes"]]
    page = Ranker(bundle, "numpy").recommend(history, asked["k"], mode="accurate", where=asked["where"])
    found = {"ids": [item.item_id for item in page], "personal": page.personalized}
    print(json.dumps({"release": updater.release().number, **found}), flush=True)
"""


@pytest.fixture(scope="session")
def old_app(tmp_path_factory):
    """Each call updates a device that runs the first release's code, and gives its page."""
    command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "device_sdk", "shared"]
    try:
        packed = subprocess.run(command, check=True, capture_output=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and the commit {FIRST_RELEASE} in its history")
    code = tmp_path_factory.mktemp("first-release")
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(code, filter="data")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(code / "device_sdk"), str(code / "shared")])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", APP], cwd=code, env=env, text=True, **pipes) as app:

        def ask(site, folder, url=None, likes=(), k=10, where=None):
            places = {"folder": folder, "root": site.folder / "root.json", "url": url or site.folder}
            asked = {**places, "likes": likes, "k": k, "where": where}
            print(json.dumps(asked, default=str), file=app.stdin, flush=True)
            return json.loads(app.stdout.readline())

        yield ask
