"""The guide's recipes, run as they are written, on small made-up files."""

import random
import re
import shlex
import time
from pathlib import Path

import pytest

from bundles import ROOT
from tacitrec_server.commands._main import main
from tacitrec_server.data.csv_output import csv_bytes

HOUR = 3600


@pytest.fixture(autouse=True)
def in_a_folder_with_a_site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not main(["init", "--site", "site", "--keys", "keys"])


def write(name, header, rows):
    Path(name).write_bytes(csv_bytes(header.split(), rows))


def follow(heading):
    """The names that the recipe's Python leaves."""
    guide, names = (ROOT / "docs/guide/recipes.md").read_text("utf-8"), {}
    section = guide.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", section):
        if language == "toml":
            Path(text.split()[1]).write_text(text)
        elif language == "sh":
            for line in text.splitlines():
                assert not main(shlex.split(line)[1:]), line
        else:
            exec(text, names)
    return names


def ids(page):
    return [item.item_id for item in page]


def test_the_shop():
    """Too few customers to train on, which keeps it quick: it ranks by aisle."""
    aisles = ["pasta tomatoes basil olives", "coffee milk sugar filters", "tea teapot kettle honey"]
    aisles = [each.split() for each in [*aisles, "soap sponge bleach mop"]]
    products = [
        (name, name.title(), aisle[0] + "|sale" * (name == "soap"), 45 if name == "kettle" else 5)
        for aisle in aisles
        for name in aisle
    ]
    write("products.csv", "item title tags price", products)
    rng, orders = random.Random(0), []
    for user in range(20):
        for moment in rng.sample(range(1_700_000_000, 1_710_000_000, HOUR), 3):
            orders += [(f"u{user}", name, moment) for name in rng.sample(rng.choice(aisles), 3)]
    write("orders.csv", "user item time", orders)
    made = follow("A shop")
    assert ids(made["buy_again"]) == ["coffee"]
    feed = made["feed"]
    assert (feed[2].item_id, feed[2].reason.kind) == ("teapot", "promoted") and "coffee" not in ids(feed)
    assert set(ids(made["at_checkout"])[:2]) == {"basil", "olives"}
    assert ids(made["results"]) == ["tea", "teapot"]


def test_the_news_feed():
    now, rng = int(time.time()), random.Random(0)
    articles = [
        (f"{desk}-{n}", f"{desk.title()} story {n}", desk)
        for desk in ("sport", "city", "arts")
        for n in range(12)
    ]
    breaking = [("storm-warning", "Storm", "city"), ("final", "Final", "sport")]
    write("articles.csv", "item title tags", articles + breaking)
    clicks = [
        (f"u{user}", article, now - rng.randrange(30 * HOUR, 60 * HOUR))
        for user in range(1000)
        for article, *_ in rng.sample(articles, 6)
    ]
    recent = [
        (f"u{user}", article, now - rng.randrange(HOUR))
        for user in range(1000)
        for article in ("final", rng.choice(articles)[0])
    ]
    write("clicks.csv", "user item time", clicks + recent)
    made = follow("A news feed")
    assert ids(made["most_read"])[0] == "final" and ids(made["front"])[0] == "storm-warning"
    assert [item.tags[0] for item in made["sport"]] == ["sport"] * 5


def test_the_media_library():
    films = [
        ("cake-wars", "Cake Wars", "food", 0),
        ("moon-base", "Moon Base", "space", 7),
        ("moon-horror", "Moon Horror", "space", 18),
        ("red-planet", "Red Planet", "space", 7),
        ("moon-race", "Moon Race", "space", 12),
    ]
    write("films.csv", "item title tags age", films)
    made = follow("A media library")
    assert set(ids(made["for_you"])[:2]) == {"red-planet", "moon-race"} and len(made["for_you"]) == 3
    assert ids(made["watch_again"]) == ["moon-base"]
    assert ids(made["more_like_it"])[0] == "moon-race"
