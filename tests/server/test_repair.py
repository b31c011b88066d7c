"""Sites that were restored from a backup, lost files or are gone, and the devices that knew them before."""

import itertools
import shutil

import pytest

from sites import catalog_of, files_of, killed_at_write, make_site, tiny_bundle
from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.errors import InputError

ITEMS = {f"jazz-{number}" for number in range(10)}


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


@pytest.fixture
def gets(site, tmp_path):
    """The label of what a device gets, and the items that it then hides. It is the same device each time."""

    def gets(device="device"):
        bundle = site.device(tmp_path / device).update(site.folder)
        shown = {item.item_id for item in Ranker(bundle).recommend([], 40)}
        return bundle.card["label"], sorted(ITEMS - shown)

    return gets


@pytest.fixture
def repair(site, capsys):
    def repair(*flags):
        code = main(["repair", "--site", str(site.folder), "--keys", str(site.keys), *map(str, flags)])
        return code, "".join(capsys.readouterr())

    return repair


def back_up(*folders):
    """Gives the function that restores them."""
    copies = [shutil.copytree(folder, f"{folder}-backup") for folder in folders]

    def restore():
        for copy, folder in zip(copies, folders, strict=True):
            shutil.rmtree(folder)
            shutil.copytree(copy, folder)

    return restore


def delete_checkpoint(site):
    """As keys are that have signed nothing since an upgrade."""
    next(site.keys.glob("site-*.json")).unlink()


def test_a_restored_site_is_noticed_and_one_command_brings_back_what_was_decided_since(site, gets, repair):
    site.publish("bad")
    site.catalog(catalog_of({"new": "jazz"}), withdraw=["jazz-0"])
    restore = back_up(site.folder)
    site.catalog(withdraw=["jazz-1"], restore=["jazz-0"])
    site.rollback()
    release.rotate_keys(site.folder, site.keys)
    site.publish("lost")
    assert gets() == ("lost", ["jazz-1"])
    restore()
    before = files_of(site.folder)
    for command in (
        lambda: site.catalog(withdraw=["jazz-2"]),
        lambda: release.resign(site.folder, site.keys),
    ):
        with pytest.raises(InputError, match=r"older than what these keys have signed.*tacitrec repair"):
            command()
    assert files_of(site.folder) == before
    code, said = repair()
    assert code == 0 and "Release 4 is lost" in said and "Devices get release 3" in said
    assert gets() == ("one", ["jazz-1"]) and release.current_bundle(site.folder).item("new")
    site.catalog(withdraw=["jazz-2"])
    assert gets() == gets("new device") == ("one", ["jazz-1", "jazz-2"])
    assert site.publish("lost").number == 5


@pytest.mark.parametrize("commits_since", [1, 3])
def test_a_withdrawal_reaches_devices_even_if_the_keys_were_restored_too(site, gets, commits_since):
    restore = back_up(site.folder, site.keys)
    for number in range(commits_since):
        site.catalog(catalog_of({f"new-{number}": "jazz"}))
    gets()
    restore()
    site.catalog(withdraw=["jazz-2"])
    assert gets() == ("one", ["jazz-2"])


def test_a_restore_does_not_bring_back_a_retired_bundle(site, repair):
    restore = back_up(site.folder)
    site.publish(tiny_bundle("clean", forgotten=2))
    restore()
    assert "no live release" in repair()[1] and not list(site.folder.rglob("*.bundle"))
    with pytest.raises(InputError, match="retired"):
        site.publish("one")


def test_a_lost_site_gets_no_new_keys_and_is_made_again_from_the_old_ones(site, gets, repair):
    site.catalog(withdraw=["jazz-0"])
    release.rotate_keys(site.folder, site.keys)
    gets()
    shutil.rmtree(site.folder)
    keys = files_of(site.keys)
    for command in (lambda: site.publish("two"), lambda: release.init(site.folder, site.keys)):
        with pytest.raises(InputError, match="tacitrec repair"):
            command()
    assert files_of(site.keys) == keys and not site.folder.exists()
    assert repair()[0] == 0
    site.publish("two")
    assert gets() == gets("new device") == ("two", ["jazz-0"])


