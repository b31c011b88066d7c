"""Ids in every kind of file, after a spreadsheet or a data frame has had them."""

import pytest

from tacitrec_server.data.options import INFER
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.table import read_ids
from tacitrec_server.errors import InputError
from tacitrec_server.votes.helpfulness import read_helpfulness
from tacitrec_server.votes.log import read_vote_log

READERS = {
    "events": ("user,item", "ana,{}", lambda path, say: read_events(path, INFER, say).item_ids),
    "items": ("item,title", "{},Pie", lambda path, say: read_catalog(path, INFER, say).ids),
    "votes": (
        "trial,group,item,position,chosen",
        "1,q,{},1,1",
        lambda path, say: [item for _, item in read_vote_log(path, INFER, say).options],
    ),
    "helpfulness": ("item_id,helpfulness", "{},2", read_helpfulness),
    "list": ("user_id,", "{},", lambda path, say: read_ids(path, INFER, say)),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "file").write_text(content, encoding="utf-8")
        return tmp_path / "file"

    return save


@pytest.fixture(params=READERS)
def read(request, save):
    header, row, reader = READERS[request.param]

    def read(*ids):
        said = []
        found = reader(save("\n".join([header, *(row.format(f'"{id_}"') for id_ in ids)])), said.append)
        return set(found), " ".join(line for line in said if line.startswith("Warning"))

    return read


def test_ids_are_opaque(read):
    ids = {"007", "7", "1e10", "2.00", "2.5", "#1", "{a}"}
    assert read(*sorted(ids)) == (ids, "")


def test_a_float_is_read_as_the_integer_that_it_was_whatever_the_other_ids_are(read):
    ids, warning = read("1001.0", "17.0", "gift-card")
    assert ids == {"1001", "17", "gift-card"}
    assert "ends in .0" in warning


@pytest.mark.parametrize(
    ("bad", "cause"), [("9.78014E+12", "rounded"), ("#REF!", "no value"), ("\\N", "no value")]
)
def test_a_destroyed_id_names_its_row(read, bad, cause):
    with pytest.raises(InputError, match=f"row 3: .*{cause}"):
        read("17", bad)


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (("17", "NULL"), "stands for none"),
        (("17", "1,001"), "thousands"),
        (("ana", "ANA"), "look alike"),
        (("José", "Jose\u0301"), "look alike"),
    ],
)
def test_a_doubtful_id_is_kept_and_reported(read, ids, cause):
    found, warning = read(*ids)
    assert found == set(ids)
    assert cause in warning


def test_a_guid_in_braces_is_not_json(save):
    assert read_events(save("{6F9619FF-8B86},pie\n")).user_ids == ["{6F9619FF-8B86}"]


@pytest.mark.parametrize(
    "content",
    [
        "b|1\n007\nb|1\n",
        "User ID\n\nb|1\n007",
        "day,user\n1,b|1\n2,007\n",
        "user_id,\nb|1,\n007,\n",
        "b|1;\n007;\n",
        "sep=,\nuser_id\nb|1\n007\n",
        "```csv\nuser_id\nb|1\n007\n```\n",
        "user_id\nb|1\nuser_id\n007\n",
    ],
)
def test_id_lists(save, content):
    assert read_ids(save(content)) == ["b|1", "007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("1,7\n2,9\n", "one id on each line"), ("ana\n\nuser_id\nbo\n", "row 3.*looks like a header")],
)
def test_an_id_list_that_could_lose_someone_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_ids(save(content))
