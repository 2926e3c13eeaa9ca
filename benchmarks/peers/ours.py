"""beoskit, in the form that the peers have: each function prepares a call to be timed."""

import copy

import beoskit as bk
from peers import autograd


def descent(network, x, y, lr, steps, **options):
    def descend():
        run = bk.train(network, x, y, lr=lr, steps=steps, loss="mse", **options)
        return run.history.loss.iloc[-1]

    return descend


def own_loop(network, x, y, lr, steps):
    return autograd.loop(copy.deepcopy(network), x, y, lr, steps)


def hessian_products(network, x, y, vectors):
    hessian = bk.Hessian(network, x, y, loss="mse")
    return lambda: (hessian @ vectors.T).T


def sharpness(network, x, y, tol, seed=0):
    return lambda: bk.sharpness(network, x, y, loss="mse", tol=tol, seed=seed).value


def halfspace_weights(x, u, t):
    return lambda: bk.halfspace_weight(x, u, t)


def backend(device):
    """Return what does beoskit's work on a device, which is not its kernels if they failed."""
    return bk.Hessian(bk.TwoLayerReLU.random(1, 1, seed=0).to(device), [[1.0]], [1.0]).backend
