import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from sites import catalog_of, files_of, make_site, tiny_bundle
from tacitrec import BundleError, Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import parse_contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

TRAINED, HOUR = 1_700_000_000, 3600
LEARNED = 20  # jazz-0 to crime-9. The vegan items had too few people


def trending_bundle(label="one", order=1, **changes):
    """When it was trained, 100 people had lately had jazz-0."""
    contents = parse_contents(tiny_bundle(label, min_support=5), "")[1]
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


def test_a_refresh_fades_the_old_counts_and_adds_the_new_without_torch(site, tmp_path):
    code = "import sys; from tacitrec_server.commands._main import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, *arguments(site, crowd("crime-3", 209, 4))]
    assert "trends now run to 2023-11-15 02:13" in subprocess.check_output(command, text=True)
    found = counts(site)
    assert (found["jazz-0"], found["crime-3"]) == (pytest.approx(50, abs=2), pytest.approx(200, abs=14))
    assert any(0 < found[f"jazz-{n}"] < 3 for n in range(1, 10))  # noise, where nobody came
    page = Ranker(site.device(tmp_path / "device").update(site.folder)).recommend([], 2, mode="trending")
    assert [item.item_id for item in page] == ["crime-3", "jazz-0"]


def test_the_same_events_again_change_nothing(site, capsys):
    refresh(site, crowd("crime-3", 200, 4))
    before = files_of(site.folder)
    assert refresh(site, crowd("crime-3", 200, 4)) == 0
    assert files_of(site.folder) == before
    assert "already run to 2023-11-15 02:13" in capsys.readouterr().err


def test_an_overlap_or_the_whole_log_counts_nothing_twice_and_a_person_once(site):
    early, first = crowd("jazz-0", 100, -1), crowd("crime-3", 200, 4)
    refresh(site, [*early, *first])
    again = [row for hour in (7, 7.5, 8) for row in crowd("crime-4", 200, hour)]
    refresh(site, [*early, *first, *again])
    found = counts(site)
    assert found["jazz-0"] == pytest.approx(25, abs=2)
    assert found["crime-3"] == pytest.approx(100, abs=8)
    assert found["crime-4"] == pytest.approx(200, abs=14)


def test_an_unlearned_item_needs_enough_people_and_a_new_one_can_trend_at_once(site, tmp_path):
    (tmp_path / "new.csv").write_text("item,title\nscoop,Scoop\nquiet,Quiet\n")
    few = [*crowd("vegan-1", 4, 1), *crowd("vegan-1", 4, 2), *crowd("quiet", 4, 2), *crowd("unlisted", 9, 2)]
    rows = [*crowd("scoop", 100, 3), *crowd("vegan-2", 3, -1, "early"), *crowd("vegan-2", 3, 2), *few]
    assert refresh(site, rows, tmp_path / "new.csv", "--withdraw", "jazz-0") == 0
    found = counts(site)
    assert found["scoop"] > 80 and found["vegan-2"] > 0
    assert found["vegan-1"] == found["quiet"] == found["vegan-3"] == 0
    site.catalog(catalog_of({"later": "jazz"}), restore=["jazz-0"])
    assert counts(site) == {**found, "later": 0}


def test_those_who_withdrew_leave_no_trace(site, tmp_path):
    other, rows = make_site(tmp_path, trending_bundle(), name="other"), crowd("crime-3", 80, 4)
    leaving = crowd("vegan-1", 9, 5)
    (tmp_path / "forget.txt").write_text("\n".join(user for user, _, _ in leaving))
    refresh(site, rows + leaving, "--forget", tmp_path / "forget.txt")
    refresh(other, rows)
    assert counts(site) == counts(other) and counts(site)["crime-3"] > 50


def test_accounts_that_act_together_share_a_vote(site, tmp_path):
    rng, other = np.random.default_rng(0), make_site(tmp_path, trending_bundle(), name="other")
    ids = [f"{tag}-{n}" for tag in ("jazz", "crime") for n in range(10)]
    rows = [(user, item, TRAINED + user) for user in range(1, 600) for item in rng.choice(ids, 3)]
    rows += [row for n in range(10) for row in crowd(f"vegan-{n}", 30, 0.1, "ring")]
    refresh(site, rows)
    refresh(other, rows, "--no-ring-defence")
    assert counts(site)["vegan-0"] == 0 and counts(other)["vegan-0"] > 20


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
    assert counts(site)["jazz-5"] < 3 < 50 < counts(site)["jazz-6"]


@pytest.mark.parametrize(
    ("rows", "code", "message"),
    [
        (crowd("jazz-1", 80, -2), 0, "have 0 contributors after that"),
        (crowd("jazz-1", 49, 2), 0, "A refresh needs 50"),
        (crowd("jazz-1", 80, 10**6), 0, "dated in the future"),
        ([row[:2] for row in crowd("jazz-1", 80, 2)], 1, "needs a time for each event"),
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
