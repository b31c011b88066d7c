"""Several files, folders of them, and nested fields."""

import gzip
import json

import duckdb
import pytest

from tacitrec_server.commands._main import main
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError


def parquet(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as db:
        db.sql(f"SELECT {columns}").write_parquet(str(path))


def test_several_files_or_their_folder_are_one_log(tmp_path, capsys):
    first, second, third = (tmp_path / name for name in ("1.csv", "2.csv.gz", "3.jsonl"))
    first.write_text("user,item,rating,time\n17.0,a,5,2024-01-01\n18.0,a,1,2024-01-02\n")
    second.write_bytes(gzip.compress(b"Date;Stars;SKU;Customer\n13/02/2024;2,5;a;17\n"))
    third.write_text('{"user": 18, "item": "b", "rating": 4, "time": 1710000000}')
    (tmp_path / "_SUCCESS").write_text("done")
    (tmp_path / "empty.csv").touch()
    for given in ([first, second, third], tmp_path):
        events = read_events(given)
        assert (events.user_ids, events.rating.tolist(), len(events.log)) == (["17", "18"], [2.5, 1, 4], 4)
    assert main(["check", str(first), str(third), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 3

    third.write_text("user,item\n19,c\n")
    said = []
    assert read_events(tmp_path, progress=said.append).user_ids == ["17", "18", "19"]
    assert any("3.jsonl: its columns differ" in line for line in said)


@pytest.mark.parametrize("hidden", ["_temporary/0", ".staging", "day=1/_tmp"])
def test_hidden_folders_are_skipped(tmp_path, hidden):
    folder = tmp_path / "_exports"
    parquet(folder / "a.parquet", "'ana' AS user, 'pie' AS item")
    parquet(folder / hidden / "a.parquet", "'staged' AS user, 'pie' AS item")
    assert read_events(folder).user_ids == ["ana"]


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"]
)
@pytest.mark.parametrize("given", ["", "table", "table/data"])
def test_a_table_that_keeps_deleted_rows_is_refused(tmp_path, log, given):
    parquet(tmp_path / "table/data/a.parquet", "'deleted' AS user, 'pie' AS item")
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).write_text("{}")
    with pytest.raises(InputError, match="deleted rows"):
        read_events(tmp_path / given)


def test_only_the_folders_below_the_given_path_name_columns(tmp_path):
    folder = tmp_path / "date=2024-06-01" / "action=purchase" / "events"
    parquet(folder / "user=a%2Fb" / "0.parquet", "'pie' AS item, DATE '2024-01-01' AS date")
    events = read_events(folder)
    assert (events.user_ids, events.time.tolist(), events.weight.tolist()) == (["a/b"], [1704067200], [1])


def test_nested_fields_and_typed_headers(tmp_path):
    path = tmp_path / "events"
    fields = [{"product_id": item, "my score": score} for item, score in (("p1", 1), ("p2", 5))]
    path.write_text("\n".join(json.dumps({"userId": "u", "properties": each}) for each in fields))
    events = read_events(path, ReadOptions(columns={"rating": "properties.my score"}))
    assert (events.item_ids, events.rating.tolist()) == (["p1", "p2"], [1, 5])
    parquet(path, "'u' AS user, {'position': 1, 'sku': 'p3'} AS properties")
    assert read_events(path).item_ids == ["p3"]
    path.write_text("user_id:token\titem_id:token\trating:float\nu\ta\t1\nu\tb\t4\n")
    assert read_events(path).rating.tolist() == [1, 4]


def test_a_footer_that_holds_only_an_amount_is_no_event(tmp_path):
    (tmp_path / "events").write_text("user,item,quantity\nu,a,2\nu,b,3\n,,5\n")
    assert len(read_events(tmp_path / "events")) == 2
