import struct

import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit.experiments.classes import looks_like_classes


def with_labels(*labels):
    return "a,y\n" + "".join(f"0.5,{label}\n" for label in labels)


@pytest.mark.parametrize("drop_incomplete", [False, True])
@pytest.mark.parametrize(
    "labels",
    [("None", "Mild", "Severe"), ("NA", "EU", "AS"), ("Na", "K", "Ca"), ("3+", "1", "2")],
)
def test_a_class_is_never_taken_for_a_gap(read, labels, drop_incomplete):
    text = with_labels(*5 * labels)
    data = read(text, drop_incomplete=drop_incomplete)
    assert [data.classes[int(number)] for number in data.y] == 5 * list(labels)
    for positive in labels:
        data = read(text, positive=positive, drop_incomplete=drop_incomplete)
        assert data.y.tolist() == 5 * [label == positive for label in labels]


@pytest.mark.parametrize("labels", [("+", "-"), ("None", "Some"), ("alt", "null")])
def test_two_classes_of_which_one_looks_like_a_gap(read, labels):
    assert read(with_labels(*labels), drop_incomplete=True).y.tolist() == [0, 1]


def test_an_empty_label_is_missing_and_none_is_not(read):
    data = read(with_labels("None", "", "Mild", "Severe"))
    assert (data.y.tolist(), data.classes) == ([1, 0, 2], ["Mild", "None", "Severe"])
    assert data.notes[-1] == "Left out the rows with no target: 1, the first row 3."


def test_na_among_labels_is_missing_unless_it_is_asked_for(read):
    text = with_labels("male", "NA", "female")
    assert read(text).y.tolist() == [1, 0]
    assert read(text, positive="NA").y.tolist() == [0, 1, 0]


def test_none_among_numbers_is_missing(read):
    assert read(with_labels(1.5, None, None, 2)).y.tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("labels", "are_classes"),
    [
        (5 * [*range(10)], True),
        (5 * [-1, 0, 1], True),
        (5 * [*range(100)], True),
        ([2, 4, 4], True),
        (5 * [0.5, 1, 2], False),
        ([120, 340, 95], False),
        (5 * [*range(1, 30)] + 50 * [9], False),
    ],
)
def test_which_numbers_are_classes(read, labels, are_classes):
    data = read(with_labels(*labels))
    assert (data.y.tolist(), looks_like_classes(data)) == (labels, are_classes)


def test_texts_that_are_too_many_for_classes(read):
    with pytest.raises(bk.InputError, match="30 different texts, such as '0 kg'"):
        read(with_labels(*(f"{i} kg" for i in range(30))))


X = np.array([[0.5, 1], [1.5, 4], [2.5, 9], [3.5, 7]])
Y = np.array([2, 1, 2, 3], "u1")
ONE_HOT = np.eye(4)[Y]
LABEL_FILES = {
    "y.npy": lambda path: np.save(path, Y),
    "column.npy": lambda path: np.save(path, Y[:, None]),
    "hot.npy": lambda path: np.save(path, ONE_HOT),
    "y.npz": lambda path: np.savez(path, Y),
    "both.npz": lambda path: np.savez(path, x=X, y=Y),
    "splits.npz": lambda path: np.savez(path, y_test=Y[:2], y_train=Y),
    "y.pt": lambda path: torch.save(torch.tensor(Y), path),
    "y-idx1-ubyte": lambda path: path.write_bytes(struct.pack(">II", 2049, 4) + Y.tobytes()),
    "y.txt": lambda path: np.savetxt(path, Y),
    "series.csv": pd.Series(Y).to_csv,
    "unnamed.csv": lambda path: pd.Series(Y).to_csv(path, index=False),
    "named.csv.gz": lambda path: pd.Series(Y, name="digit").to_csv(path, index=False),
    "y.parquet": pd.DataFrame({"digit": Y}).to_parquet,
    "y.xlsx": pd.DataFrame({"digit": Y}).to_excel,
}


@pytest.fixture
def features(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels_from_a_second_file(features, tmp_path, name):
    LABEL_FILES[name](tmp_path / name)
    data = bk.read_dataset(features, labels=tmp_path / name)
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    assert bk.read_dataset(features, labels=tmp_path / name, positive=2).y.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("header", ["", "kind\n"])
@pytest.mark.parametrize(
    "names", [("cat", "dog"), ("Ankle boot", "Top hat"), ("class 0", "class 1")]
)
def test_a_list_of_words_with_or_without_a_header(features, tmp_path, header, names):
    (tmp_path / "y.txt").write_text(header + "".join(names[i] + "\n" for i in (0, 1, 1, 0)))
    delimiter = "," if "class 0" in names else None
    assert bk.read_dataset(features, labels=tmp_path / "y.txt", delimiter=delimiter).y.tolist() == [
        0,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind\ncat\ndog\ncat\n", "3 labels for 4 rows"),
        ("0\n1\n0\n1\n1\n", "5 labels for 4 rows"),
        ("p,q\n1,2\n3,4\n5,6\n7,8\n", "columns 'p', 'q'.*--target"),
        ("y\n1\n1o\n2\n3\n", "row 3, column 'y'"),
    ],
)
def test_an_error_in_the_labels_names_their_file(features, tmp_path, text, message):
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(bk.InputError, match=f"y.csv: .*{message}"):
        bk.read_dataset(features, labels=tmp_path / "y.csv")


def test_rows_leave_both_files_together(read, tmp_path):
    (tmp_path / "y.csv").write_text("p,q\n1,5\n2,6\n3,\n4,8\n")
    data = read("a\nNA\n20\n30\n40\n", "q", labels=tmp_path / "y.csv", drop_incomplete=True)
    assert (data.x.tolist(), data.y.tolist(), data.target_name) == ([[20], [40]], [6, 8], "q")


def test_a_column_in_both_files_must_agree(read, tmp_path):
    (tmp_path / "y.csv").write_text("id,y\n7,0.5\n9,1.5\n")
    options = {"labels": tmp_path / "y.csv", "drop": "id"}
    assert read("id,a\n7,1\n9,2\n", None, **options).y.tolist() == [0.5, 1.5]
    with pytest.raises(bk.InputError, match=r"row 2, column 'id'.*same order"):
        read("id,a\n9,2\n7,1\n", None, **options)


def test_the_target_is_never_also_a_feature(read, tmp_path):
    (tmp_path / "y.csv").write_text("y\n0.5\n1.5\n")
    assert read("a,y\n1,0.5\n2,1.5\n", None, labels=tmp_path / "y.csv").feature_names == ["a"]
    np.savez(tmp_path / "a.npz", x=X[:2], y=Y[:2])
    data = bk.read_dataset(tmp_path / "a.npz", labels=tmp_path / "y.csv")
    assert (data.x.tolist(), data.y.tolist()) == (X[:2].tolist(), [0.5, 1.5])


def test_labels_are_the_same_in_any_form_of_unicode(read):
    assert read(with_labels("caf\xe9", "cafe\u0301", "tea", "ｔｅａ")).y.tolist() == [0, 0, 1, 1]


def test_both_files_with_the_numbered_headers_of_pandas(read, tmp_path):
    pd.Series([1, 0, 0, 1]).to_csv(tmp_path / "y.csv", index=False)
    data = read(pd.DataFrame(X).to_csv(index=False), None, labels=tmp_path / "y.csv")
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), [1, 0, 0, 1])
