import errno
import os
import re

import pytest
import torch

import beoskit as bk
from support import reference
from support.problems import random_problem

OPTIONS = {
    "lr": 0.2,
    "momentum": 0.5,
    "warmup": 3,
    "sharpness_every": 4,
    "top_k": 2,
    "errors_every": 3,
}


def train(case, steps, **options):
    return bk.train(*case, steps=steps, **{"heldout": (-case.x, case.y), **OPTIONS, **options})


def assert_same_bits(run, expected):
    assert run.history.equals(expected.history)
    assert torch.equal(reference.flat(run.network), reference.flat(expected.network))


def interrupt_at_7(step):
    if step.step == 7:
        raise KeyboardInterrupt


def test_an_interrupted_run_resumes_and_extends(device, tmp_path):
    case, seen = random_problem(21, 3, 5, dtype=torch.float32, device=device), []
    saving = {"checkpoint": tmp_path / "new" / "c.safetensors", "checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        train(case, 11, callback=interrupt_at_7, **saving)
    assert_same_bits(train(case, 11, callback=seen.append, **saving), train(case, 11))
    assert seen[0].step == 5
    assert_same_bits(train(case, 13, **saving), train(case, 13))


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    case, path = random_problem(21, 3, 5), tmp_path / "c"
    train(case, 4, checkpoint=path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space left"):
            train(case, 9, checkpoint=path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_bits(train(case, 9, checkpoint=path), train(case, 9))


def test_another_run_is_refused_with_what_differs(tmp_path):
    case, path = random_problem(21, 3, 5), tmp_path / "c"
    train(case, 4, checkpoint=path)
    before = path.read_bytes()
    for other, steps, options, message in [
        (case, 9, {"lr": 0.1, "top_k": 1}, "lr is 0.1 but was 0.2; top_k is 1 but was 2"),
        (
            case._replace(y=-case.y),
            9,
            {"heldout": (-case.x, case.y)},
            "run: the training data differs",
        ),
        (random_problem(21, 3, 5, beta=0.1), 9, {}, "run: the initial network differs"),
        (case, 3, {}, "reached step 4"),
    ]:
        with pytest.raises(bk.InputError, match=message):
            train(other, steps, checkpoint=path, **options)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: re.sub(rb'(version\\": )\d', rb"\g<1>9", content), "Upgrade beoskit"),
    ],
)
def test_a_damaged_or_newer_file(tmp_path, spoil, message):
    case, path = random_problem(21, 3, 5), tmp_path / "c"
    train(case, 4, checkpoint=path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(bk.InputError, match=message):
        train(case, 9, checkpoint=path)
