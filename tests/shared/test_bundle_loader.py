import io
import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundles import ROOT, world_bundle_path
from sites import tiny_bundle
from tacitrec import Bundle, BundleError, Event, Ranker
from tacitrec_shared.format import archive
from tacitrec_shared.format.contents import parse_contents


@pytest.fixture(scope="module")
def packed():
    return world_bundle_path().read_bytes()


@pytest.fixture(scope="module")
def format_1_packed():
    return (ROOT / "tests/released/format-1/model.bundle").read_bytes()


def repacked(packed, change_manifest=lambda manifest: None, **members):
    """With its hashes made right again, as someone who could sign it would send it."""
    _, manifest, found = archive.unpack(packed)
    del manifest["sha256"]
    change_manifest(manifest)
    return archive.pack(manifest, found | members)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as bundle:
        for name, data in members.items():
            bundle.writestr(name, data)
    return file.getvalue()


def members_of(packed):
    with zipfile.ZipFile(io.BytesIO(packed)) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def refusal(data):
    with TemporaryDirectory() as folder, pytest.raises(BundleError) as caught:
        Path(folder, "the.bundle").write_bytes(data)
        Bundle.load(Path(folder, "the.bundle"))
    assert "the.bundle" in str(caught.value)
    return str(caught.value)


def serves_or_is_refused(data):
    try:
        bundle = Bundle(*parse_contents(data, "the.bundle"))
    except BundleError:
        return
    ranker, history = Ranker(bundle), [Event(bundle.item_ids[0], "like"), Event(bundle.item_ids[1], rating=1)]
    for mode in bundle.modes:
        for item in ranker.recommend(history, 3, mode=mode, seed=0):
            assert np.isfinite([item.score, item.uncertainty]).all()
            assert item.reason.text


def test_contents_survive_the_round_trip(packed, format_1_packed):
    for stored in packed, format_1_packed:
        written = parse_contents(stored, "")[1].to_bytes()
        assert parse_contents(written, "")[1].to_bytes() == written
        for name, data in archive.unpack(stored)[2].items():
            assert name == "catalog.json" or archive.unpack(written)[2][name] == data


def test_a_missing_file_and_a_folder_are_bundle_errors(tmp_path):
    for path in (tmp_path / "absent.bundle", tmp_path):
        with pytest.raises(BundleError, match="cannot read the bundle"):
            Bundle.load(path)


def test_a_changed_member_is_named(packed):
    members = members_of(packed)
    members["catalog.bin"] = members["catalog.bin"].replace(b"Risotto", b"Rixotto")
    assert "catalog.bin does not match its hash" in refusal(zipped(members))


def test_an_added_or_missing_member_is_refused(packed):
    members = members_of(packed)
    assert "not those that its manifest lists" in refusal(zipped(members | {"extra.json": b"{}"}))
    del members["vectors.npy"]
    assert "not those that its manifest lists" in refusal(zipped(members))


@pytest.mark.parametrize(
    "change",
    [{"format": 4}, {"lowest_sdk": "99.0.0"}, {"scorer": "transformer"}],
    ids=lambda c: next(iter(c)),
)
def test_newer_is_told_apart_from_corrupt(packed, change):
    message = refusal(repacked(packed, lambda manifest: manifest.update(change)))
    assert "newer" in message
    assert "upgrade" in message


@pytest.mark.parametrize("name", ["../evil.json", "/etc/evil.json", "a/b.json", "C:\\evil.json", "code.py"])
def test_a_member_cannot_have_a_path(packed, name):
    assert "forbidden name" in refusal(repacked(packed, **{name: b"{}"}))


def test_a_zip_bomb_is_refused_before_it_is_unpacked():
    assert "would unpack to" in refusal(repacked(tiny_bundle(), **{"bomb.npy": bytes(80 * 2**20)}))


def test_a_member_that_lies_about_its_size_is_refused(packed):
    data = bytearray(zipped(members_of(repacked(packed, **{"zzz.npy": bytes(2**20)}))))
    entry = data.rindex(b"PK\x01\x02")
    data[entry + 24 : entry + 28] = (10).to_bytes(4, "little")
    assert "damaged" in refusal(bytes(data))


