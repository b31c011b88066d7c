"""What a device must fetch as a site changes, and that it then has just what was published."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from javascript.apps import in_node
from sites import catalog_of, files_of, make_site
from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

NOW = datetime.now(UTC).replace(microsecond=0)


def shop(count):
    """Items with titles, image links that do not compress, prices and stock."""
    rng = np.random.default_rng(0)
    ids = [f"sku-{n}" for n in range(count)]
    columns = {
        "image": [f"https://example.com/{rng.bytes(16).hex()}.jpg" for _ in ids],
        "price": (rng.integers(100, 20_000, count) / 100).tolist(),
        "stock": [True] * count,
    }
    titles = [rng.bytes(10).hex() for _ in ids]
    return Catalog(ids, titles, [(f"tag-{n % 40}",) for n in range(count)], [None] * count, columns)


def with_cells(catalog, name, rows, values):
    cells = list(catalog.columns[name])
    for row, value in zip(rows, values, strict=False):
        cells[row] = value
    return replace(catalog, columns={**catalog.columns, name: cells})


def contents_of(catalog, model=0, learned=None, night=None, **card):
    """The `model` seeds the weights, and the rows unless they are `learned`. The `night` seeds trends."""
    rng = np.random.default_rng(model)
    if learned is None:
        learned = [f"sku-{n}" for n in rng.permutation(len(catalog))[: len(catalog) // 2]]
    catalog = catalog.select(list(dict.fromkeys([*learned, *catalog.ids])))
    tables = {
        "popularity": Table.half(np.sort(rng.random(len(learned)))[::-1]),
        "quality": Table.quantized(np.zeros(len(catalog))),
        "neighbours": Table.indices(rng.integers(0, 1000, 10 * len(learned) + 1)),
    }
    trends = None
    if night is not None:
        rates = 400 / np.arange(1, len(learned) + 1)[:, None] * [0.25, 1, 6]
        trends = Trends(
            NOW.timestamp() + night, 86_400, Table.half(np.random.default_rng(night).gamma(rates))
        )
    return Contents(catalog, Feedback(), len(learned), "tags", tables, card=card, trends=trends)


def give(site, contents, **options):
    return release.publish_contents(contents, site.folder, site.keys, **options)


class Device:
    def __init__(self, site, folder):
        self._site, self._requests = site, []
        self._updater = site.device(folder, on_request=lambda *request: self._requests.append(request))

    def update(self):
        """The bytes that it fetches, metadata included."""
        self._requests.clear()
        self.bundle = self._updater.update(self._site.folder)
        self.kinds = {url.rpartition(".")[2] for url, _ in self._requests} - {"json", "parts"}
        return sum(size for _, size in self._requests)

    def shown(self):
        self.update()
        return {item.item_id for item in Ranker(self.bundle).recommend([], 1000, mode="quality")}


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path)


@pytest.fixture
def device(site, tmp_path):
    return Device(site, tmp_path / "device")


def test_a_day_of_prices_is_small_and_an_absent_device_pays_no_more_than_a_new_one(site, device, tmp_path):
    catalog, rng, absent, total = shop(5000), np.random.default_rng(1), Device(site, tmp_path / "absent"), 0
    give(site, contents_of(catalog))
    first = device.update()
    absent.update()
    for _ in range(24):
        rows = rng.choice(5000, 100, replace=False)
        prices = (rng.integers(100, 20_000, 100) / 100).tolist()
        catalog = with_cells(catalog, "price", rows, prices)
        site.catalog(replace(Catalog.of_ids([catalog.ids[row] for row in rows]), columns={"price": prices}))
        total += device.update()
    assert total < 150_000
    assert [device.bundle.item(each).columns["price"] for each in catalog.ids] == catalog.columns["price"]
    assert absent.update() < 20_000 < Device(site, tmp_path / "new").update() < first + 20_000


def test_a_night_of_trends_and_stock_sends_neither_the_model_nor_the_titles(site, device):
    catalog = shop(5000)
    for model in range(5):  # so that the metadata lists as many releases as it ever does
        give(site, contents_of(catalog.view(np.arange(5000 if model == 4 else 10)), model, night=0))
    device.update()
    contents = contents_of(with_cells(catalog, "stock", range(0, 5000, 100), [False] * 50), 4, night=1)
    done = give(site, contents)
    assert done.download < device.update() < 10_000 and device.kinds == {"items", "trends"}
    assert (done.is_new, done.release.number) == (False, 5)
    assert device.bundle.item("sku-100").columns["stock"] is False
    given_counts, held = contents.trends.padded(5000), device.bundle._contents.trends.padded(5000)
    assert (abs(held - given_counts) <= np.sqrt(given_counts) / 2 + 0.07).all()
    before = files_of(site.folder)
    assert give(site, contents).download == 0 and files_of(site.folder) == before


def test_a_new_model_does_not_send_the_catalog_again_and_a_new_card_sends_only_itself(site, device):
    catalog = shop(1000)
    give(site, contents_of(catalog))
    device.update()
    assert give(site, contents := contents_of(catalog, model=1)).is_new
    device.update()
    assert device.kinds == {"model", "order"} and list(device.bundle.item_ids) == contents.catalog.ids
    assert not give(site, contents_of(catalog, model=1, people=7)).is_new
    device.update()
    assert device.kinds == {"card"} and device.bundle.card == {"people": 7}


def test_a_dropped_column_and_a_retired_models_items_leave_no_trace_in_what_devices_fetch(
    site, device, tmp_path
):
    def fetched():
        device.update()
        return b"".join(path.read_bytes() for path in (tmp_path / "device").rglob("*.items"))

    catalog = shop(400)
    give(site, contents_of(catalog))
    whole = len(fetched())
    give(site, contents_of(catalog := replace(catalog, columns={"price": catalog.columns["price"]})))
    assert (without_links := len(fetched())) < whole / 2
    give(site, contents_of(catalog.view(np.arange(300)), model=1), retire=True)
    assert len(fetched()) < 0.85 * without_links and len(release.releases(site.folder)) == 1


def test_only_the_given_items_are_shown_in_any_release(site, device):
    catalog, learned = shop(6), ["sku-0", "sku-1"]
    give(site, contents_of(catalog, 0, learned))
    give(site, contents_of(catalog, 1, learned))
    site.catalog(catalog_of({"sku-2": "edited", "sku-3": "edited"}))
    give(site, contents_of(catalog.select(["sku-0", "sku-3", "sku-4"]), 1, learned), hidden={"sku-1"})
    assert device.shown() == {"sku-0", "sku-3", "sku-4"} and device.bundle.item("sku-3").tags == ("edited",)
    site.rollback()
    assert device.shown() == {"sku-0", "sku-3", "sku-4"}
    done = give(site, contents_of(catalog, 1, learned))
    assert done.release.rolled_back and device.shown() == set(catalog.ids)


@pytest.mark.parametrize(("file_age", "price"), [(-60, 3), (60, 2)])
def test_edits_outlast_the_nights_unless_a_newer_file_changes_the_same_cell(site, device, file_age, price):
    catalog, said = shop(4), []
    give(site, contents_of(catalog), now=NOW)
    site.catalog(catalog_of({"sku-0": "", "sku-1": "", "new": "x"}, price=[2.0, 2.0, 2.0]), now=NOW)
    catalog = with_cells(catalog, "price", [0, 2], [3.0, 3.0])
    for model in (0, 1, 1):
        give(site, contents_of(catalog, model), items_time=NOW.timestamp() - file_age, progress=said.append)
        device.update()
        prices = [device.bundle.item(each).columns["price"] for each in ("sku-0", "sku-1", "sku-2", "new")]
        assert prices == [price, 2, 3, 2]
    assert len(said) == (price == 2)


def test_counts_with_no_guarantee_never_reach_a_release_that_states_one(site):
    give(site, contents_of(shop(10), 0, night=0, epsilon=4, delta=1e-6))
    give(site, contents_of(shop(10), 1, night=1))
    site.rollback()
    assert release.current_bundle(site.folder)._contents.trends.as_of == NOW.timestamp()


@pytest.mark.parametrize("next_run", ["resign", "publish"])
def test_a_rollout_that_began_with_the_clock_a_year_ahead_counts_from_the_next_run(site, device, next_run):
    give(site, contents_of(shop(4)), now=NOW)
    contents = contents_of(shop(4), model=1)
    give(site, contents, rollout=10, now=NOW + timedelta(365))
    if next_run == "resign":
        release.resign(site.folder, site.keys, now=NOW)
    else:
        give(site, contents, rollout=10, now=NOW)
    newest = release.releases(site.folder)[-1]
    assert (newest.published, newest.expires, newest.rollout) == (NOW, NOW + timedelta(7), 10)
    assert give(site, contents, now=NOW).release.share == 100 and device.shown()


def test_both_sdks_hold_just_what_was_published_after_each_random_night(site, device, tmp_path):
    rng, every, cells = np.random.default_rng(0), shop(450), [None, True, 1.0, 2.5, "é", ("x", "y")]
    rows, most_layers = dict.fromkeys(range(400), (1.0, None)), 0
    with in_node(tmp_path) as app:
        app.open(tmp_path / "javascript", site.root)
        for night in range(12):
            changed = rng.choice(450, [300, 3, 40, 1][night % 4]).tolist()
            rows |= {row: (cells[rng.integers(6)], cells[rng.integers(6)]) for row in changed}
            rows = {row: each for row, each in rows.items() if row not in changed[::5]}
            catalog = every.take(np.array(list(rows)))
            columns = dict(
                zip("pq" if 2 < night < 9 else "p", zip(*rows.values(), strict=True), strict=False)
            )
            catalog = replace(catalog, columns={"image": catalog.columns["image"], **columns})
            learned = [f"sku-{n + night // 5}" for n in range(0, 400, 20)]
            give(site, contents_of(catalog, night // 5, learned), hidden=set(learned) - set(catalog.ids))
            assert device.shown() == set(catalog.ids)
            assert repr(device.bundle._contents.catalog.select(catalog.ids)) == repr(
                catalog.select(catalog.ids)
            )
            most_layers = max(most_layers, len(list((tmp_path / "device").rglob("*.items"))))
            with site.serve() as server:
                code = "const bundle = await rec.update(url); return ids.map((id) => bundle.item(id))"
                theirs = app(code, url=server.url, ids=catalog.ids)
            ours = map(device.bundle.item, catalog.ids)
            assert [(each["title"], each["columns"]) for each in theirs] == [
                (it.title, it.columns) for it in ours
            ]
            assert set(app.page(1000, mode="quality")) == set(catalog.ids)
    assert most_layers > 2
