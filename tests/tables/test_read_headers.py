import pytest

import beoskit as bk

ROWS = ["1.5,70.25,-0.25", "1.75,82.5,1.5", "1.25,64.0,2.0"]
X, Y = [[1.5, 70.25], [1.75, 82.5], [1.25, 64]], [-0.25, 1.5, 2]


def table(*top, row_names=("", "", "")):
    rows = [name + row for name, row in zip(row_names, ROWS, strict=True)]
    return "\n".join([*top, *rows]) + "\n"


def contents(data):
    return data.feature_names, data.x.tolist(), data.y.tolist()


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize(
    "row_names",
    [
        ['"1",', '"3",', '"4",'],
        ["17,", "2,", "9,"],
        ["0,", "1,", "2,"],
        ['"2",', '"2.1",', '"5",'],
        ['"Mazda RX4",', '"Datsun",', '"Valiant",'],
        ["1,1,", "1,2,", "2,1,"],
    ],
)
def test_a_header_with_no_cell_for_row_names(read, row_names, delimiter):
    data = read(table('"a","b","y"', row_names=row_names).replace(",", delimiter))
    assert contents(data) == (["a", "b"], X, Y)
    assert "row index" in data.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        table("a,b,y", row_names=["1,", "1,", "4,"]),
        table("a,b,y,", row_names=["1,", "3,", "4,"]),
        "a,b,y\n1,5,2,25,0\n3,5,4,75,1\n",
    ],
    ids=["repeated", "padded by a spreadsheet", "unquoted decimal commas"],
)
def test_names_that_could_belong_to_either_end(read, text):
    with pytest.raises(bk.InputError, match=r"header names 3 of . columns"):
        read(text)


def test_an_empty_last_name_moves_nothing(read):
    assert contents(read(table("a,b,"), -1)) == (["a", "b"], X, Y)


@pytest.mark.parametrize("options", [{"target": "y"}, {"target": -1}, {"header_row": 1}])
@pytest.mark.parametrize(
    "units",
    [
        "m,kg,USD",
        "(m),[kg],",
        "-,%,1/s",
        "-,-,-",
        "cm,1,cm",
        "years,dollars,score",
        ",,y/n",
        "m,s,y",
    ],
)
def test_a_row_of_units(read, units, options):
    data = read(table("a,b,y", units), **options)
    assert contents(data) == (["a", "b"], X, Y)
    assert "Skipped row 2 as units" in data.notes[-1]


def test_two_rows_of_words_name_the_option(read):
    text = table("a,b,y", "stature,bulk,outcome")
    assert "--header-row 1" in " ".join(read(text, -1).notes)
    assert contents(read(text, -1, header_row=1)) == contents(read(text)) == (["a", "b"], X, Y)


def test_a_title_as_wide_as_the_table_is_not_its_header(read):
    assert contents(read(table("Made by,a program,today", "a,b,y"), -1)) == (["a", "b"], X, Y)


@pytest.mark.parametrize("target", ["y", -1])
@pytest.mark.parametrize("rows", [["NA,NA,1o"], ["<1,<1,<1"], ["lost,lost,lost"] * 2])
def test_faulty_first_rows_are_neither_header_nor_units(read, rows, target):
    text = table("a,b,y", *rows) + "\n".join(ROWS)
    with pytest.raises(bk.InputError, match="row 2, column 'y'"):
        read(text, target)
    assert contents(read(text, target, drop_incomplete=True)) == (["a", "b"], 2 * X, 2 * Y)


@pytest.mark.parametrize("target", [-1, "2021"])
@pytest.mark.parametrize(
    "text",
    [
        table("2019,2020,2021"),
        table("Sales", "2019,2020,2021"),
        table("2019,2020,2021", "kg,kg,kg"),
        table(",2019,2020,2021", row_names=["p,", "q,", "r,"]),
        table(",2019,2020,2021", row_names=["0,", "1,", "2,"]),
    ],
)
def test_a_header_of_years(read, text, target):
    assert contents(read(text, target)) == (["2019", "2020"], X, Y)


def test_years_beside_names(read):
    text = table("land,1990,2005,y", row_names=["p,", "q,", "r,"])
    assert contents(read(text, -1, drop="land")) == (["1990", "2005"], X, Y)


@pytest.mark.parametrize(
    "text",
    [
        table("400,410,420"),
        table("1,2,3"),
        "2019,2020,2021\n1950,2100,1875\n2040,1990,2001\n",
        "land,2020\np,1.5\nq,2.5\n",
    ],
)
def test_other_numbers_that_could_be_a_header(read, text):
    with pytest.raises(bk.InputError, match="--header-row 1"):
        read(text, -1)


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9\n",
        "1,2,3\n2,0,5\n0,4,1\n",
        "1950,2001\n1931,1999\n1960,2020\n",
        "2019,0.5,3\n2020,0.7,4\n2021,0.1,9\n",
    ],
)
def test_numbers_like_those_below_them_are_data(read, text):
    assert read(text, -1).rows.tolist() == [1, 2, 3]


def test_a_class_called_average_is_not_a_summary(read):
    text = "y,a,b\ngood,1,5\npoor,2,6\naverage,3,7\n"
    assert read(text, positive="average").y.tolist() == [0, 0, 1]
    assert read(text + "average,4,8\n", "b", drop="y").y.tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("title", ["Instrument,X,1a\nOperator,Bob,2b", "Made by,me,on,Monday"])
def test_names_that_are_also_units_stay_names_under_a_title(read, title):
    assert contents(read(table(title, "m,V,y"), -1)) == (["m", "V"], X, Y)
