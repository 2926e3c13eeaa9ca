"""JAX, compiled before it is timed."""

import numpy as np
import pytest
import torch


def prepared(network, x, y):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != {"cpu": "cpu", "cuda": "gpu"}[x.device.type]:
        pytest.skip("JAX would run on another device")
    jax.config.update("jax_default_matmul_precision", "highest")
    *parameters, x, y = (
        jax.numpy.asarray(t.detach().cpu().numpy()) for t in (*network.parameters(), x, y)
    )

    def loss(parameters, x, y):
        w, b, v, beta = parameters
        return ((jax.nn.relu(x @ w.T - b) @ v + beta - y) ** 2).mean()

    return jax, loss, parameters, x, y


def descent(network, x, y, lr, steps):
    jax, loss, start, x, y = prepared(network, x, y)

    @jax.jit
    def descend(parameters, x, y):
        def step(_, now):
            return [p - lr * slope for p, slope in zip(now, jax.grad(loss)(now, x, y), strict=True)]

        return loss(jax.lax.fori_loop(0, steps, step, parameters), x, y)

    return lambda: float(descend(start, x, y))


def hessian_products(network, x, y, vectors):
    """The gradient is linearised once, which keeps what a kept graph would."""
    jax, loss, parameters, x, y = prepared(network, x, y)
    theta, unravel = pytest.importorskip("jax.flatten_util").ravel_pytree(parameters)
    _, linear = jax.linearize(jax.grad(lambda theta: loss(unravel(theta), x, y)), theta)
    multiply = jax.jit(jax.lax.map)
    rows = jax.numpy.asarray(vectors.cpu().numpy())
    return lambda: torch.from_numpy(np.array(multiply(linear, rows)))
