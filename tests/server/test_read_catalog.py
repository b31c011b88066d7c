import json

import pytest

from tacitrec_server.data.cell_types import split_tags
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*lines, said=None, **options):
        path = tmp_path / "items"
        path.write_text("\n".join(lines), encoding="utf-8")
        return read_catalog(path, ReadOptions(**options), ([] if said is None else said).append)

    return read


def test_columns_are_typed_where_the_whole_column_agrees(read):
    catalog = read(
        "ID,Name,Genres,Expires,price,vegan,zip,artist",
        '007,"Salt, ""Fat""",a|b,2030-01-01,"1,250.5",Yes,01234,NA',
        "8,=cmd(),,never,n/a,FALSE,99999,",
    )
    assert (catalog.ids, catalog.titles) == (["007", "8"], ['Salt, "Fat"', "=cmd()"])
    assert (catalog.tags, catalog.expires) == ([("a", "b"), ()], [1893456000, None])
    assert catalog.columns == {
        "price": [1250.5, None],
        "vegan": [True, False],
        "zip": ["01234", "99999"],
        "artist": ["NA", None],
    }


@pytest.mark.parametrize("cells", [("3", "4", "about 5"), ("$3", "$4", "€5"), ("yes", "no", "maybe")])
def test_a_column_that_is_nearly_typed_is_reported(read, cells):
    said = []
    catalog = read("item,x", *(f"{n},{cell}" for n, cell in enumerate(cells)), said=said)
    assert catalog.columns["x"][2] == cells[2]
    assert f"row 4: {cells[2]!r}" in said[-1]


@pytest.mark.parametrize("separator", ["::", "\t"])
def test_no_header_and_quotation_marks_in_titles(read, separator):
    titles = ['"Weird Al", Live', 'The 12" Single', "Star Wars: Episode I"]
    catalog = read(*(separator.join((str(n), title, "Comedy|Music")) for n, title in enumerate(titles)))
    assert catalog.titles == titles
    assert set(catalog.tags) == {("Comedy", "Music")}


def test_json_lines_with_lists_and_missing_keys(read):
    objects = [{"id": 1, "tags": ["a|b", "c"]}, {"id": 2, "title": "Two", "tags": [], "a/b": True}]
    catalog = read(*map(json.dumps, objects))
    assert (catalog.ids, catalog.titles, catalog.tags) == (["1", "2"], ["", "Two"], [("a|b", "c"), ()])
    assert catalog.columns == {"a/b": [None, True]}


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["a, b", "c"], [("a", "b"), ("c",)]),
        (["salt, fat", "x|y|x"], [("salt, fat",), ("x", "y")]),
        (["['a', \"it's\"]", "[b]x[/b]"], [("a", "it's"), ("[b]x[/b]",)]),
        (['{a,"b, c"}', "{}", "{a,NULL}"], [("a", "b, c"), (), ("a",)]),
        (["{'a', 'b'}", "[a, b c]", "[REC]"], [("a", "b"), ("a", "b c"), ("[REC]",)]),
        (["(no genres listed)", "cre\u0300me"], [(), ("crème",)]),
    ],
)
def test_tags(cells, tags):
    assert split_tags(cells) == tags


def test_an_item_may_repeat_only_with_the_same_values(read):
    assert read("item,title", "1,Pie", "1,Pie").ids == ["1"]
    with pytest.raises(InputError, match="row 3: the item '1' is already in row 2"):
        read("item,allergen", "1,nuts", "1,none")


def test_a_row_of_totals_is_not_an_item(read):
    with pytest.raises(InputError, match=r"row 3.*totals"):
        read("item,title,price", "1,Pie,4", "Total,,4")


def test_the_flag_for_the_catalogs_id_is_apart_from_the_events_item(read):
    with pytest.raises(InputError, match="--column id="):
        read("ref,title", "a,Pie")
    assert read("ref,title", "a,Pie", columns={"id": "ref", "item": "2"}).ids == ["a"]


def test_movielens_titles(real_data):
    catalog = read_catalog(real_data / "ml-1m/movies.dat")
    assert len(catalog) == 3883
    assert catalog.select(["73"]).titles == ["Misérables, Les (1995)"]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_spaces_inside_headers_do_not_pass_for_the_separator(read, separator):
    row = separator.join(["SKU-1", "Nord Light Tent", "250"])
    with pytest.raises(InputError, match="no item column among 'Product Ref', 'Product Name'"):
        read(separator.join(["Product Ref", "Product Name", "Price (EUR)"]), row)
    catalog = read(separator.join(["Product Code", "Product Name", "Price (EUR)"]), row)
    assert (catalog.ids, catalog.titles) == (["SKU-1"], ["Nord Light Tent"])
