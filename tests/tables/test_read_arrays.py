import gzip
import struct

import numpy as np
import pytest
import torch

import beoskit as bk

X = np.array([[0.5, 1], [1.5, 4], [2.5, 9]])
Y = np.array([2.0, 0, 1])
TX, TY = torch.tensor(X), torch.tensor(Y)
SPLITS = {"x_test": X[:2] + 1, "x_train": X, "y_train": Y, "y_test": Y[:2] + 1}


@pytest.fixture
def read(tmp_path):
    """Read a dict of arrays as NPZ, or anything else as PT."""

    def read(content, target=None, *, npz=False, **options):
        path = tmp_path / ("a.npz" if npz else "a.pt")
        np.savez(path, **content) if npz else torch.save(content, path)
        return bk.read_dataset(path, target, **options)

    return read


def numbers(data):
    return data.x.tolist(), data.y.tolist()


@pytest.mark.parametrize("npz", [True, False])
@pytest.mark.parametrize(
    "arrays",
    [
        SPLITS,
        {"Xtrain": X, "Ytrain": Y[None], "Xtest": X + 1, "Ytest": Y[None] + 1},
        {"train_images": X[:, None], "train_labels": Y[:, None], "val_images": X + 1},
        {"target": Y, "data": X, "weights": Y + 1, "mean": X[0], "version": np.array(3)},
        {"test_data": X + 1, "test_labels": Y + 1, "data": X, "labels": Y},
        {"testImages": X, "testLabels": Y, "label_names": Y + 1},
        {"strain": X[:, 0], "values": X[:, 1], "target": Y, "grid": np.ones(7)},
        {"arr_0": X, "arr_1": Y},
        {"age": Y, "spectra": X},
        {"inputs": X, "labels": np.eye(3)[Y.astype(int)]},
        {"a": X[:, 0], "b": X[:, 1], "y": Y},
    ],
    ids=" ".join,
)
def test_arrays_of_other_names(read, arrays, npz):
    content = arrays if npz else {name: torch.tensor(array) for name, array in arrays.items()}
    assert numbers(read(content, npz=npz)) == (X.tolist(), Y.tolist())


def test_the_choice_is_told_and_can_be_changed(read):
    notes = " ".join(read(SPLITS, npz=True).notes)
    assert "'x_train' as the features" in notes
    assert "Left out the arrays 'x_test', 'y_test'" in notes
    test = (X[:2] + 1).tolist(), (Y[:2] + 1).tolist()
    assert numbers(read(SPLITS, "y_test", npz=True)) == test
    assert numbers(read(SPLITS, npz=True, drop=["x_train", "y_train"])) == test
    unmarked = {"x": X[:2], "y": Y[:2], "x_test": X[:2] + 1, "y_test": Y[:2] + 1}
    assert numbers(read(unmarked, "y_test", npz=True)) == test
    assert numbers(read({"p": X + 1, "q": X, "r": Y}, npz=True, drop="p"))[0] == X.tolist()


def test_an_array_beside_x_is_the_target_only_if_named_so(read):
    arrays = {"x": X, "weights": Y, "about": np.array([{}, {}])}
    assert read(arrays, npz=True).y is None
    assert read(arrays, "weights", npz=True).y.tolist() == Y.tolist()
    with pytest.raises(bk.InputError, match=r"no column 'wait'.*'weights'"):
        read(arrays, "wait", npz=True)


@pytest.mark.parametrize("target", [0, "0", "x0"])
def test_a_column_of_x_as_the_target_leaves_y_out(read, target):
    assert numbers(read({"x": X, "y": Y}, target, npz=True)) == ([[1], [4], [9]], [0.5, 1.5, 2.5])


def test_pickled_labels_are_not_passed_over(read):
    with pytest.raises(bk.InputError, match="'y' holds Python objects"):
        read({"x": X, "y": Y.astype(object)}, npz=True)


@pytest.mark.parametrize(
    "content",
    [
        (TX, TY),
        [TX.bfloat16(), TY.long()],
        (TX.clone().requires_grad_(), TY.tolist()),
        (TX.to_sparse(), TY.half()),
        {"train": (TX, TY), "test": (TX + 1, TY + 1), "name": "toy"},
        {"test": {"x": TX + 1, "y": TY + 1}, "train": {"x": TX, "y": TY}},
    ],
)
def test_tensors(read, content):
    assert numbers(read(content)) == (X.tolist(), Y.tolist())


def test_one_tensor(read):
    assert numbers(read(torch.column_stack([TX, TY]), -1)) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(2, 3).state_dict(), "a model's weights"),
        (torch.utils.data.TensorDataset(TX, TY), r"torch.save\(\(x, y\)"),
        (list(torch.ones(20, 2)), "torch.stack"),
        (list(torch.ones(4, 2)), "torch.stack"),
        ({"epoch": 3}, "no array"),
        (torch.ones(1, 1).expand(10**7, 10**7), "GB of memory"),
    ],
)
def test_other_things_that_torch_saves(read, content, message):
    with pytest.raises(bk.InputError, match=message):
        read(content)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("code", "dtype"), [(8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")]
)
def test_idx(tmp_path, code, dtype, suffix):
    images = (np.arange(24).reshape(4, 2, 3) * 11 - 100).astype(dtype)
    content = struct.pack(">HBB3I", 0, code, 3, 4, 2, 3) + images.tobytes()
    path = tmp_path / f"images-idx3-ubyte{suffix}"
    path.write_bytes(gzip.compress(content) if suffix else content)
    assert bk.read_dataset(path).x.tolist() == images.reshape(4, 6).tolist()
    path.write_bytes(gzip.compress(content[:-1]) if suffix else content[:-1])
    with pytest.raises(bk.InputError, match="damaged idx"):
        bk.read_dataset(path)


def test_a_second_array_in_an_npy_file_is_not_passed_over(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, X)
        np.save(file, Y)
    assert "second array" in bk.read_dataset(tmp_path / "a.npy").notes[-1]
