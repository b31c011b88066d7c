import json
import re

import pytest

from bundles import tags_contents, world_bundle, world_bundle_path
from tacitrec_server.commands._main import main


@pytest.fixture
def inspect(capsys):
    return lambda path, *flags: (main(["inspect", str(path), *flags]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("card", "said", "unsaid"),
    [
        ({"epsilon": 4.0, "delta": 1e-5}, "each person's whole history", "protects nobody"),
        ({"epsilon": 4.0, "delta": 1e-5, "helpfulness": True}, "Not covered +the votes", "protects nobody"),
        ({"epsilon": "off"}, "protects nobody", "whole history"),
        ({"privacy": 0.5}, "protects nobody", "whole history"),
        ({"from_catalog_alone": True}, "No event was read", "protects nobody"),
    ],
)
def test_the_card_says_plainly_whom_the_bundle_protects(inspect, tmp_path, card, said, unsaid):
    (tmp_path / "b").write_bytes(tags_contents({"a": ["x"]}, card=card).to_bytes())
    code, out, _ = inspect(tmp_path / "b")
    assert code == 0 and re.search(said, out) and unsaid not in out


def test_json_has_the_whole_card(inspect):
    found = json.loads(inspect(world_bundle_path(), "--json")[1])
    assert found["card"] == world_bundle().card
    assert (found["id"], found["items"]) == (world_bundle().id, 400)


@pytest.mark.parametrize("audit", [None, 7, "\x1b[2J", {"membership": {"auc": {"value": "x"}}}])
def test_a_strangers_card_is_shown_as_text_whatever_it_holds(inspect, tmp_path, audit):
    card = {"\x1b]0;x\x07": ["a", {"b": 1}], "contributors": "many\nAudit", "audit": audit}
    (tmp_path / "odd.bundle").write_bytes(tags_contents({"a": ["x"]}, card=card).to_bytes())
    code, out, _ = inspect(tmp_path / "odd.bundle")
    assert code == 0
    assert "\x1b" not in out
    assert out.splitlines().count("Audit") == 0
    assert '["a", {"b": 1}]' in out


def test_a_damaged_bundle_gets_one_message(inspect, tmp_path):
    (tmp_path / "cut.bundle").write_bytes(world_bundle_path().read_bytes()[:-100])
    code, out, err = inspect(tmp_path / "cut.bundle")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "cut.bundle is damaged" in err
