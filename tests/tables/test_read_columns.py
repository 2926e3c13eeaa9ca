"""Categories, dates, gaps and names, and a saved network that reads them alike."""

import io

import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk

TABLE = """id,name,town,day,size,y
7,Ada,Oslo,1970-01-02,1.5,1
3,Bo,rome,1970-01-03,?,2
9,Cy,Rome,,3.5,3
4,Di,,1970-01-11,8.5,4
5,Ed,Oslo,1970-01-05,2.5,
"""
FEATURES = ["town=(missing)", "town=Oslo", "town=rome", "day", "size"]
X = [[0, 1, 0, 1, 1.5], [0, 0, 1, 2, 3], [0, 0, 1, 3, 3.5], [1, 0, 0, 10, 8.5]]


def column(*cells):
    return "a,b,y\n" + "".join(f'"{cell}",0.5,1.5\n' for cell in cells)


def test_an_ordinary_table_needs_no_options(read):
    data = read(TABLE)
    assert (data.feature_names, data.x.tolist(), data.y.tolist()) == (FEATURES, X, [1, 2, 3, 4])
    assert [note.partition(".")[0] for note in data.notes[2:]] == [
        "Made a column of 0 and 1 for each category of 'town'",
        "Read 'day' as dates, in days since 1970",
        "Left out 'id', 'name', as only naming or numbering the rows",
        "Filled the missing cells of 'day', 'size' with the column's median",
        "Left out the rows with no target: 1, the first row 6",
    ]
    assert read(TABLE, drop_incomplete=True).rows.tolist() == [2]
    assert read(TABLE, keep=["id", "name"]).x.shape == (4, 10)


