import numpy as np
import pandas as pd
import pytest

import beoskit as bk

CLEAN = "âge,income,y\n34,1250.5,-0.25\n51,980.0,1.5\n28,12000.75,2.0\n"
X, Y = [[34, 1250.5], [51, 980], [28, 12000.75]], [-0.25, 1.5, 2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change, text=CLEAN):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


SAME_TABLE = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250").replace("12000", "12.000"),
    "thousands spaces": EUROPEAN.replace("12000", "12\u202f000"),
    "thousands commas": CLEAN.replace("12000.75", '"12,000.75"'),
    "quoted decimal commas": each_line(
        lambda _, line: '"' + line.replace(";", '","') + '"', EUROPEAN
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": each_line(lambda _, line: "  " + line.replace(",", "   ")),
    "bars": CLEAN.replace(",", " | "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing delimiters": each_line(lambda _, line: line + ",,"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Survey 2020\nMade by,a program,version 2\n\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "pandas index": each_line(lambda n, line: f"{n - 1 if n else ''},{line}"),
    "R row names": each_line(lambda n, line: f'"{n}",{line}' if n else line),
    "savetxt": "# " + CLEAN,
    "letter case": CLEAN.replace(",y", ", Y "),
    "minus sign": CLEAN.replace("-", "−").encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_as_people_save_it(read, form):
    data = read(SAME_TABLE[form])
    assert (data.x.tolist(), data.y.tolist(), data.feature_names) == (X, Y, ["âge", "income"])


def test_it_says_what_it_detected(read):
    data = read("Survey\n\n" + EUROPEAN)
    assert data.rows.tolist() == [4, 5, 6]
    assert data.notes == [
        "Read text with semicolons between cells.",
        "Skipped the text above row 3 as a title.",
        "Took row 3 as the header.",
        "Read commas as decimal marks.",
    ]


@pytest.mark.parametrize("target", [2, -1, "2", "-1"])
@pytest.mark.parametrize("header", ["", "0,1,2\n"])
def test_columns_without_names(read, target, header):
    data = read(header + CLEAN.partition("\n")[2], target)
    assert (data.x.tolist(), data.y.tolist(), data.feature_names) == (X, Y, ["0", "1"])


def test_without_a_target_every_column_is_a_feature(read):
    data = read(CLEAN, None)
    assert (data.x.shape, data.y) == ((3, 3), None)


def test_every_digit_survives(read):
    frame = pd.DataFrame(np.random.default_rng(0).standard_cauchy((2500, 3)), columns=[*"aby"])
    assert read(frame.to_csv()).x.tolist() == frame[["a", "b"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "message", "options", "x"),
    [
        (
            "a,c,y\n1,20_1,0\n2,20_2,1\n",
            "row 2, column 'c' holds '20_1'",
            {"drop": "c"},
            [[1], [2]],
        ),
        (
            "a,y\n1,0\ninf,1\n3,0\n",
            "row 3, column 'a' holds 'inf'",
            {"drop_incomplete": True},
            [[1], [3]],
        ),
        (
            "a,y\n1o,0\n2,1\n3,0\n",
            "row 2, column 'a' holds '1o'",
            {"drop_incomplete": True},
            [[2], [3]],
        ),
        (
            "a;y\n1,250;0\n2,500;1\n",
            "'1,250' in row 2, column 'a'.*--decimal",
            {"decimal": ","},
            [[1.25], [2.5]],
        ),
        (
            "a;y\n1.250;0\n2.500;1\n",
            "'1.250' in row 2, column 'a'.*--decimal",
            {"decimal": ","},
            [[1250], [2500]],
        ),
    ],
)
def test_a_message_names_the_cell_and_the_option_that_settles_it(read, text, message, options, x):
    with pytest.raises(bk.InputError, match=message):
        read(text)
    assert read(text, **options).x.tolist() == x


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("", "y", "has no rows"),
        ("a,y\n", "y", "no rows of data"),
        ("y\n1\n2\n", "y", "no features"),
        (CLEAN, "incom", "no column 'incom'. Did you mean 'income'"),
        ("y,y,a\n1,2,3\n", "y", "2 columns are called 'y'.*0 or 1"),
        ("a;y\n1.5;0\n2,5;1\n", "y", "mix decimal points, as '1.5' in row 2.*'2,5' in row 3"),
        ("a,y\n1,0\n2,1,7\n3,0\n", "y", "Row 3 has '7' in a column with no header"),
        (",a,y\nA,1,0\nB,2,1\nTotal,3,1\n", "y", "Row 4 begins 'Total'"),
        ("0,1,2\n3,4,5\n6,7,8\n", 2, "Row 1 could be the header or data.*--header-row"),
        ("1.5,2o,3\n3,4,5\n6,7,8\n", 2, "Row 1 could be the header or data"),
        ("value\n1,5\n2,25\n", None, "two columns of whole numbers, or one.*--delimiter"),
        ('a,y\n"1,0\n' + "2,1\n" * 40_000, "y", "Row 2 .* quote left open"),
        ('a,y\n1,0\n2,"1\n3,0', "y", "Row 3 .* quote left open"),
        (bytes(range(256)) * 9, "y", "not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read(read, content, target, message):
    with pytest.raises(bk.InputError, match=f"table.csv: .*{message}"):
        read(content, target)


def test_the_header_row_can_be_given(read):
    assert read("0,1,2\n3,4,5\n", 2, header_row=0).y.tolist() == [2, 5]
    assert read("0,1,2\n3,4,5\n", 2, header_row=1).y.tolist() == [5]


def test_class_labels(read):
    assert read("a,y\n1,yes\n2,No\n3,Yes\n").y.tolist() == [1, 0, 1]
    assert read("a,y\n1,TRUE\n2,FALSE\n").y.tolist() == [1, 0]
    assert read("a,y\n1,3\n2,7\n3,5\n", positive="7").y.tolist() == [0, 1, 0]
    with pytest.raises(bk.InputError, match="classes '3', '7'"):
        read("a,y\n1,3\n2,7\n", positive=4)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("shift_jis", ["面積", "部屋数", "価格"]),
        ("gbk", ["面积", "房间", "价格"]),
        ("cp1251", ["площадь", "комнаты", "цена"]),
    ],
)
def test_other_encodings_are_read_when_given_and_never_in_silence(read, encoding, names):
    text = ",".join(names) + "\n" + CLEAN.partition("\n")[2]
    for data in (read(text, names[2]), read(text.encode(encoding), names[2], encoding=encoding)):
        assert (data.x.tolist(), data.y.tolist(), data.feature_names) == (X, Y, names[:2])
        assert "--encoding" not in " ".join(data.notes)
    with pytest.raises(bk.InputError, match=r"(cp1252|utf_16).*--encoding"):
        read(text.encode(encoding), names[2])


def test_a_guessed_encoding_is_named(read):
    assert "cp1252" in read(CLEAN.encode("cp1252")).notes[-1]
    assert "--encoding" in read(CLEAN.encode("cp1252")).notes[-1]


def test_a_given_encoding(read):
    assert read(CLEAN.encode("utf-8-sig"), encoding="utf-8").feature_names == ["âge", "income"]
    with pytest.raises(bk.InputError, match=r"not utf-8 .*--encoding"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")
    for wrong in ("klingon", "hex", "", 8):
        with pytest.raises(bk.InputError, match="encoding must be"):
            read(CLEAN, encoding=wrong)


def test_an_unusual_delimiter_is_asked_for(read):
    with pytest.raises(bk.InputError, match="--delimiter"):
        read(CLEAN.replace(",", ":"))
    assert read(CLEAN.replace(",", ":"), delimiter=":").x.tolist() == X


@pytest.mark.parametrize(
    ("name", "values", "noted"),
    [
        ("id", [1, 2, 3, 4, 5, 6], True),
        ("PassengerId", [907, 12, 55, 3, 401, 77], True),
        ("n", [0, 1, 2, 3, 4, 5], False),
        ("rownames", [1, 2, 4, 5, 8, 9], True),
        ("group_id", [1, 1, 2, 2, 3, 3], False),
        ("acid", [907, 12, 55, 3, 401, 77], False),
    ],
)
def test_a_feature_that_numbers_the_rows_is_left_out(read, name, values, noted):
    data = read(f"a,{name},y\n" + "".join(f"0.5,{value},1.5\n" for value in values))
    assert data.feature_names == (["a"] if noted else ["a", name])
    assert (f"Left out '{name}'" in data.notes[-1]) == noted


@pytest.mark.parametrize("cell", ["(0.5)", "0.5-", "12%", "<0.1"])
@pytest.mark.parametrize("target", ["a", "y"])
def test_no_advice_leaves_out_a_number_that_is_only_miswritten(read, cell, target):
    with pytest.raises(bk.InputError, match=r"row 4.*Correct such cells") as caught:
        read(f"a,y\n1.5,0\nNA,1\n{cell},0\n2.5,1\n", target)
    assert "--drop-incomplete" not in str(caught.value)


def test_utf_8_goes_before_a_smoother_reading_as_windows_1252(read):
    rows = 3 * "71,12132.72,0.4116,Severe\n58,14589.93,1.0425,Mild\n50,10872.5,−0.1285,Mild\n"
    assert read("age,income,ratio,y\n" + rows).x[-1].tolist() == [50, 10872.5, -0.1285]
