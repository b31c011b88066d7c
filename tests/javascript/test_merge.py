"""One person on several devices, of both SDKs: importing is a merge, and what was erased stays erased."""

import hashlib
import itertools
import json
import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from devices import everything_in, ids, shelf_bundle
from javascript.apps import Thrown, in_node
from tacitrec import Bundle, Recommender

NOW = datetime(2026, 1, 1, tzinfo=UTC)
SHELVES = "jazz", "crime", "vegan"
ITEMS = [f"{shelf}-{number:02}" for shelf in SHELVES for number in range(2)] + ["\U0001f350", "\uff21"]
KEY = bytes(range(32))


class Python:
    def __init__(self, rec):
        self.rec = rec

    def call(self, method, *arguments, **options):
        return getattr(self.rec, method)(*arguments, **options)

    def like(self, item_id, rating, time):
        self.rec.record(item_id, rating=rating, time=time)

    def browse(self, seed, ratings):
        """Reacts to the second item of a page with each rating in turn, and gives that item."""
        page = self.rec.recommend(4, seed=seed, again=True)
        self.rec.shown(page, 3)
        for rating in ratings if len(page) > 1 else ():
            self.rec.record(page[1].item_id, rating=rating, page=page)
        return ids(page)[1:2]


class JavaScript:
    def __init__(self, app, name):
        self.app, self.rec = app, f"devices[{name!r}]"

    def call(self, method, *arguments, **options):
        options = {name: list(value) if name == "key" else value for name, value in options.items()}
        code = f"""if (options.key) options.key = Uint8Array.from(options.key);
            return {self.rec}.{method.replace("_h", "H")}(...given, options)"""
        try:
            return self.app(code, given=arguments, options=options)
        except Thrown as error:
            raise ValueError(error) from error

    def like(self, item_id, rating, time):
        code = f"await {self.rec}.record(id, 'click', {{ rating, time: new Date(time) }})"
        self.app(code, id=item_id, rating=rating, time=time.isoformat())

    def browse(self, seed, ratings):
        code = f"""const rec = {self.rec}, page = await rec.recommend(4, {{ seed, again: true }});
            await rec.shown(page, 3);
            if (page.length < 2) return [];
            for (const rating of ratings) await rec.record(page[1].itemId, 'click', {{ rating, page }});
            return [page[1].itemId]"""
        return self.app(code, seed=seed, ratings=ratings)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with in_node(tmp_path_factory.mktemp("node")) as app:
        app(
            "globalThis.bundle = await sdk.Bundle.load(Uint8Array.from(bytes))",
            bytes=list(shelf_bundle(size=6)),
        )
        yield app


@pytest.fixture
def device(node, tmp_path):
    """Makes a new device of either SDK. All have one fixed clock, so that many events share a time."""
    (tmp_path / "bundle").write_bytes(shelf_bundle(size=6))
    bundle, names = Bundle.load(tmp_path / "bundle"), map(str, itertools.count())
    node("globalThis.devices = {}")
    with ExitStack() as stack:

        def device(kind):
            name = next(names)
            if kind is Python:
                rec = Recommender(tmp_path / "data" / name, fallback_bundle=bundle, clock=lambda: NOW)
                return Python(stack.enter_context(rec))
            code = """devices[name] = await sdk.Recommender.open({
                storage: sdk.storage(place), fallbackBundle: bundle, clock: () => new Date(now) })"""
            node(code, name=name, place=tmp_path / "data" / name, now=NOW.isoformat())
            return JavaScript(node, name)

        yield device


def state(device):
    return json.loads(device.call("export"))


def without_ids(*events):
    """An export as version 0.2 wrote it."""
    rows = [
        {"item_id": item_id, "action": "click", "rating": rating, "time": time.isoformat()}
        for item_id, rating, time in events
    ]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": rows})


def items(device):
    return [event["item_id"] for event in state(device)["events"]]