def test_keys_with_no_checkpoint_need_the_apps_root_to_make_a_lost_site_again(site, gets, repair, tmp_path):
    gets()
    shutil.rmtree(site.folder)
    delete_checkpoint(site)
    with pytest.raises(InputError, match="tacitrec repair"):
        release.init(site.folder, site.keys)
    assert "give --root" in repair()[1]
    assert "another site's" in repair("--root", make_site(tmp_path, name="other").folder / "root.json")[1]
    (tmp_path / "root.json").write_bytes(site.root)
    assert "the ledger is lost" in repair("--root", tmp_path / "root.json")[1]
    site.publish("two")
    assert gets() == ("two", [])


def test_an_init_that_was_killed_can_be_run_again(tmp_path):
    for number in itertools.count(0, 5):
        site, keys = tmp_path / f"site{number}", tmp_path / f"keys{number}"
        if not killed_at_write(number, lambda site=site, keys=keys: release.init(site, keys) and 0):
            break
        if not (site / "metadata/timestamp.json").exists():
            release.init(site, keys)
        release.resign(site, keys)
    assert number > 20


def test_a_lost_model_part_is_made_again_from_its_bundle_with_no_edit_lost(site, gets, repair):
    site.catalog(catalog_of({"new": "jazz"}))
    next(site.folder.glob("targets/*.model")).unlink()
    assert not release.releases(site.folder)[0].whole
    assert "lost" not in repair()[1]
    assert gets() == ("one", []) and release.current_bundle(site.folder).item("new")


def test_an_old_releases_lost_file_blocks_nothing(site, gets):
    site.publish("two")
    release.releases(site.folder)[0].bundle_path.unlink()
    release.resign(site.folder, site.keys)
    said = []
    site.catalog(withdraw=["jazz-0"], progress=said.append)
    assert gets() == ("two", ["jazz-0"]) and "release 1 has a missing or damaged file" in said[0]


@pytest.mark.parametrize("remedy", ["publish it again", "publish another", "repair"])
def test_the_live_releases_lost_file_is_named_with_remedies_that_work(site, gets, repair, remedy):
    site.publish("two").bundle_path.unlink()
    said = []
    release.resign(site.folder, site.keys, progress=said.append)
    assert "a file of release 2 is missing" in said[0]
    label = {"publish it again": "two", "publish another": "three", "repair": "one"}[remedy]
    repair() if remedy == "repair" else site.publish(label)
    site.catalog(withdraw=["jazz-0"])
    assert gets() == (label, ["jazz-0"])


@pytest.mark.parametrize(
    "lost",
    [
        "targets/*.parts",
        "targets/*.items",
        "metadata/timestamp.json",
        "metadata/*.targets.json",
        "**/*root.json",
    ],
)
def test_any_other_lost_file_is_mended_and_the_withdrawals_hold(site, gets, repair, lost):
    site.catalog(withdraw=["jazz-0"])
    gets()
    for path in site.folder.glob(lost):
        path.unlink()
    with pytest.raises(InputError, match="tacitrec repair"):
        site.catalog(withdraw=["jazz-1"])
    assert repair()[0] == 0
    assert gets() == gets("new device") == ("one", ["jazz-0"])


@pytest.mark.parametrize("checkpoint", [True, False])
def test_a_lost_ledger_never_undoes_a_withdrawal(site, gets, repair, checkpoint):
    site.catalog(withdraw=["jazz-0"])
    for path in site.folder.glob("targets/*.ledger.json"):
        path.unlink()
    assert release.releases(site.folder)[0].live
    if not checkpoint:
        delete_checkpoint(site)
        release.resign(site.folder, site.keys)
        with pytest.raises(InputError, match=r"ledger\.json is missing.*tacitrec repair"):
            site.catalog(withdraw=["jazz-1"])
        assert repair()[0] == 0
    site.catalog(withdraw=["jazz-1"])
    site.publish("two")
    assert gets() == ("two", ["jazz-0", "jazz-1"])
    site.rollback()
    site.catalog(restore=["jazz-0"])
    assert gets() == ("one", ["jazz-1"])
