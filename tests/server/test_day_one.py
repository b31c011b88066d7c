"""`train --items` with no events."""

import json

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.commands._main import main

ITEMS = """item,title,tags
mug-red,Red enamel mug,
lamp,Brass desk lamp,lighting
mug-blue,Blue enamel mug,
rug,Wool rug,
bulb,Warm bulb,lighting
"""


def train(tmp_path, config=""):
    items, out, settings = (tmp_path / name for name in ("items.csv", "model.bundle", "config.toml"))
    items.write_text(ITEMS)
    settings.write_text(config)
    return main(["train", "--items", str(items), "--config", str(settings), "--out", str(out)]), out


def test_pages_are_personal_by_titles_and_tags_under_the_operators_settings(tmp_path, capsys):
    status, out = train(tmp_path, 'hiding_actions = ["order"]\n[actions]\norder = 2')
    assert not status and "There are no events" in capsys.readouterr().err
    ranker = Ranker(Bundle.load(out))
    for had, expected in (("mug-red", "mug-blue"), ("lamp", "bulb")):
        page = ranker.recommend([Event(had, "order")], 5)
        assert page.personalized and len(page) == 4
        assert (page[0].item_id, page[0].reason.item_id) == (expected, had)
    assert len(ranker.recommend([Event("lamp", "click")], 5)) == 5

    liked = ["recommend", str(out), "--like", "lamp", "--like", "mug-red", "-k", "2", "--json"]
    for flags, expected in ((["--basket"], {"bulb", "mug-blue"}), (["--again", "only"], set())):
        main([*liked, *flags])
        assert {item["item_id"] for item in json.loads(capsys.readouterr().out)} == expected


def test_it_needs_items_and_hiding_actions_that_have_a_weight(tmp_path, capsys):
    assert main(["train", "--out", str(tmp_path / "model.bundle")]) == 1
    assert "--items alone" in capsys.readouterr().err
    assert train(tmp_path, 'hiding_actions = ["purchse"]')[0] == 1
    assert "'purchse', which has no weight" in capsys.readouterr().err
