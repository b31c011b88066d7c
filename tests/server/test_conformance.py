import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from bundles import ROOT, tags_contents, world_bundle, world_bundle_path
from tacitrec_server.cli import main
from tacitrec_server.conformance.questions import NOW
from tacitrec_server.scorers.rendering import format_1
from tacitrec_shared.format.contents import read_contents

NODE_EXAMPLE = ROOT / "examples" / "node"


def conformance(*arguments):
    return main(["conformance", *map(str, arguments)])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The sample world's bundle, with some items that expire and some that only have tags, and its cases."""
    folder, contents = tmp_path_factory.mktemp("conformance"), world_bundle()._contents
    catalog = contents.catalog.select([*contents.catalog.ids, *(f"rare-{n}" for n in range(40))])
    expires = [NOW + row if row % 9 == 0 else None for row in range(len(catalog))]
    catalog = replace(catalog, tags=[*contents.catalog.tags, *contents.catalog.tags[:40]], expires=expires)
    quality = replace(
        contents.tables["quality"], stored=contents.tables["quality"].stored[[*range(400), *range(40)]]
    )
    bundle, cases = folder / "model.bundle", folder / "cases.json"
    bundle.write_bytes(
        replace(contents, catalog=catalog, tables={**contents.tables, "quality": quality}).to_bytes()
    )
    assert conformance(bundle, "--out", cases) == 0
    return bundle, cases


def changed(cases, path, change):
    data = json.loads(cases.read_bytes())
    change(data)
    path.write_text(json.dumps(data))
    return path


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_both_backends_pass(files, backend, capsys):
    assert conformance(files[0], "--check", files[1], "--backend", backend) == 0
    assert "passes every case" in capsys.readouterr().out


def test_a_bundle_that_learned_nothing_has_cases_too(tmp_path):
    (tmp_path / "b").write_bytes(tags_contents({"a": ["x"], "b": ["x", "y"], "c": []}).to_bytes())
    assert conformance(tmp_path / "b", "--out", tmp_path / "cases.json") == 0
    assert conformance(tmp_path / "b", "--check", tmp_path / "cases.json") == 0


def test_each_kind_of_wrong_answer_is_caught(files, tmp_path, capsys):
    def spoil(data):
        data["cases"][1]["scores"]["values"][0] += 0.01
        data["cases"][2]["pages"][1]["item_ids"].reverse()
        data["cases"][3]["predictions"][0]["rating"] += 0.05
        data["random"][0]["uniform"][4] /= 2
        data["multileaving"][5]["credits"][0] += 1

    assert conformance(files[0], "--check", changed(files[1], tmp_path / "wrong.json", spoil)) == 1
    assert capsys.readouterr().out.splitlines() == [
        "three likes: the scores differ",
        "three dislikes: page 1, accurate, differs",
        "every action: the predictions' rating differs",
        "the random draws differ",
        "multileaving case 5 differs",
    ]


def test_the_wrong_file_is_named(files, capsys):
    assert conformance(world_bundle_path(), "--check", files[1]) == 1
    assert "is for the bundle" in capsys.readouterr().err
    assert conformance(files[0], "--check", files[0]) == 1
    assert "is not a case file" in capsys.readouterr().err


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_EXAMPLE / "node_modules").exists()),
    reason="needs: npm ci --prefix examples/node",
)
def test_the_node_example_passes_and_can_fail(files, tmp_path):
    def node(bundle, cases):
        return subprocess.run(
            ["node", NODE_EXAMPLE / "check.mjs", bundle, cases], capture_output=True, text=True
        )

    assert "newer than this reader" in node(*files).stderr
    bundle, cases = tmp_path / "format-1.bundle", tmp_path / "cases.json"
    bundle.write_bytes(format_1(read_contents(files[0])[1]).to_bytes())
    assert conformance(bundle, "--out", cases) == 0
    passed = node(bundle, cases)
    assert passed.returncode == 0, passed.stdout + passed.stderr
    wrong = changed(
        cases, tmp_path / "wrong.json", lambda data: data["cases"][1]["pages"][1]["item_ids"].reverse()
    )
    assert node(bundle, wrong).returncode == 1
