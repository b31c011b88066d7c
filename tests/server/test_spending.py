"""Releases add up."""

import shutil
from dataclasses import replace

import pytest

from private import DAY, END, crowd, seed_noise, trained
from sites import files_of, make_site, tiny_bundle
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.privacy.guarantee import Guarantee, epsilon_of
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.listing import spending
from tacitrec_server.release.repository import Repository
from tacitrec_server.web.app import create_app

LATER = [(user, "vegan-19", 5, time) for user, _, _, time in crowd(900, 1, END + 9 * DAY, 5)]


def total(*epsilons):
    return pytest.approx(epsilon_of(sum(Guarantee(each).mu ** 2 for each in epsilons) ** 0.5, 1e-5))


@pytest.fixture
def first(monkeypatch):
    seed_noise(monkeypatch)
    return trained(crowd(600), 4)


@pytest.fixture
def site(tmp_path, first):
    return make_site(tmp_path, first.to_bytes())


def command(site, *words):
    return main([*map(str, words), "--site", str(site.folder), "--keys", str(site.keys)])


def publish(site, packed, *flags):
    (path := site.folder.with_name("next.bundle")).write_bytes(packed)
    return command(site, "publish", path, *flags)


def refresh(site, rows, *flags):
    lines = "".join(f"{user},{item},{stars},{time:.0f}\n" for user, item, stars, time in rows)
    (path := site.folder.with_name("recent.csv")).write_text("user,item,rating,time\n" + lines)
    return command(site, "catalog", "--events", path, *flags)


def test_each_training_counts_once_and_for_ever(site, first, capsys):
    assert publish(site, first.to_bytes()) == publish(site, first.to_bytes(copy="2")) == 0
    assert "Privacy spent in all: ε = 4 at δ = 1e-05, by 1 private release." in capsys.readouterr().out
    assert publish(site, trained(crowd(12), 2).to_bytes()) == command(site, "rollback") == 0
    assert publish(site, trained(crowd(12), 1, forget=["u00001"]).to_bytes()) == 0
    assert len(release.releases(site.folder)) == 1 and spending(site.folder).epsilon == total(4, 2, 1)
    capsys.readouterr()
    assert main(["releases", "--site", str(site.folder)]) == 0
    assert "ε = 4.82 at δ = 1e-05, by 3 private" in capsys.readouterr().out


def test_a_ceiling_holds_until_it_is_lifted(site, first, capsys):
    assert publish(site, first.to_bytes(), "--ceiling", 5) == 0
    before, second = files_of(site.folder), trained(crowd(12), 4).to_bytes()
    assert publish(site, second) and refresh(site, LATER, "--epsilon", 4)
    assert capsys.readouterr().err.count("past its ceiling of 5") == 2
    assert publish(site, tiny_bundle("plain")) and "has no bound" in capsys.readouterr().err
    assert publish(site, second, "--ceiling", "nan") and files_of(site.folder) == before
    assert publish(site, second, "--ceiling", "inf") == 0
    assert (spending(site.folder).epsilon, spending(site.folder).ceiling) == (total(4, 4), None)


def test_a_release_without_epsilon_voids_the_total_for_good(site, capsys):
    assert publish(site, tiny_bundle("plain")) == publish(site, trained(crowd(12), 4).to_bytes()) == 0
    shown = capsys.readouterr().out
    assert shown.count("No privacy guarantee holds") == 2 and "times in 100" not in shown


def test_a_refresh_spends_budget_or_is_refused(site, capsys):
    before = files_of(site.folder)
    assert refresh(site, LATER) and "with --epsilon" in capsys.readouterr().err
    assert refresh(site, LATER, "--epsilon", 2, "--scale", 0, 5) and files_of(site.folder) == before
    assert refresh(site, LATER, "--epsilon", 2) == 0
    contents = release.current_bundle(site.folder)._contents
    assert contents.catalog.ids[contents.recent.argmax()] == "vegan-19" and contents.trends.as_of > END
    assert refresh(site, LATER[:9], "--epsilon", 1) == 0
    assert "the trends stay as they are, and the budget is spent" in capsys.readouterr().err
    assert refresh(site, [(*row[:3], 9e9) for row in LATER[:9]], "--epsilon", 1) == 0  # all in the future
    assert spending(site.folder).epsilon == total(4, 2, 1, 1)


def test_a_private_bundle_that_is_no_longer_live_gets_no_weaker_counts(site, first):
    assert publish(site, replace(first, card={"min_support": 5}).to_bytes()) == refresh(site, LATER) == 0
    assert release.current_bundle(site.folder)._contents.trends.as_of > END
    assert command(site, "rollback") == 0
    assert release.current_bundle(site.folder)._contents.trends.as_of == first.trends.as_of


def test_the_total_outlives_the_site_and_a_lost_ledger_voids_it(site):
    shutil.rmtree(site.folder)
    assert command(site, "repair") == 0
    assert (spending(site.folder).epsilon, spending(site.folder).void) == (total(4), "")
    for path in (*site.keys.glob("site-*.json"), *site.folder.rglob("*ledger.json")):
        path.unlink()
    assert command(site, "repair") == 0 and spending(site.folder).void


def test_a_site_from_before_the_budget_has_no_total(site):
    index = ReleaseIndex(Repository(site.folder))
    index.load_ledger('{"last_number": 1}')
    assert index.spending.void


def test_the_operators_page_states_the_bundles_guarantee_and_the_total(site):
    page = create_app(site.folder, page=True).test_client().get("/").text
    assert "Differential privacy" in page and "Privacy spent in all: ε = 4" in page


def test_a_bundle_from_the_catalog_alone_costs_nothing(site, tmp_path):
    (items := tmp_path / "items.csv").write_text("item,title\na,Apples\n")
    assert main(["train", "--items", str(items), "--out", str(out := tmp_path / "day-one")]) == 0
    assert publish(site, out.read_bytes(), "--ceiling", 4) == 0
    assert (spending(site.folder).epsilon, spending(site.folder).void) == (total(4), "")
