"""What only the CUDA backend has. These run on a GPU, or on the emulator."""

import os
import signal
import threading

import pytest
import torch

import beoskit as bk
from beoskit._kernels import backends, ops
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.two_layer.weights import Weights
from support import reference
from support.problems import normal, random_problem


def everything(network, x, y):
    hessian = bk.Hessian(network, x, y)
    stats = bk.halfspace_stats(x, network.w, network.b)
    return [
        ops.project(ops.pack(x), Weights.of(network).theta)[1],
        stats.upper.count,
        stats.lower.count,
        stats.g,
        bk.halfspace_weight(x, network.w[:3], network.b[None, :9]),
        hessian @ normal(hessian.shape[0], 3, seed=0),
        bk.train(network, x, y, lr=0.1, steps=2).network.w.detach(),
    ]


def test_it_repeats_its_bits_and_agrees_with_the_cpu(gpu, dtype):
    first, second = (
        everything(*random_problem(300, 21, 150, dtype=dtype, device=gpu)) for _ in "12"
    )
    assert all(result.device == gpu for result in first)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    on_cpu = everything(*random_problem(300, 21, 150, dtype=dtype))
    torch.testing.assert_close([result.cpu() for result in first], on_cpu)


def test_work_follows_the_current_stream(gpu, backend):
    if backend == "emulator":
        pytest.skip("it has no concurrency, and refuses every stream but the current one")
    network, x, _ = random_problem(300, 21, 150, device=gpu)
    theta, late = Weights.of(network).theta, torch.zeros_like(x)
    expected = ops.predict(ops.pack(x), theta)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        found = ops.predict(ops.pack(late.copy_(x)), theta)
    torch.cuda.synchronize()
    assert torch.equal(found, expected)


def test_work_stays_on_the_tensors_own_gpu(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    found = everything(*random_problem(70, 5, 21, device="cuda:1"))
    assert {result.device.index for result in found} == {1}
    assert torch.cuda.current_device() == 0


def test_a_failed_cuda_call_is_an_exception(gpu):
    x = torch.ones(1, 3, device=gpu)
    with pytest.raises(RuntimeError, match="CUDA error in beoskit"):
        backends.cuda_module().Kernels(99, 0, x.new_empty).orthogonalize(
            *(OnDevice99(tensor) for tensor in (x, x[0, :1].double()))
        )


class OnDevice99:
    def __init__(self, tensor):
        self.tensor = tensor

    def __getattr__(self, name):
        return (lambda: 99) if name == "get_device" else getattr(self.tensor, name)


def test_a_failed_allocation_is_torch_s_own_error(gpu, monkeypatch):
    def refuse(*_, **__):
        raise torch.OutOfMemoryError

    x = torch.ones(1, 3, device=gpu)
    monkeypatch.setattr(torch, "empty", refuse)
    with pytest.raises(torch.OutOfMemoryError):
        ops.pack(x)


def test_ctrl_c_ends_a_long_job(gpu):
    network, x, y = random_problem(200, 20, 100, dtype=torch.float32, device=gpu)
    objective = DescentJob(ops.pack(x), y, (True,) * 4, 1.0, StepRule())
    theta, rates = Weights.of(network).theta, y.new_zeros(10**7, dtype=torch.float64)
    rates[-1] = 1
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ops.descend(objective, theta, 0 * theta, rates)
    assert torch.equal(reference.wide(theta), reference.flat(network))


def test_products_and_g_replay_from_a_graph(gpu, backend):
    if backend == "emulator":
        pytest.skip("it has no graphs: tests/emulator/test_costs.py checks that nothing waits")
    network, x, y = random_problem(300, 21, 150, dtype=torch.float32, device=gpu)
    hessian, u = bk.Hessian(network, x, y), network.w.detach().clone()
    vectors = x.new_ones(hessian.shape[0], 3)

    def calls():
        return hessian @ vectors, bk.halfspace_weight(x, u, 0.1)

    calls()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = calls()
    vectors.normal_()
    u.normal_()
    graph.replay()
    torch.testing.assert_close(captured, calls(), rtol=0, atol=0)