@pytest.mark.parametrize("seed", range(8))
def test_random_histories_converge_and_nothing_erased_comes_back(device, seed):
    luck, ratings = random.Random(seed), (4 + number / 1024 for number in itertools.count())
    devices = [device(kind) for kind in (Python, JavaScript, luck.choice([Python, JavaScript]))]
    # Each event has a rating of its own, by which the test knows it with no help from the merge.
    old = [(luck.choice(ITEMS), next(ratings), NOW - timedelta(days=luck.randrange(3))) for _ in range(6)]
    made, erased, exports = (
        {rating for _, rating, _ in old},
        set(),
        [without_ids(*old), without_ids(*old[:3])],
    )
    for each in devices:
        each.call("import_history", exports[0])

    def held(each, item_id=None):
        return {event["rating"] for event in state(each)["events"] if item_id in (None, event["item_id"])}

    for _ in range(40):
        each, item_id, where = luck.choice(devices), luck.choice(ITEMS), {"tags": luck.choice(SHELVES)}
        step = luck.choices(
            ["like", "browse", "forget", "reset", "mute", "unmute", "sync"], [6, 5, 3, 0.3, 1, 1, 7]
        )[0]
        if step == "like":
            made.add(rating := next(ratings))
            each.like(item_id, rating, NOW - timedelta(days=luck.randrange(3)))
        elif step == "browse":
            reactions = [next(ratings), next(ratings) - 3][: luck.randint(1, 2)]  # the second is a dislike
            made.update(reactions if each.browse(luck.randrange(99), reactions) else ())
        elif step == "forget":
            erased |= held(each, item_id)
            each.call("forget", item_id)
        elif step == "reset":
            erased |= held(each)
            each.call("reset")
        elif step == "sync":
            gone = erased - held(each)
            seen_before = {rating for rating in gone if rating in getattr(each, "knew", ())}
            each.call("import_history", luck.choice([*exports, luck.choice(devices).call("export")][-4:]))
            assert not held(each) & seen_before
        else:
            each.call(step, where)
        each.knew = getattr(each, "knew", set()) | held(each)
        exports.append(each.call("export"))

    def merge(kind, *texts):
        merged = device(kind)
        for text in texts:
            merged.call("import_history", text)
        return merged.call("export")

    a, b, c = (each.call("export") for each in devices)
    final = json.loads(merge(Python, a, b, c))
    assert json.loads(merge(JavaScript, c, b, a)) == final
    assert json.loads(merge(JavaScript, a, merge(Python, c, b), a)) == final
    assert json.loads(merge(Python, merge(JavaScript, a, c), b, b)) == final
    for each in devices:
        for text in luck.sample([a, b, c, exports[0], *luck.sample(exports, 3)], 7):
            each.call("import_history", text)
        assert state(each) | {"ignored": []} == final | {"ignored": []}
        assert held(each) == made - erased
    assert erased and made - erased


both_ways = pytest.mark.parametrize("kinds", [(Python, JavaScript), (JavaScript, Python)], ids=["py", "js"])


@both_ways
@pytest.mark.parametrize("erasure", ["forget", "reset"])
def test_an_erasure_reaches_every_file_of_the_other_device(device, tmp_path, kinds, erasure):
    phone, tablet = map(device, kinds)
    phone.like("in no catalog", 5, NOW)
    (clicked,) = phone.browse(0, [5])
    before = phone.call("export")
    tablet.call("import_history", before)
    viewed = state(phone)["ignored"][0]["item_id"]
    for item_id in (clicked, viewed):
        phone.call(erasure, *[item_id] if erasure == "forget" else [])
    assert phone.call("import_history", before) == tablet.call("import_history", phone.call("export")) == 0
    assert items(phone) == items(tablet) == (["in no catalog"] if erasure == "forget" else [])
    for text in (clicked, viewed):
        for trace in (text, hashlib.sha256(text.encode()).hexdigest()[:16]):
            assert trace.encode() not in everything_in(tmp_path / "data")
    phone.like(clicked, 5, NOW)  # the same item at the same time, which is a new event
    assert tablet.call("import_history", phone.call("export")) == 1