@pytest.mark.parametrize(
    "days",
    [
        ["1970-01-02", "1970-01-14T00:00:00Z"],
        ["1970-01-02 01:00+01:00", "1970-01-14 02:00+02:00"],
        ["02/01/1970", "14/01/1970"],
        ["1/2/70", "1/14/70"],
        ["2.1.1970 00:00", "14.1.1970 00:00"],
        ["1970/01/02", "1970/01/14"],
        ["2-Jan-70", "14-Jan-70"],
        ["January 2, 1970", "January 14, 1970"],
        ["1/2/1970 12:00 AM", "1/14/1970 12:00 AM"],
    ],
)
def test_dates(read, days):
    assert read(column(*days)).x[:, 0].tolist() == [1, 13]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in row 2.*day or its month first"),
        (["2024-01-02", "2024-01-03", "2024-13-45"], "row 4.*'2024-13-45', which is not a date"),
        ([*range(100), "n.d.", "n.d.", "lost"], "row 102.*'n.d.'.*The column has 3"),
        ([*50 * [1, 2], "two", "two"], "row 102.*'two'"),
        ([*np.arange(100) / 7, *30 * ["<0.1"]], "row 102.*'<0.1'"),
        ([f"{i % 30} kg" for i in range(99)], "row 2.*'0 kg', which is not a plain number"),
        (["12%", "0.5", "0.25"], "row 2.*'12%'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_numbers_and_dates_with_bad_cells_are_never_categories(read, cells, message):
    with pytest.raises(bk.InputError, match=message):
        read(column(*cells))


@pytest.mark.parametrize("form", ["${}", "{} €", "{}%", "£ {}"])
def test_a_sign_that_every_cell_has(read, form):
    text = column(form.format("1,439.70"), "", form.format("12.5"))
    assert read(text, "a").y.tolist() == [1439.7, 12.5]
    assert read(text).x[::2, 0].tolist() == [1439.7, 12.5]


def test_codes_of_which_some_are_numbers(read):
    assert read(column(*6 * [2, 3, 4, "5more"])).feature_names[:4] == [
        "a=2",
        "a=3",
        "a=4",
        "a=5more",
    ]
    tickets = [*range(1000, 1070), *(f"PC {i}" for i in range(30))]
    for names in (tickets, [f"382-{4657 + i}" for i in range(30)]):
        assert read(column(*names)).feature_names == ["b"]


def test_only_the_common_categories_get_features(read):
    data = read(column(*3 * [f"town {i}" for i in range(150)], "town 149"))
    assert data.x.shape[1] == 101
    assert "a=town 149" in data.feature_names
    assert "100 most common" in data.notes[-1]


def test_a_table_of_words_with_or_without_a_header(read):
    rows = 3 * "x,low,e\nb,high,p\n"
    assert read(rows, -1).x.tolist() == read("cap,price,y\n" + rows).x.tolist()
    assert len(read(rows, -1).x) == 6


def test_spaces_and_then_a_tab_and_a_quoted_name(read):
    rows = ['18.0   8   3504.  1\t"buick skylark 320"', '15.0   4   ?      2\t"amc rebel"']
    data = read("\n".join([*rows, '16.0   6   3436.  1\t"ford torino"']), 0)
    assert data.x.tolist() == [[8, 3504, 1], [4, 3470, 2], [6, 3436, 1]]


def test_tabs_between_names_that_end_in_numbers(read):
    data = read("make\ty\n" + 2 * "Boeing 747\t5\nBoeing 737\t2\n")
    assert (data.feature_names, data.y.tolist()) == (
        ["make=Boeing 737", "make=Boeing 747"],
        [5, 2, 5, 2],
    )


def test_a_short_row_is_not_filled_in(read):
    text = "a,y,b\n1,2,3\n4,5,6\n7,8\n"
    with pytest.raises(bk.InputError, match="Row 4 has 2 cells"):
        read(text)
    assert read(text, drop_incomplete=True).y.tolist() == [2, 5]


@pytest.mark.parametrize("drop_incomplete", [False, True])
def test_records_that_wrap(read, drop_incomplete):
    with pytest.raises(bk.InputError, match=r"4 and 2 cells in turn.*wrap"):
        read(5 * " 0.1 18.0 2.3 0\n  396.9 24.0\n", -1, drop_incomplete=drop_incomplete)


@pytest.fixture
def saved(read, tmp_path):
    """Its output is the features' sum with the weights 100, 200, 300, 1 and 0.1."""
    data = read(TABLE)
    network = bk.TwoLayerReLU(torch.tensor([[100, 200, 300, 1, 0.1]]).double(), [0.0], [1.0])
    bk.save_network(
        tmp_path / "n", bk.SavedNetwork(network, None, data.feature_names, "y", data.columns)
    )
    return bk.load_network(tmp_path / "n")


def test_a_saved_network_takes_the_raw_table(saved, tmp_path):
    frame, expected = pd.read_csv(io.StringIO(TABLE)), [201.15, 302.3, 303.35, 110.85, 204.25]
    forms = [
        tmp_path / "table.csv",
        frame,
        frame.iloc[:, ::-1].rename(columns=str.upper),
        pd.read_csv(
            io.StringIO(TABLE), parse_dates=["day"], na_values="?", dtype={"town": "category"}
        ),
    ]
    for raw in forms:
        assert saved.predict(raw).tolist() == pytest.approx(expected)
    for encoded in (X, pd.DataFrame(X, columns=FEATURES)):
        assert saved.predict(encoded).tolist() == pytest.approx(expected[:4])


def test_a_new_category_is_zero_and_a_bad_cell_is_named(saved):
    new = pd.DataFrame({"town": ["Lima"], "day": ["1970-01-03"], "size": [10]})
    assert saved.predict(new).item() == pytest.approx(3)
    with pytest.raises(bk.InputError, match="row 0, column 'size' holds 'big'"):
        saved.predict(new.assign(size="big"))
    with pytest.raises(bk.InputError, match="no single column for 'day'"):
        saved.predict(new.drop(columns="day"))


def test_dates_that_were_text_may_come_typed(read):
    data = read(column("02/01/1970", "14/01/1970"))
    network = bk.TwoLayerReLU([[1.0, 0.0]], [0.0], [1.0])
    frame = pd.DataFrame({"a": pd.to_datetime(["1970-02-01"]), "b": [0]})
    assert bk.SavedNetwork(network, columns=data.columns).predict(frame).tolist() == [31]


def test_a_row_with_no_target_adds_no_category_and_a_lone_class_is_named(read):
    data = read("town,y\nLima,\n" + 2 * "Oslo,cat\nRome,dog\n" + "Oslo,dog.\n")
    assert data.feature_names == ["town=Oslo", "town=Rome"]
    assert "Only one row has each of 'dog.', which may be slips." in data.notes
