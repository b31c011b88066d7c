"""What may happen to a site, well or badly. Each story starts with release 1 on the device.

The outcomes are written here from TUF's specification and docs/spec/site.md, and are not any SDK's answers.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from conformance.sites_publisher import DAY, NO_SLOTS, TIMESTAMP, Publisher, small_bundle, small_update
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.layers import Layer, Order
from tacitrec_shared.format.parts import MAX_LIST_BYTES, Part, write_card, write_model, write_trends
from tacitrec_shared.format.site import RELEASES_FIELD, ROLES
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

Story = Callable[[Publisher], None]
STORIES: dict[str, Story] = {}
UNSIGNED, EXPIRED, OLDER, HASH = "not signed by the keys", "have expired", "older than", "its signed hash"
DAMAGED, LONG = "is damaged", "longer than"


def story(tell: Story) -> None:
    STORIES[tell.__name__.replace("_", " ")] = tell


def for_roles(*roles: str) -> Callable[[Callable[[Publisher, str], None]], None]:
    def register(tell: Callable[..., None]) -> None:
        for role in roles:
            STORIES[f"{role}: {tell.__name__.replace('_', ' ')}"] = partial(tell, role=role)

    return register


@story
def releases_and_catalog_updates(site: Publisher) -> None:
    site.installs(1, requests=2)
    site.update_catalog()
    site.installs(1, requests=6)
    site.publish(form=1)
    site.update_catalog()
    site.update_catalog()
    site.installs(2, requests=6)


@story
def a_rollout_and_its_rollback(site: Publisher) -> None:
    site.publish(rollout=0)
    site.installs(1, requests=4)
    site.amend(rollout=100)
    site.installs(2)
    site.amend(rollout=0)
    site.installs(1)


@story
def releases_for_a_newer_sdk(site: Publisher) -> None:
    site.publish(format=99)
    site.publish(lowest_sdk="0.100.0")
    site.installs(1)
    del site.entries[0]
    site.write_targets()
    site.fails("newer than this SDK")


@story
def no_release(site: Publisher) -> None:
    site.amend(rollout=0)
    site.fails("no release")


@story
def fields_of_a_later_version(site: Publisher) -> None:
    """Canonical JSON sorts keys by code point, even those that look like numbers, and escapes little."""
    site.publish()
    odd = {
        "9": None,
        "10": [True, -1],
        "😀": 'a"\\\n\t\x00é\u2028',
        "\uff21": {},
        "__proto__": {"version": 1},
    }
    entries = [entry.to_json() | {"later": odd} for entry in site.entries]
    site.write_targets(None, 0, **{"x-later": odd, RELEASES_FIELD: entries})
    site.installs(2)


@story
def every_key_is_replaced(site: Publisher) -> None:
    for role in ROLES:
        site.rotate(role, f"new {role}")
    site.publish()
    site.statuses["metadata/6.root.json"] = 403
    site.installs(2, requests=11)
    site.installs(2, requests=2)


@for_roles("timestamp", "snapshot", "targets")
def a_revoked_key_stays_revoked(site: Publisher, role: str) -> None:
    site.rotate(role, "new")
    site.publish()
    getattr(site, f"write_{role}")([role])
    site.fails(UNSIGNED)
    del site.files[site.path("root")]
    site.fails(UNSIGNED)
    site.write_targets()
    site.installs(2)


@for_roles("timestamp", "snapshot", "targets")
def wrongly_signed(site: Publisher, role: str) -> None:
    site.publish()
    for keys in [], ["stranger"], ["root"]:
        getattr(site, f"write_{role}")(keys)
        site.fails(UNSIGNED)


@story
def changed_after_signing(site: Publisher) -> None:
    site.publish()
    site.files[TIMESTAMP] = site.files[TIMESTAMP].replace(b'"expires":"2026', b'"expires":"2036')
    site.fails(UNSIGNED)


@story
def two_of_three_keys(site: Publisher) -> None:
    site.rotate("targets", "one", "two", "three", threshold=2)
    site.publish()
    site.write_targets(["one", "stranger"])
    site.fails(UNSIGNED)
    site.write_targets(["one", "one"])
    site.fails("is refused")
    site.write_targets(["three", "stranger", "one"])
    site.installs(2)


@story
def a_root_needs_the_old_keys_and_the_new(site: Publisher) -> None:
    site.publish()
    site.keys["root"] = ["new"]
    for keys in ["new"], ["root"]:
        site.write_root(keys)
        site.fails(UNSIGNED)
        site.versions["root"] -= 1
    site.write_root(["root", "new"])
    site.installs(2)


@story
def a_root_out_of_turn(site: Publisher) -> None:
    site.files["metadata/2.root.json"] = site.root
    site.fails(OLDER)
    site.versions["root"] += 1
    site.files["metadata/2.root.json"] = site.files.pop(site.write_root())
    site.fails(OLDER)


@story
def a_root_that_asks_for_no_signature(site: Publisher) -> None:
    site.rotate("timestamp", "timestamp", threshold=0)
    site.publish()
    site.write_timestamp([])
    site.fails(DAMAGED)


@for_roles(*ROLES)
def expired(site: Publisher, role: str) -> None:
    """For a root, this also shows that only the last of a chain must be current."""
    getattr(site, f"write_{role}")(life=DAY)
    site.now += DAY - 1
    site.installs(1)
    site.now += 1
    site.fails(EXPIRED)
    getattr(site, f"write_{role}")()
    site.installs(1)


@story
def an_old_copy_of_the_site(site: Publisher) -> None:
    old = dict(site.files)
    site.publish()
    site.write_timestamp(life=DAY)
    site.installs(2)
    site.files = old
    site.fails(OLDER)
    site.now += 2 * DAY  # the timestamp that the device has seen is now expired, and the old one is not
    site.fails(OLDER)


@story
def an_old_timestamp_of_the_same_snapshot(site: Publisher) -> None:
    old = dict(site.files)
    site.write_timestamp()
    site.installs(1, requests=2)
    site.files = old
    site.fails(OLDER)


@story
def a_second_timestamp_of_one_version_is_ignored(site: Publisher) -> None:
    site.versions["timestamp"] -= 1
    site.publish()
    site.installs(1, requests=2)


@for_roles("snapshot", "targets")
def a_new_signature_on_an_old_version(site: Publisher, role: str) -> None:
    old = site.versions[role]
    site.publish()
    site.installs(2)
    site.versions[role] = old
    site.write_timestamp() if role == "snapshot" else site.write_snapshot()
    site.fails(OLDER)


@for_roles("snapshot", "targets")
def not_the_version_that_is_listed(site: Publisher, role: str) -> None:
    site.publish()
    getattr(site, f"write_{role}")(version=site.versions[role] + 5)
    site.fails(OLDER)


@for_roles("snapshot", "targets")
def not_the_file_that_is_listed(site: Publisher, role: str) -> None:
    """The other file is well signed, and has the same version and length."""
    site.publish()
    listed = dict(site.files)
    site.versions[role] -= 1
    path = getattr(site, f"write_{role}")(life=DAY)
    site.files = listed | {path: site.files[path]}
    site.fails(HASH)


@for_roles("timestamp", "snapshot")
def new_keys_end_a_fast_forward(site: Publisher, role: str) -> None:
    usual = dict(site.versions)
    site.versions[role] = 2**52
    if role == "snapshot":
        site.versions["targets"] = 2**52
    site.write_targets() if role == "snapshot" else site.write_timestamp()
    site.installs(1)
    site.versions = usual
    site.publish()
    site.publish()
    site.fails(OLDER)
    for each in dict.fromkeys(["timestamp", role]):
        site.rotate(each, f"new {each}")
    site.write_targets()
    site.installs(3)


@for_roles(*ROLES)
def endless(site: Publisher, role: str) -> None:
    site.publish()
    site.write_root()
    site.padding[site.path(role)] = {"root": 2**17, "timestamp": 2**14}.get(role, 1)
    site.fails(LONG)


@story
def not_metadata(site: Publisher) -> None:
    site.publish()
    for body in b"", b"null", b"<!doctype html><title>Sign in</title>", site.files[TIMESTAMP][:-20]:
        site.files[TIMESTAMP] = body
        site.fails(DAMAGED)
    for name, value in ("_type", "snapshot"), ("spec_version", "2.0.0"), ("expires", "never"), ("meta", {}):
        site.write_timestamp(None, 0, **{name: value})
        site.fails(DAMAGED)


@story
def an_error_is_not_a_missing_root(site: Publisher) -> None:
    site.publish()
    site.statuses["metadata/2.root.json"] = 503
    site.fails("503", "unreachable")


@story
def half_a_site(site: Publisher) -> None:
    bundle = site.publish()
    whole = dict(site.files)
    for path in TIMESTAMP, site.path("snapshot"), site.path("targets"), bundle:
        site.files = {name: data for name, data in whole.items() if name != path}
        site.fails("cannot fetch", "unreachable")
    site.files = whole
    site.installs(2, requests=5)


@story
def a_changed_bundle(site: Publisher) -> None:
    path = site.publish()
    whole = site.files[path]
    for body in whole[:-1], whole[:10] + b"\x01" + whole[11:]:  # the second is a sound zip, of another date
        site.files[path] = body
        site.fails(HASH)
    site.files[path], site.padding[path] = whole, 1
    site.fails(LONG)


@story
def a_signed_bundle_that_is_wrong(site: Publisher) -> None:
    site.publish(b"not a zip")
    site.fails(DAMAGED)
    site.publish(write_model(small_bundle(9)[1]))
    site.fails("names the bundle")
    site.targets[site.entries[-1].parts_target]["length"] = MAX_LIST_BYTES + 1
    site.write_targets()
    site.fails("past the limit")
    site.amend(bundle_id="0123")
    site.fails("without a hash")
    site.amend(bundle_id="../../other")
    site.fails("malformed bundle id")


@story
def a_wrong_catalog_update(site: Publisher) -> None:
    first = site.files[site.update_catalog()]
    site.installs(1)
    site.files[site.update_catalog()] = first
    site.fails(HASH)
    site.publish(form=2)
    site.update_catalog(small_update(small_bundle(9)[0], 3))
    site.fails("made for the bundle")
    site.publish()
    site.update_catalog(b"not a zip")  # so the new bundle must not be installed either
    site.fails(DAMAGED)


@story
def a_wrong_list_of_parts(site: Publisher) -> None:
    model, items, order = site.parts
    for parts, says in (
        ([model, order], "lacks a part"),
        ([items, model, order], "lacks a part"),
        ([model, items, items, order], "one part twice"),
        ([model, Part("../root.json", 10), order], "malformed name"),
        ([Part(model.file, archive.MAX_BUNDLE_BYTES), items, order], "past the limit"),
    ):
        site.list_parts(parts)
        site.fails(says)
    site.list_parts([model, items, order, site.store("card", write_card({"epsilon": 1}))])
    site.installs(1, requests=6)


@story
def parts_that_do_not_fit_together(site: Publisher) -> None:
    model, items, order = site.parts
    first, new = np.array([0]), Catalog.of_ids(["d"])
    for layer, says in (
        (Layer(4, new, {}, NO_SLOTS), "does not fit those below"),
        (Layer(3, Catalog.of_ids(["a"]), {}, NO_SLOTS), "repeats an id"),
        (Layer(3, new, {3: (first, [1.0])}, NO_SLOTS), "a column that it lacks"),
        (Layer(3, new, {0: (first, [1.0])}, NO_SLOTS), "of the right type"),
        (Layer(3, new, {0: (np.array([3]), ["Tea"])}, NO_SLOTS), "one that is not there"),
        (Layer(3, new, {}, np.array([1, 1])), "repeats one"),
    ):
        site.list_parts([model, items, site.store("items", layer.to_bytes()), order])
        site.fails(says)
    for rows, says in ((Order(NO_SLOTS, 4), "does not fit"), (Order(np.array([2, 0]), 3), "has the shape")):
        site.list_parts([model, items, site.store("order", rows.to_bytes())])
        site.fails(says)
    site.list_parts(
        [*site.parts, site.store("trends", write_trends(Trends(0, 1, Table.exact(np.ones((3, 3))))))]
    )
    site.fails("trends that do not fit")
