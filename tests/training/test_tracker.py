import pytest
import torch

from beoskit.training import tracker
from problems import Diagonal

APART = torch.cat([torch.tensor([50.0]), torch.linspace(0, 1, 499)])
CROWDED = torch.linspace(0, 1, 500)


def test_a_search_is_warm_only_after_a_long_one(monkeypatch):
    is_warm, search = [], tracker.top_eigenpairs

    def recording_search(*arguments, start, **options):
        is_warm.append(start is not None)
        return search(*arguments, start=start, **options)

    monkeypatch.setattr(tracker, "top_eigenpairs", recording_search)
    follower = tracker.EigenTracker(1, 1e-4, 0)
    for step, values in enumerate([APART, APART, CROWDED, CROWDED, APART, APART]):
        (found,) = follower.measure(Diagonal(values), step)
        assert found == pytest.approx(values.max().item(), rel=1e-4)
    assert is_warm == [False, False, False, True, True, False]
