from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import safetensors.torch
import torch

import beoskit as bk
from beoskit._base import formats
from support.problems import normal, random_problem


@pytest.fixture
def path(tmp_path):
    bk.save_network(tmp_path / "n.safetensors", random_problem(1, 3, 5).network)
    return tmp_path / "n.safetensors"


@pytest.mark.parametrize("beta", [None, 0.3])
def test_a_network_comes_back_whole(tmp_path, dtype, beta):
    network = random_problem(1, 3, 5, beta=beta, dtype=dtype).network
    network.w.data = network.w.data.T.contiguous().T
    network.v.requires_grad_(False)
    bk.save_network(tmp_path / "n", network)
    loaded = bk.load_network(tmp_path / "n").network
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)
    assert (loaded.w.requires_grad, loaded.v.requires_grad) == (True, False)


def test_predictions_are_in_raw_units_and_follow_column_names(tmp_path):
    network, x, y = random_problem(9, 2, 5)
    transform = bk.Standardizer.fit(x, y)
    bk.save_network(tmp_path / "n", bk.SavedNetwork(network, transform, ["a", "b"], "y"))
    expected = network((x - x.mean(0)) / x.std(0, correction=0) / 2**0.5) * y.std(correction=0)
    frame = pd.DataFrame({"y": y, "b": x[:, 1], "a": x[:, 0]})
    torch.testing.assert_close(bk.load_network(tmp_path / "n").predict(frame), expected + y.mean())


def house_prices(names):
    network, x, _ = random_problem(4, 3, 5)
    saved = bk.SavedNetwork(network, None, ["area", "rooms", "age"])
    return saved.predict(pd.DataFrame(x.numpy(), columns=names)), network, x


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["Age", "Rooms", "Area"], [2, 1, 0]),
        ([" age", "AREA ", "rooms"], [1, 2, 0]),
        (None, [0, 1, 2]),
    ],
)
def test_columns_are_matched_as_people_read_their_names(names, order):
    found, network, x = house_prices(names)
    assert torch.equal(found, network.predict(x[:, order]))


def test_other_names_are_never_taken_by_position():
    for names in (["size", "rooms", "age"], ["age", "rooms", "size"], ["Age", "AGE", "area"]):
        with pytest.raises(bk.InputError, match="Name its columns 'area', 'rooms', 'age'"):
            house_prices(names)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_standardised_rows_have_rms_norm_one(scale):
    x = scale * (normal(50, 4, seed=0) + torch.tensor([0, 1e6, -3, 0]))
    x[:, 3] = 0.1 * scale
    scaled = bk.Standardizer.fit(x).inputs(x)
    assert scaled.square().mean(0).tolist() == pytest.approx([1 / 3] * 3 + [0])
    assert scaled.mean(0).abs().max() < 1e-9


def test_nothing_is_overwritten_unasked(path):
    other = random_problem(1, 2, 2).network
    with pytest.raises(bk.InputError, match="overwrite=True"):
        bk.save_network(path, other)
    assert bk.load_network(path).network.width == 5
    bk.save_network(path, other, overwrite=True)
    assert bk.load_network(path).network.width == 2


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: b"",
        lambda content: content[:-9],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda _: safetensors.torch.save({"w": torch.ones(1)}),
    ],
)
def test_a_damaged_file_is_refused(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(bk.InputError, match="damaged"):
        bk.load_network(path)


def test_a_newer_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(formats.MIGRATIONS, "network", [lambda content: content] * 98)
        bk.save_network(path, bk.load_network(path), overwrite=True)
    with pytest.raises(bk.InputError, match=r"format version 99.*Upgrade"):
        bk.load_network(path)


def test_a_file_that_is_being_replaced_is_read_whole(path):
    networks = [random_problem(1, 2, width).network for width in (2, 5)]

    def replace_often():
        for network in networks * 100:
            bk.save_network(path, network, overwrite=True)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(replace_often)
        while not writing.done():
            assert bk.load_network(path).network.width in (2, 5)
        writing.result()
