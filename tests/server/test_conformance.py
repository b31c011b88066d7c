import json
from dataclasses import replace

import pytest

from bundles import tags_contents, world_bundle, world_bundle_path
from conformance.parts import PARTS
from conformance.questions import NOW
from tacitrec_server.commands._main import main


def conformance(*arguments):
    """The parts besides ranking have tests of their own."""
    return main(["conformance", *map(str, arguments), *(f"--without={name}" for name in PARTS)])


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
        data["cases"][2]["pages"][0]["item_ids"].reverse()
        data["cases"][3]["predictions"][0]["rating"] += 0.05
        data["random"][0]["uniform"][4] /= 2
        data["multileaving"][5]["credits"][0] += 1
        calls = data["calls"]["calls"]
        page = calls[2]["page"]
        tied = next(call for call in calls if (call["page"] or {}).get("mode") == "quality")
        tied["page"] |= {"tolerance": 100, "item_ids": tied["page"]["item_ids"][::-1]}
        data["calls"]["calls"] = [
            calls[2],
            calls[2] | {"page": page | {"item_ids": page["item_ids"][::-1]}},
            tied,
            calls[2] | {"page": page | {"personalized": False}},
            calls[2]
            | {"page": page | {"reasons": [[*each[:1], "?", *each[2:]] for each in page["reasons"]]}},
            calls[2] | {"page": page | {"uncertainties": [each + 0.01 for each in page["uncertainties"]]}},
            calls[2] | {"page": None},
            calls[-1] | {"page": page},
        ]
        data["later"] = []

    assert conformance(files[0], "--check", changed(files[1], tmp_path / "wrong.json", spoil)) == 1
    assert capsys.readouterr().out.splitlines() == [
        "three likes: the scores differ",
        "three dislikes: page 0, accurate, differs",
        "every action: the predictions' rating differs",
        "the random draws differ",
        "multileaving case 5 differs",
        "call 1, recommend: the items or their scores differ",
        "call 2, recommend: the items or their scores differ",
        "call 3, recommend: the mode differs, or whether it is personalized",
        "call 4, recommend: a reason differs",
        "call 5, recommend: an uncertainty differs",
        "call 6, recommend: it is not refused",
        "call 7, rerank: it is refused",
        "the part 'later' is unknown to this version",
    ]


def test_the_wrong_file_is_named(files, capsys):
    assert conformance(world_bundle_path(), "--check", files[1]) == 1
    assert "is for the bundle" in capsys.readouterr().err
    assert conformance(files[0], "--check", files[0]) == 1
    assert "is not a case file" in capsys.readouterr().err


def test_the_calls_reach_every_mode_and_the_reasons_that_go_with_them(files):
    pages = [call["page"] for call in json.loads(files[1].read_bytes())["calls"]["calls"] if call["page"]]
    assert {page["mode"] for page in pages} == {*world_bundle().modes, "ask", "similar", "rerank"}
    reasons = [reason for page in pages for reason in page["reasons"]]
    kinds = {"history", "tags", "again", "account", "panel", "little_known", "quality", "popular", "similar"}
    assert {kind for kind, *_ in reasons} >= {*kinds, "explore", "question", "promoted", "unknown"}
    habits = {"You buy this about every 2 months", "You come back to this about every 3 days"}
    assert {text for _, text, *_ in reasons} >= habits
