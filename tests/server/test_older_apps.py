"""A format 2 release goes out with a format 1 rendering, and the real first SDK is served by it."""

from dataclasses import replace

import pytest

from bundles import ROOT, tagged, world_bundle, world_bundle_path
from sites import catalog_of, files_of, make_site, tiny_bundle
from tacitrec_server import release
from tacitrec_server.release.repository import Repository
from tacitrec_server.scorers.rendering import format_1
from tacitrec_shared.format.contents import parse_contents, read_contents


def test_the_first_sdk_gets_fresh_personal_pages_from_a_site_that_moved_to_format_2(old_app, tmp_path):
    before = format_1(replace(parse_contents(tiny_bundle(), "")[1], card={})).to_bytes()
    site, device, bundle = make_site(tmp_path, before), tmp_path / "device", world_bundle()
    with site.serve() as server:

        def page(tag, **options):
            return old_app(site, device, server.url, tagged(bundle, tag)[:4], **options)

        assert page("Thai")["release"] == 1
        site.publish(world_bundle_path())
        assert [(each.number, each.format) for each in site.offers()] == [(1, 1), (2, 1), (2, 2)]
        assert site.device(tmp_path / "new app").update(server.url).id == bundle.id
        for tag in ("Thai", "Italian"):
            found = page(tag)
            assert (found["release"], found["personal"]) == (2, True)
            assert len(set(found["ids"]) & set(tagged(bundle, tag))) >= 6
        gone = page("Thai")["ids"][0]
        site.catalog(catalog_of({"launched": "Thai"}, has=[("nuts", "soy")]), withdraw=[gone])
        assert page("Thai", where={"has": "nuts"})["ids"] == ["launched"]
        everything = page("Thai", k=500)["ids"]
        assert gone not in everything and len(everything) > 300
        site.rollback()
        assert page("Thai")["release"] == 3
        site.rollback(to=2)
        assert page("Thai", k=500) == {"release": 4, "ids": everything, "personal": True}


def test_a_rollout_takes_in_the_same_devices_under_either_sdk(old_app, tmp_path):
    site = make_site(tmp_path, "one")
    site.publish("two", rollout=50)
    taken = []
    for number in range(12):
        folder = tmp_path / str(number)
        (folder / "releases").mkdir(parents=True)
        (folder / "releases" / "rollout.seed").write_bytes(bytes([number]) * 16)
        taken.append(old_app(site, folder)["release"])
        (device := site.device(folder)).update(site.folder)
        assert device.release().number == taken[-1]
    assert set(taken) == {1, 2}
    site.rollback()
    assert old_app(site, tmp_path / str(taken.index(2)))["release"] == 3


def test_the_pair_is_one_release_and_is_pruned_as_one(tmp_path):
    site = make_site(tmp_path, replace(parse_contents(tiny_bundle(), "")[1], format=1).to_bytes(), "two")
    assert [each.state for each in release.releases(site.folder)] == ["replaced", "live, 100%"]
    for label in "34567":
        site.publish(label)
    assert [each.number for each in release.releases(site.folder)] == [3, 4, 5, 6, 7]
    assert [(each.number, each.format) for each in site.offers()] == [
        (n, f) for n in range(3, 8) for f in (1, 2)
    ]
    assert len(Repository(site.folder).targets.targets) == 10 + 1


def test_retiring_a_bundle_deletes_its_rendering(tmp_path):
    site = make_site(tmp_path, "one")
    site.catalog(withdraw=["jazz-1"])
    retired = [each.bundle_id for each in site.offers()]
    site.publish(tiny_bundle("two", forgotten=1))
    assert not [name for name in files_of(site.folder) for each in retired if each in name]
    assert [(each.format, bool(each.catalog_version)) for each in site.offers()] == [(1, True), (2, True)]


@pytest.mark.parametrize("file", ["bundle_target", "catalog_target"])
@pytest.mark.parametrize("remedy", ["repair", "publish"])
def test_a_lost_rendering_is_noticed_and_made_again(old_app, tmp_path, file, remedy):
    site = make_site(tmp_path, "one")
    site.catalog(catalog_of({"new": "jazz"}), withdraw=["jazz-1"])
    Repository(site.folder).path(getattr(site.offers()[0], file)).unlink()
    assert not release.releases(site.folder)[0].whole
    release.repair(site.folder, site.keys) if remedy == "repair" else site.publish("one")
    ids = old_app(site, tmp_path / "device", k=99)["ids"]
    assert "new" in ids and "jazz-1" not in ids


def test_format_1_is_written_as_the_first_release_wrote_it():
    path = ROOT / "tests/released/format-1/model.bundle"
    bundle_id, contents = read_contents(path)
    assert parse_contents(contents.to_bytes(), "")[0] == bundle_id
