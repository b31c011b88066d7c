"""Today's SDK ranks as release 438dfdb did, on a bundle of each kind that the release made.

That release's code wrote all of compatibility/, which is never made again: the cases by `tacitrec
conformance`, and the pages by `answers.py`. The bundles come from the sample world. The "tags" one was
trained on too few contributors to learn from, and the "lists" one was imported.
"""

import gzip
import json
from pathlib import Path

import pytest

from answers import answers
from tacitrec import Bundle, Ranker
from tacitrec_server.commands._main import main

FOLDER = Path(__file__).parent / "compatibility"
BUNDLES = {
    "metacf": FOLDER.parent / "released/format-1/model.bundle",
    "tags": FOLDER / "tags.bundle",
    "lists": FOLDER / "lists.bundle",
}
pytestmark = [
    pytest.mark.parametrize("backend", ["numpy", "onnxruntime"]),
    pytest.mark.parametrize("kind", BUNDLES),
]


def test_the_releases_conformance_cases_pass(kind, backend, tmp_path, capsys):
    cases = tmp_path / "cases.json"
    cases.write_bytes(gzip.decompress((FOLDER / f"{kind}.cases.json.gz").read_bytes()))
    status = main(["conformance", str(BUNDLES[kind]), "--check", str(cases), "--backend", backend])
    assert status == 0, capsys.readouterr()


def test_ask_discover_similar_and_rerank_give_the_releases_pages(kind, backend):
    before = json.loads((FOLDER / f"{kind}.pages.json").read_bytes())
    now = answers(Ranker(Bundle.load(BUNDLES[kind]), backend))
    assert now.keys() == before.keys()
    for name, page in before.items():
        # The release also cited likes that did not account for the item. Those citations alone may go.
        reasons = zip(page["reasons"], now[name]["reasons"], strict=True)
        page["reasons"] = [new if old[0] == "history" and new[1] is None else old for old, new in reasons]
        assert now[name] == page | {"scores": pytest.approx(page["scores"], rel=1e-4, abs=1e-4)}, name