def test_other_limits(packed, tmp_path):
    many = {f"m{number}.json": b"" for number in range(archive.MAX_MEMBERS)}
    assert "the limit is 256" in refusal(repacked(packed, **many))
    assert "compression other than deflate" in refusal(zipped(members_of(packed), zipfile.ZIP_LZMA))
    with (tmp_path / "huge.bundle").open("wb") as file:
        file.truncate(archive.MAX_BUNDLE_BYTES + 1)
    with pytest.raises(BundleError, match="past the limit"):
        Bundle.load(tmp_path / "huge.bundle")


@pytest.mark.parametrize("where", ["initializer", "constant"])
def test_onnx_external_data_is_refused(packed, where):
    model = onnx.load_from_string(members_of(packed)["model.onnx"])
    tensor = onnx.TensorProto(name="leak", data_type=onnx.TensorProto.UINT8, dims=[16], data_location=1)
    tensor.external_data.add(key="location", value="history.sqlite")
    if where == "initializer":
        model.graph.initializer.append(tensor)
    else:
        model.graph.node.append(onnx.helper.make_node("Constant", [], ["leak"], value=tensor))
    assert "external data" in refusal(repacked(packed, **{"model.onnx": model.SerializeToString()}))


def test_a_pickled_table_is_refused(packed):
    file = io.BytesIO()
    np.save(file, np.array([{"a": 1}], object), allow_pickle=True)

    def describe(manifest):
        manifest["tables"]["quality"].update(dtype="|O", shape=[1])

    assert "known type" in refusal(repacked(packed, describe, **{"quality.npy": file.getvalue()}))


@given(st.data())
def test_damaged_bytes_raise_only_bundle_error(packed, data):
    damaged = bytearray(packed)
    near_the_directory = st.integers(len(packed) - 1500, len(packed) - 1)
    for at in data.draw(st.lists(st.integers(0, len(packed) - 1) | near_the_directory, max_size=4)):
        damaged[at] = data.draw(st.integers(0, 255))
    serves_or_is_refused(bytes(damaged[: data.draw(st.none() | st.integers(0, len(packed)))]))


ODD = st.sampled_from(
    [None, True, -1, 0, 1, 2**70, 0.5, -1e300, 1e300, "", "x", [], [[]], [-1], {}, {"a": 1}]
)


def spoil(value, data):
    """`value`, with something odd at one place inside it."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 9)) < 9:
        key = data.draw(
            st.sampled_from(list(value) if isinstance(value, dict) else range(min(len(value), 3)))
        )
        value[key] = spoil(value[key], data)
        return value
    return data.draw(ODD)


@settings(max_examples=300)
@given(st.data())
def test_well_hashed_nonsense_raises_only_bundle_error(packed, format_1_packed, data):
    name = data.draw(st.sampled_from(["manifest", "manifest", "catalog", "accounts", "panel", "tags"]))
    packed = format_1_packed if name == "catalog" or data.draw(st.booleans()) else packed
    if name == "manifest":

        def change(manifest):
            key = data.draw(st.sampled_from(list(manifest)))
            manifest[key] = spoil(manifest[key], data)

        serves_or_is_refused(repacked(packed, change))
    else:
        spoiled = spoil(json.loads(members_of(packed)[f"{name}.json"]), data)
        serves_or_is_refused(repacked(packed, **{f"{name}.json": json.dumps(spoiled).encode()}))


@given(st.data())
def test_well_hashed_damage_to_a_table_or_the_model_raises_only_bundle_error(packed, data):
    members = {name: each for name, each in members_of(packed).items() if not name.endswith(".json")}
    name = data.draw(st.sampled_from(sorted(members)))
    damaged = bytearray(members[name])
    for at in data.draw(st.lists(st.integers(0, len(damaged) - 1), min_size=1, max_size=4)):
        damaged[at] = data.draw(st.integers(0, 255))
    serves_or_is_refused(repacked(packed, **{name: bytes(damaged)}))
