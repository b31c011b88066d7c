import itertools
import json
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sites import files_of, killed_at_write, make_site, tiny_bundle
from tacitrec import Updater
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.errors import InputError


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


@pytest.fixture
def served(tmp_path):
    """The label of the bundle that a new device gets."""
    folders = (tmp_path / f"device{n}" for n in itertools.count())
    return lambda site: site.device(next(folders)).update(site.folder).card["label"]


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """The command line, on the site in `tmp_path`. Gives the exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TACITREC_PASSPHRASE", raising=False)
    for label in ("one", "two"):
        (tmp_path / label).write_bytes(tiny_bundle(label))

    def command(line):
        defaults = {"--site": "site"} | ({} if line.startswith("releases") else {"--keys": "site-keys"})
        code = main(
            line.split() + [word for pair in defaults.items() if pair[0] not in line for word in pair]
        )
        return code, "".join(capsys.readouterr())

    return command


def states(site):
    return [(entry.number, entry.rollout, entry.live) for entry in release.releases(site.folder)]


def test_a_release_from_start_to_finish_at_the_command_line(run, tmp_path):
    for line in (
        "init",
        "publish one",
        "publish two --rollout 5",
        "rollback",
        "keys rotate",
        "resign --days 2",
    ):
        assert run(line)[0] == 0
    rows = [row.split(None, 5) for row in run("releases")[1].splitlines()[1:4]]
    assert [(row[0], row[5]) for row in rows] == [
        ("1", "replaced"),
        ("2", "rolled back"),
        ("3", "live, 100%"),
    ]
    assert Updater(tmp_path / "data", "site/root.json").update("site").card["label"] == "one"


@pytest.mark.parametrize(
    "line, message",
    [
        ("init", "is a site already"),
        ("init --site new --keys new/keys", "inside the site"),
        ("publish absent", "cannot read the bundle absent"),
        ("publish site/root.json", "is not a bundle"),
        ("publish two --site nowhere", "nowhere is not a site"),
        ("publish two --keys nowhere", "lacks this site's targets key"),
        ("publish two --rollout 0", "percentage"),
        ("publish two --rollout nan", "percentage"),
        ("publish one --rollout 10", "no other release"),
        ("rollback", "no earlier release"),
        ("rollback --to 7", "no earlier release 7"),
        ("resign --days -1", "--days"),
        ("keys rotate --keys nowhere", "lacks this site's root key"),
        ("catalog", "nothing to change"),
        ("catalog absent.csv", "absent.csv"),
        ("catalog --whole --withdraw a", "needs an items file"),
        ("catalog --withdraw a --restore a", "both"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(site, run, tmp_path, line, message):
    before = files_of(tmp_path)
    code, output = run(line)
    assert code == 1 and message in output and len(output.splitlines()) == 1
    assert files_of(tmp_path) == before


def test_keys_are_the_owners_alone_and_are_not_in_the_site(site):
    assert stat.S_IMODE(site.keys.stat().st_mode) == 0o700
    assert [stat.S_IMODE(path.stat().st_mode) for path in site.keys.iterdir()] == [0o600] * 5
    assert not any(b"PRIVATE" in data for data in files_of(site.folder).values())


def test_a_passphrase_encrypts_the_keys_also_after_rotation(run, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("correct horse\n")
    assert run("init --passphrase-file secret")[0] == 0
    assert "is encrypted: set TACITREC_PASSPHRASE" in run("publish one")[1]
    monkeypatch.setenv("TACITREC_PASSPHRASE", "wrong")
    assert "the passphrase is wrong" in run("publish one")[1]
    release.rotate_keys(tmp_path / "site", tmp_path / "site-keys", passphrase=lambda: "correct horse")
    assert [b"ENCRYPTED" in pem.read_bytes() for pem in tmp_path.glob("site-keys/*.pem")] == [True] * 4
    monkeypatch.setenv("TACITREC_PASSPHRASE", "correct horse")
    assert run("publish one")[0] == 0


def test_resigning_needs_only_the_online_keys_and_warns_of_the_others(site, served, tmp_path):
    online = shutil.copytree(
        site.keys, tmp_path / "online", ignore=shutil.ignore_patterns("root*", "targets*")
    )
    now, said = datetime.now(UTC).replace(microsecond=0), []
    assert release.resign(site.folder, online, days=30, now=now, progress=said.append) == now + timedelta(30)
    assert served(site) == "one" and not said
    assert site.publish("two", now=now).expires == now + timedelta(30)
    release.resign(site.folder, online, now=now + timedelta(300), progress=said.append)
    assert "where the targets key is" in said[0]
    with pytest.raises(InputError, match="targets expired"):
        release.resign(site.folder, online, now=now + timedelta(400))
    late = now + timedelta(3700)
    assert release.resign(site.folder, site.keys, now=late) == late + timedelta(30)
    assert served(site) == "two"


def test_a_tampered_site_is_not_signed_again(site):
    path = max(site.folder.glob("metadata/*.targets.json"))
    path.write_bytes(path.read_bytes().replace(b"10000", b"10001"))
    for command in (release.resign, release.rotate_keys, release.rollback):
        with pytest.raises(InputError, match=r"targets\.json is damaged or was tampered with"):
            command(site.folder, site.keys)


@pytest.mark.parametrize("role", ["targets", "snapshot", "timestamp"])
def test_a_lost_key_is_replaced_alone(site, served, role):
    next(site.keys.glob(f"{role}-*")).unlink()
    others = {path.name: path.read_bytes() for path in site.keys.glob("*.pem")}
    release.rotate_keys(site.folder, site.keys, roles=[role])
    assert others.items() < files_of(site.keys).items()
    site.publish("two")
    assert served(site) == "two"


def test_rollback_goes_back_one_good_release_at_a_time(site, served, tmp_path):
    device = site.device(tmp_path / "data")
    for label in ("two", "three"):
        site.publish(label)
    device.update(site.folder)
    for number, label in ((4, "two"), (5, "one")):
        assert site.rollback().number == number
        assert device.update(site.folder).card["label"] == label
    with pytest.raises(InputError, match="no earlier release"):
        site.rollback()
    site.rollback(to=3)
    assert served(site) == "three"


def test_a_rollout_keeps_its_number_as_it_widens_and_ends_with_the_next_release(site):
    site.publish("two", rollout=0.5)
    assert states(site) == [(1, 100, True), (2, 0.5, True)]
    assert release.current_bundle(site.folder).card["label"] == "one"
    site.publish("two", rollout=40)
    for n in range(6):
        site.publish(f"try {n}", rollout=10)
    assert states(site) == [(1, 100, True), *((n, 0, False) for n in range(4, 8)), (8, 10, True)]
    site.publish("try 5")
    assert states(site)[-1] == (8, 100, True)


def test_each_release_says_its_share_of_devices_and_what_became_of_it(site, run):
    def said():
        return [
            (each.state, each.share, each.rolled_back, each.whole) for each in release.releases(site.folder)
        ]

    site.publish("two", rollout=5)
    new = site.publish("three", rollout=12.34)
    assert said() == [
        ("live, 87.66%", 87.66, False, True),
        ("halted", 0, False, True),
        ("live, 12.34%", 12.34, False, True),
    ]
    new.bundle_path.write_bytes(new.bundle_path.read_bytes()[:-1] + b"!")
    assert said()[2] == ("live, 12.34%, files damaged", 12.34, False, False)
    assert "a file of release 3 is missing or damaged" in run("releases")[1]
    site.rollback()
    assert [state for state, *_ in said()] == [
        "replaced",
        "halted",
        "rolled back, files damaged",
        "live, 100%",
    ]


def test_a_bundle_that_forgets_people_retires_the_earlier_ones(site, served, tmp_path):
    for n in range(6):  # so that "one" is no longer listed, but its file is still there
        site.publish(str(n))
    site.catalog(withdraw=["jazz-0"])
    clean = tiny_bundle("clean", forgotten=2)
    with pytest.raises(InputError, match="must go to all"):
        site.publish(clean, rollout=50)
    site.publish(clean)
    assert states(site) == [(8, 100, True)] and served(site) == "clean"
    assert set(site.folder.rglob("*.bundle")) == site.named()
    assert [len(list(site.folder.rglob(f"*.{kind}"))) for kind in ("parts", "model", "items")] == [1, 1, 1]
    for undo in (site.rollback, lambda: site.rollback(to=7), lambda: site.publish("one")):
        with pytest.raises(InputError, match="retired"):
            undo()
    site.publish("later")
    site.publish(clean)
    assert site.rollback().number == 11 and served(site) == "later"


def test_replaced_files_stay_for_an_hour_and_the_operators_own_for_good(site, served):
    first = release.releases(site.folder)[0].bundle_path
    (site.folder / "targets/index.html").write_text("ours")
    for n in range(7):
        site.publish(str(n))
    assert first.exists()
    for path in site.folder.rglob("*"):
        os.utime(path, (time.time() - 4000,) * 2)
    release.resign(site.folder, site.keys)
    assert set(site.folder.rglob("*.bundle")) == site.named()
    assert not first.exists() and (site.folder / "targets/index.html").exists()
    assert len(list((site.folder / "metadata").iterdir())) == 5 and served(site) == "6"


def test_concurrent_publishes_take_turns(site, served, tmp_path):
    for label in "abcd":
        (tmp_path / label).write_bytes(tiny_bundle(label))
    with ThreadPoolExecutor() as pool:
        done = dict(
            zip(pool.map(lambda label: site.publish(tmp_path / label).number, "abcd"), "abcd", strict=True)
        )
    assert sorted(done) == [2, 3, 4, 5] and served(site) == done[5]


@pytest.mark.parametrize("command", ["publish", "rotate"])
def test_a_command_killed_at_any_write_leaves_a_valid_site_and_can_be_run_again(
    site, served, tmp_path, command
):
    (tmp_path / "two").write_bytes(tiny_bundle("two", forgotten=1))

    def act():
        if command == "publish":
            copy.publish(tmp_path / "two")
        else:
            release.rotate_keys(copy.folder, copy.keys)

    seen = set()
    for number in itertools.count():
        folder = shutil.copytree(site.folder, tmp_path / f"site{number}")
        copy = replace(site, folder=folder, keys=shutil.copytree(site.keys, tmp_path / f"keys{number}"))
        if not killed_at_write(number, act, syncs=False):
            break
        seen.add(served(copy))
        if command == "rotate":
            said = []
            release.resign(copy.folder, copy.keys, progress=said.append)
            root = json.loads((folder / "root.json").read_bytes())["signed"]
            trusted, held = len(root["keys"]), len(list(copy.keys.glob("*.pem*")))
            assert any("still trusted" in line for line in said) == (trusted > 4)
            assert any("does not use" in line for line in said) == (held > trusted)
        act()
        assert served(copy) == ("two" if command == "publish" else "one")
        assert len(list(folder.rglob("*.bundle"))) == 1 and not list(folder.rglob("*.tmp"))
    assert number > 15 and seen == ({"one", "two"} if command == "publish" else {"one"})


@pytest.mark.parametrize(
    ("published", "other"), [({}, {"audit": {"auc": 0.6}}), ({"audit": {"auc": 0.6}}, {})]
)
def test_a_retired_bundle_stays_retired_with_or_without_its_audit(site, published, other):
    site.publish(tiny_bundle("old", **published))
    site.publish(tiny_bundle("clean", forgotten=2))
    with pytest.raises(InputError, match="retired"):
        site.publish(tiny_bundle("old", **other))


def test_the_first_bundle_made_without_forget_after_one_made_with_it_gets_a_warning(site):
    said = []
    for bundle in (tiny_bundle("clean", forgotten=2), "next", "later"):
        site.publish(bundle, progress=said.append)
    assert sum("it brings them back" in line for line in said) == 1
