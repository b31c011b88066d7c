"""`tacitrec catalog --events`."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from sites import before_each_write, catalog_of, files_of, make_site, tiny_bundle
from tacitrec import BundleError, Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.data.read_events import read_events
from tacitrec_server.nightly import refresh as by_hand
from tacitrec_server.privacy import budget
from tacitrec_server.release.listing import spending
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import parse_contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

TRAINED, HOUR = 1_700_000_000, 3600
LEARNED = 20  # jazz-0 to crime-9. The vegan items had too few people


def trending_bundle(label="one", order=1, card=None, **changes):
    """When it was trained, 100 people had lately had jazz-0."""
    contents = parse_contents(tiny_bundle(label, min_support=5, **card or {}), "")[1]
    ids = [*contents.catalog.ids[:LEARNED][::order], *contents.catalog.ids[LEARNED:]]
    counts = np.zeros((LEARNED, 3))
    counts[ids.index("jazz-0")] = 100
    tables = {**contents.tables, "popularity": Table.half(np.full(LEARNED, 0.1))}
    parts = {"catalog": contents.catalog.select(ids), "trends": Trends(TRAINED, 4 * HOUR, Table.half(counts))}
    return replace(contents, learned=LEARNED, tables=tables, **parts | changes).to_bytes()


def crowd(item, people, hour, name=None):
    """Each has the item once, in the minutes before that many hours after training."""
    return [(f"{name or item}/{n}", item, TRAINED + hour * HOUR - n) for n in range(people)]


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, trending_bundle())


def arguments(site, rows, *flags, header="user,item,time"):
    path = site.folder.with_name("recent.csv")
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return list(map(str, ["catalog", "--site", site.folder, "--keys", site.keys, "--events", path, *flags]))


def refresh(site, rows, *flags, **options):
    return main(arguments(site, rows, *flags, **options))


def counts(site):
    bundle = site.device(site.folder.with_name(f"{site.folder.name}-device")).update(site.folder)
    return dict(zip(bundle.item_ids, bundle._contents.recent.tolist(), strict=True))


def test_a_refresh_fades_the_old_counts_and_adds_the_new_once(site, tmp_path, capsys):
    rows = [*crowd("jazz-0", 100, -1), *crowd("crime-3", 200, 4)]
    assert refresh(site, rows) == 0 and "trends now run to 2023-11-15 02:" in capsys.readouterr().out
    found = counts(site)
    assert (found["jazz-0"], found["crime-3"]) == (pytest.approx(50, abs=5), pytest.approx(200, abs=14))
    page = Ranker(site.device(tmp_path / "device").update(site.folder)).recommend([], 2, mode="trending")
    assert [item.item_id for item in page] == ["crime-3", "jazz-0"]
    before = files_of(site.folder)
    assert refresh(site, rows) == 0 and files_of(site.folder) == before


def test_a_new_item_can_trend_at_once_and_one_that_few_have_had_cannot(site, tmp_path):
    (tmp_path / "new.csv").write_text("item,title\nscoop,Scoop\nquiet,Quiet\n")
    rows = [*crowd("scoop", 100, 3), *crowd("quiet", 4, 3), *crowd("unlisted", 9, 2)]
    assert refresh(site, rows, tmp_path / "new.csv", "--withdraw", "jazz-0") == 0
    assert counts(site)["scoop"] > 80 and counts(site)["quiet"] == 0


def test_a_private_sites_refresh_is_noised_and_charged_until_the_ceiling_refuses_it(tmp_path, capsys):
    site = make_site(tmp_path, trending_bundle(card={"epsilon": 4, "delta": 1e-5, "draw": "first"}))
    assert refresh(site, crowd("crime-3", 1500, 4)) == 0
    assert counts(site)["crime-3"] > 1000 and spending(site.folder).epsilon == pytest.approx(4.2, abs=0.01)
    assert refresh(site, crowd("crime-4", 3, 9), "--epsilon", 2) == 0
    assert counts(site)["crime-3"] > 1000 and spending(site.folder).epsilon > 4.7
    before = files_of(site.folder)
    assert refresh(site, crowd("crime-4", 1500, 9), "--epsilon", 7) == 1
    assert "`tacitrec release`" in capsys.readouterr().err and files_of(site.folder) == before


def test_a_year_of_calls_by_hand_leaves_room_for_two_models_and_is_heard_to_its_end(tmp_path):
    def model(draw):
        return trending_bundle(card={"epsilon": 4, "delta": 1e-5, "draw": draw})

    start = datetime.fromtimestamp(TRAINED, UTC)
    site = make_site(tmp_path, model("first"), now=start)
    events = read_events(Path(arguments(site, crowd("crime-3", 3, 4))[-1]))
    for days in [*range(20), *range(20, 365, 12)]:
        by_hand.refresh_trends(site.folder, site.keys, events, now=start + timedelta(days))
    site.publish(model("second"), now=start + timedelta(364))
    days = sorted((draw.time - TRAINED) / 86_400 for draw in spending(site.folder).draws.values())
    assert max(np.diff(days)) < 75 and spending(site.folder).epsilon <= 8


def test_noise_that_a_failed_call_leaves_in_the_site_is_paid_for(tmp_path):
    site = make_site(tmp_path, trending_bundle(card={"epsilon": 4, "delta": 1e-5, "draw": "first"}))

    def fail_after_the_trends():
        if any(site.folder.glob("targets/*.trends")):
            raise OSError("no space")

    with before_each_write(fail_after_the_trends):
        assert refresh(site, crowd("crime-3", 1500, 4)) == 1
    assert len(spending(site.folder).draws) == 2


def test_a_refresh_costs_a_person_no_more_than_the_ledger_says(tmp_path, monkeypatch):
    site, heard = (
        make_site(tmp_path, trending_bundle(card={"epsilon": 4, "delta": 1e-5, "draw": "first"})),
        [],
    )
    # The one person is heard as a crowd.
    monkeypatch.setattr(
        budget, "with_noise", lambda totals, sigma: heard.append(totals / sigma) or totals * 9999
    )
    assert refresh(site, crowd("crime-3", 1, 4)) == 0
    (cost,) = (draw.cost for name, draw in spending(site.folder).draws.items() if name != "first")
    assert 0.8 * cost < sum((each**2).sum() for each in heard) <= cost


def test_a_private_bundle_that_is_no_longer_live_gets_no_counts_without_noise(tmp_path):
    site = make_site(tmp_path, trending_bundle(card={"epsilon": 4, "delta": 1e-5}), trending_bundle("plain"))
    refresh(site, crowd("crime-3", 200, 4))
    site.rollback()
    assert counts(site)["crime-3"] == 0


def test_those_who_withdrew_leave_no_trace(site, tmp_path):
    other, rows = make_site(tmp_path, trending_bundle(), name="other"), crowd("crime-3", 80, 4)
    leaving = crowd("vegan-1", 9, 5)
    (tmp_path / "forget.txt").write_text("\n".join(user for user, _, _ in leaving))
    refresh(site, rows + leaving, "--forget", tmp_path / "forget.txt")
    refresh(other, rows)
    assert counts(site) == counts(other) and counts(site)["crime-3"] > 50


def test_a_rollout_and_a_rollback_get_the_same_numbers_in_their_own_rows(site):
    site.publish(trending_bundle("two", order=-1))
    refresh(site, crowd("crime-3", 200, 4))
    found = counts(site)
    site.rollback()
    assert counts(site) == found and list(counts(site)) != list(found)


def test_a_few_hours_are_read_on_the_bundles_scale_and_actions(tmp_path):
    site = make_site(tmp_path, trending_bundle(feedback=Feedback("stars", 1, 10, 7, {"share": 2})))
    rows = [(*row, 5, "") for row in crowd("jazz-5", 80, 1)] + [
        (*row, "", "share") for row in crowd("jazz-6", 80, 1)
    ]
    assert refresh(site, rows, header="user,item,time,rating,action") == 0
    assert counts(site)["jazz-5"] < 45 < 70 < counts(site)["jazz-6"]


@pytest.mark.parametrize(
    ("rows", "code", "message"),
    [
        (crowd("jazz-1", 80, -2), 0, "too few people have later events"),
        (crowd("jazz-1", 3, 2), 0, "too few people have later events"),
        (crowd("jazz-1", 80, 10**6), 0, "too few people have later events"),
        ([row[:2] for row in crowd("jazz-1", 80, 2)], 1, "the events need times"),
        (crowd("sku-1", 80, 2), 1, "none of the events' items"),
    ],
)
def test_events_that_cannot_be_used_say_why_and_change_nothing(site, capsys, rows, code, message):
    before = files_of(site.folder)
    assert refresh(site, rows, header=",".join(["user", "item", "time"][: len(rows[0])])) == code
    assert message in capsys.readouterr().err
    assert files_of(site.folder) == before


def test_a_bundle_with_no_trends_says_so(tmp_path, capsys):
    assert refresh(make_site(tmp_path, "one"), crowd("jazz-1", 80, 2)) == 1
    assert "no trends to refresh" in capsys.readouterr().err


def test_a_device_refuses_trends_for_more_items_than_it_has(site):
    contents = release.current_bundle(site.folder)._contents
    trends = replace(contents.trends, counts=Table.half(np.ones((31, 3))))
    with pytest.raises(BundleError, match="do not fit"):
        CatalogUpdate("b", 1, catalog_of({}), frozenset(), trends).applied(contents)