@pytest.mark.parametrize("kind", [Python, JavaScript])
def test_a_tombstone_confirms_no_guess_of_the_item(device, kind):
    def tombstones(item_id, recorded):
        phone = device(kind)
        if recorded:
            phone.like(item_id, 5, NOW)
        else:
            phone.call("import_history", without_ids((item_id, 5, NOW)))
        phone.call("forget", item_id)
        return set(state(phone)["erased"])

    assert not tombstones("jazz-00", True) & tombstones("jazz-00", True)
    # An event with no id leaves one of its time, which a wrong guess matches as well as the right one.
    real, right, wrong = (tombstones(item_id, False) for item_id in ("jazz-00", "jazz-00", "crime-00"))
    assert real & right == real & wrong != set()


@both_ways
def test_an_export_with_the_last_possible_order_costs_no_later_event(device, kinds):
    phone, tablet = map(device, kinds)
    exported = json.loads(without_ids(("first", 5, NOW)))
    exported["events"][0]["order"] = 2**50 - 1
    phone.call("import_history", json.dumps(exported))
    phone.like("second", 5, NOW)
    tablet.call("import_history", phone.call("export"))
    assert items(phone) == items(tablet) == ["first", "second"]


@both_ways
def test_a_mute_on_either_side_holds_until_a_device_that_knows_it_unmutes(device, kinds):
    phone, tablet = map(device, kinds)
    phone.call("mute", {"tags": "jazz"})
    tablet.call("mute", {"tags": ["crime", "vegan"]})
    tablet.call("unmute", {"tags": "jazz"})
    tablet.call("import_history", before := phone.call("export"))
    assert sorted(map(str, tablet.call("mutes"))) == ["{'tags': 'jazz'}", "{'tags': ['crime', 'vegan']}"]
    assert tablet.browse(0, [])[0].startswith("grill")
    tablet.call("unmute", {"tags": ["Jazz"]})
    tablet.call("import_history", before)
    phone.call("import_history", tablet.call("export"))
    assert phone.call("mutes") == tablet.call("mutes") == [{"tags": ["crime", "vegan"]}]


@both_ways
@pytest.mark.parametrize(
    ("secret", "same", "wrong"),
    [
        ({"passphrase": "caf\u00e9 horse"}, {"passphrase": "cafe\u0301 horse"}, {"passphrase": "cafe horse"}),
        ({"key": KEY}, {"key": KEY}, {"key": KEY[::-1]}),
    ],
    ids=["passphrase", "key"],
)
def test_an_encrypted_export_opens_in_the_other_sdk_with_its_secret_alone(device, kinds, secret, same, wrong):
    phone, tablet = map(device, kinds)
    phone.like("\U0001f350 jazz", 5, NOW)
    sealed, (name,) = phone.call("export", **secret), secret
    envelope = json.loads(sealed)
    assert b"jazz" not in sealed.encode() + bytes.fromhex(envelope["ciphertext"])
    assert envelope["salt"] != json.loads(phone.call("export", **secret))["salt"]
    cut = json.dumps(envelope | {"ciphertext": envelope["ciphertext"][2:]})
    for text, options, message in [
        (sealed, {}, f"encrypted: give its {name}"),
        (sealed, wrong, f"the {name} is wrong"),
        (cut, same, "or the export is damaged"),
        (phone.call("export"), same, "not encrypted"),
        (sealed, {"passphrase": "both", "key": KEY}, "either a passphrase"),
    ]:
        with pytest.raises(ValueError, match=message):
            tablet.call("import_history", text, **options)
    assert tablet.call("import_history", sealed, **same) == 1
    assert state(tablet) == state(phone)
