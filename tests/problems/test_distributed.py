"""Two gloo processes on the loopback address, against one process with all the data."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

import beoskit as bk
from support import two_ranks
from support.any_model import mlp
from support.paths import ROOT
from support.two_ranks import SHARDS

pytestmark = [pytest.mark.slow, pytest.mark.large]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    meeting = tmp_path_factory.mktemp("ranks") / "store"
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:
        processes = []
        for rank in "01":
            command = [sys.executable, "-m", two_ranks.__name__, rank, meeting]
            process = subprocess.Popen(
                command, cwd=ROOT / "tests", env=environment, stdout=subprocess.PIPE, text=True
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        return [json.loads(each.communicate(timeout=300)[0].splitlines()[-1]) for each in processes]


@pytest.mark.parametrize("shards", ["uneven", "empty"])
def test_every_rank_gets_the_whole_loss_s_answer(ranks, shards):
    expected = two_ranks.measurements(two_ranks.objective(mlp(), [slice(12)]))
    assert ranks[0][shards] == ranks[1][shards] == pytest.approx(expected)


def test_a_minibatch_joins_one_batch_of_each_rank(ranks):
    joined = two_ranks.objective(mlp(), [[*range(12)[SHARDS[0][0]], *range(12)[SHARDS[1][0]]]])
    assert ranks[0]["batch"] == ranks[1]["batch"] == pytest.approx(bk.batch_sharpness(joined).value)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("one fails", "index out of range"),
        ("weights", "different weights"),
        ("seeds", "the same seed"),
        ("sharded", "FSDP"),
    ],
)
def test_every_rank_is_refused_and_none_hangs(ranks, case, words):
    assert [words in found[case] for found in ranks] == [True, True]


def test_a_distributed_model_needs_a_group(ranks):
    assert all("distributed" in message for found in ranks for message in found["no group"])


def test_training_carries_on_with_the_same_bits(ranks):
    assert [found["unharmed"] for found in ranks] == [[True, True]] * 2
