"""Situations that break other recommenders, at training time."""

import json

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.accounts.build import MOST_ACCOUNTS
from tacitrec_server.cli import main
from tacitrec_server.demo.world import generate
from tacitrec_server.model.encoder import HIDDEN
from tacitrec_shared.contents import read_contents


def train(events, items, out):
    assert main(["train", str(events), "--items", str(items), "--out", str(out)]) == 0
    return out


def test_twelve_users_get_a_plain_message_and_a_bundle_that_ranks_by_tags(tmp_path, capsys):
    path = train(*generate(users=12, ring=0).write(tmp_path), tmp_path / "out.bundle")
    assert "nothing learned is published" in capsys.readouterr().err
    bundle = Bundle.load(path)
    items = [bundle.item(item_id) for item_id in bundle.item_ids]
    assert not bundle.accounts and not any(item.popularity or item.quality for item in items)
    likes = [Event(item.item_id, "like") for item in items if "Thai" in item.tags][:3]
    assert all("Thai" in item.tags for item in Ranker(bundle).recommend(likes, 5, mode="accurate"))


def test_an_export_appended_twice_gives_the_same_bundle(tmp_path):
    events, items = generate(users=80, items=60, ring=0).write(tmp_path)
    once = train(events, items, tmp_path / "once.bundle")
    events.write_bytes(events.read_bytes() * 2)
    assert train(events, items, tmp_path / "twice.bundle").read_bytes() == once.read_bytes()
    assert read_contents(once)[1].scorer == "metacf"


def test_with_a_hundred_times_the_users_the_catalog_and_the_settings_cap_the_bundle(tmp_path):
    few, many = (
        read_contents(train(*generate(users=users, items=40, ring=0).write(tmp_path), tmp_path / "out"))[1]
        for users in (55, 5500)
    )
    longest = max(len(many.catalog) + 1 + len(many.tags), HIDDEN)
    assert many.tables.keys() == few.tables.keys()
    assert all(max(table.stored.shape) <= longest for table in many.tables.values())
    assert len(few.accounts) < len(many.accounts) <= MOST_ACCOUNTS and len(many.panel) <= 20
    assert len(json.dumps(many.card)) < 1.2 * len(json.dumps(few.card))
