"""What is published by hand adds up, under a ceiling for any 365 days."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sites import files_of, make_site, tiny_bundle
from tacitrec_server.commands._main import main
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import Guarantee, epsilon_of
from tacitrec_server.release.listing import spending
from tacitrec_server.release.spending import Spending


def private(draw, epsilon=4, **card):
    return tiny_bundle(epsilon=epsilon, delta=1e-5, draw=draw, **card)


def total(*epsilons):
    return pytest.approx(epsilon_of(sum(Guarantee(each).mu ** 2 for each in epsilons) ** 0.5, 1e-5), abs=1e-4)


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, private("first"))


@pytest.fixture
def listing(site, capsys):
    def listed():
        capsys.readouterr()
        assert main(["releases", "--site", str(site.folder), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return listed


def test_each_draw_counts_once_and_retiring_it_gives_nothing_back(site, listing):
    site.publish(private("first", copy=2))
    site.publish(tiny_bundle(from_catalog_alone=True))
    site.rollback()
    assert (listing()["epsilon"], listing()["ceiling"], listing()["unprotected"]) == (4, 8, "never")
    site.publish(private("second", 2, forgotten=True))
    assert [each["state"] for each in listing()["releases"]] == ["live, 100%"]
    assert listing()["epsilon"] == total(4, 2)


def test_the_default_ceiling_holds_for_365_days_and_its_refusal_points_to_release(site):
    site.publish(private("second"))
    site.publish(private("third"))
    before, now = files_of(site.folder), datetime.now(UTC)
    for days in (0, 364, -400):
        with pytest.raises(InputError, match=r"to 9\.\d+, past the site's ceiling of 8\. `tacitrec release`"):
            site.publish(private("fourth"), now=now + timedelta(days))
    assert files_of(site.folder) == before
    site.publish(private("fourth"), now=now + timedelta(366))
    assert spending(site.folder).epsilon == total(4, 4, 4)


def test_the_operators_ceiling_holds_until_it_is_lifted(site, listing):
    site.publish(private("first"), ceiling=5)
    for bundle, ceiling, why in (
        (private("second"), None, "ceiling of 5"),
        (tiny_bundle(), None, "privacy off"),
        (private("second"), float("nan"), "must be an ε"),
    ):
        with pytest.raises(InputError, match=why):
            site.publish(bundle, ceiling=ceiling)
    site.publish(private("second"), ceiling=float("inf"))
    site.publish(private("third", 16))
    assert (listing()["epsilon"], listing()["ceiling"]) == (total(4, 4, 16), None)


def test_a_site_with_unprotected_releases_counts_its_private_ones_and_says_so(site, listing):
    site.publish(tiny_bundle())
    assert listing()["epsilon"] is None and "protects nobody" in spending(site.folder).in_words()[0]
    site.publish(private("second"))
    assert (listing()["epsilon"], listing()["unprotected"]) == (total(4, 4), "earlier")
    assert "private releases alone" in spending(site.folder).in_words()[-1]


def test_the_total_outlives_the_site_and_a_lost_ledger_counts_as_a_spent_budget(site):
    repair = ["repair", "--site", str(site.folder), "--keys", str(site.keys)]
    shutil.rmtree(site.folder)
    assert main(repair) == 0 and spending(site.folder).epsilon == 4
    for path in (*site.keys.glob("site-*.json"), *site.folder.rglob("*ledger.json")):
        path.unlink()
    assert main(repair) == 0 and spending(site.folder).epsilon == 8
    with pytest.raises(InputError, match="ceiling"):
        site.publish(private("second", 1))


def test_the_ledger_of_the_last_version_keeps_its_draws():
    assert spending(Path(__file__).parents[1] / "released/format-2/site").epsilon is None
    old = Spending.from_json({"draws": {"a": [4, 1e-5], "b": [6, 1e-5]}, "void": "", "ceiling": None}, 1e9)
    assert old.epsilon == total(4, 6) and Spending.from_json(old.to_json(), 2e9) == old
    with pytest.raises(InputError, match="ceiling"):
        old.with_draw("c", Guarantee(4), 1e9 + 1)
