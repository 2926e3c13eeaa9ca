"""Runs every CUDA kernel for a sanitizer, and as few of torch's as it can, since those are slow."""

import sys

import torch

from beoskit._kernels import backends
from peers import ours
from workloads import Shape, hyperplanes, problem, unit_vectors

if __name__ == "__main__":
    gpu = torch.device("cuda", 0)
    faults = []
    with backends.using_backend("compiled"):
        for dtype in (torch.float32, torch.float64):
            faults.append(backends.trial_fault(gpu, "cuda", dtype))
            shape = Shape(2100, 70, 133, dtype)  # ragged, and with more points than one block sums
            network, x, y = problem(shape, gpu)
            ours.descent(network, x, y, 0.1, 1)()
            ours.hessian_products(network, x, y, unit_vectors(network, 2))()
            ours.halfspace_weights(x, *hyperplanes(shape, shape.width, gpu))()
    torch.cuda.synchronize()
    print("Every kernel has run.")
    sys.exit(faults[0] or faults[1])
