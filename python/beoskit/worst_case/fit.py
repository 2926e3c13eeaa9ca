"""Fits labels with neurons on given hyperplanes, at a given sharpness of the Gauss-Newton part.

Neuron k has the activations φ_k and the mask m_k. With w̃_k = √a_k (u_k, t_k) and v_k = c_k/√a_k,

    f = Σ_k c_k φ_k + β,    JJᵀ = 11ᵀ + Σ_k (c_k²/a_k) (m_k m_kᵀ) ⊙ X̃X̃ᵀ + a_k φ_k φ_kᵀ,

and λ_max(JJᵀ/n) is convex in c and a together. For a dual Z ⪰ 0 of trace 1, let
A_k = ⟨Z, (m_k m_kᵀ) ⊙ X̃X̃ᵀ⟩ and B_k = φ_kᵀZφ_k. The best a_k is |c_k| √(A_k/B_k), which leaves a
lasso with the prices 2√(A_k B_k). At Z = 11ᵀ/n those are the paper's weights, times 2n.

A round takes a step of reweighted ridge regression on that lasso, turns Z towards the top
eigenvectors of JJᵀ, and moves the multiplier towards the limit.
"""

import math

import torch
from torch import Tensor

from beoskit._base.devices import HOST

# This much of Z is spread evenly, so that a direction which has faded can come back.
_EVEN_SHARE, _FIRST_EVEN_SHARE = 1e-3, 0.3
_MOST_CHANGE = 4.0
_LEAST_MULTIPLIER = 1e-7
_RIDGE_STEPS = 2
# A neuron is reweighted as if it cost this share of the mean more, so that it too can come back.
_LEAST_COST = 1e-2
# A neuron is added if it is worth this many times its price, with this share of the mean cost.
_LEAST_WORTH, _FIRST_COST = 1.02, 0.3


class ConvexFit:
    """The fit in progress. `planes` has rows [u, t], `y` is centred, and `limit` is above 1."""

    def __init__(self, x: Tensor, y: Tensor, limit: float, planes: Tensor) -> None:
        self.extended = torch.cat([x, -x.new_ones(len(x), 1)], 1)
        self.y, self.residuals, self.limit, self.planes = y, y, limit, planes
        self._first_count = len(planes)
        self._gram = (self.extended @ self.extended.T).float()
        self.dual = torch.full_like(self._gram, (1 - _FIRST_EVEN_SHARE) / len(x))
        self.dual.diagonal().add_(_FIRST_EVEN_SHARE / len(x))
        self._activations = self.activations(planes)
        self._prices, self._balances = self.prices(self._activations)
        self._first_multiplier = ((self._activations @ y).abs() / self._prices).max().item()
        self.multiplier, self._gain, self._last_excess = self._first_multiplier / 4, 1.0, 0.0
        self.coefficients = len(x) * (limit - 1) / len(planes) / self._prices

    def activations(self, planes: Tensor) -> Tensor:
        """Return each φ_k as a row."""
        return (planes @ self.extended.T).relu_()

    def prices(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Return 2√(AB) and √(A/B) for each row."""
        masks, values = (activations > 0).float(), activations.float()
        tiny = torch.finfo(values.dtype).tiny
        inner = (masks @ (self.dual * self._gram)).mul_(masks).sum(1).clamp_(min=tiny).double()
        outer = (values @ self.dual).mul_(values).sum(1).clamp_(min=tiny).double()
        return 2 * (inner * outer).sqrt(), (inner / outer).sqrt()

    def add(self, planes: Tensor, most: int) -> None:
        """Add those hyperplanes that are worth most above their price."""
        activations = self.activations(planes)
        prices, balances = self.prices(activations)
        worth = (activations @ self.residuals).abs() / (self.multiplier * prices)
        best = worth.topk(min(most, len(worth)))
        new = best.indices[best.values > _LEAST_WORTH]
        cost = (self.coefficients.abs() * self._prices).mean() * _FIRST_COST
        self.planes = torch.cat([self.planes, planes[new]])
        self._activations = torch.cat([self._activations, activations[new]])
        self._prices = torch.cat([self._prices, prices[new]])
        self._balances = torch.cat([self._balances, balances[new]])
        self.coefficients = torch.cat([self.coefficients, cost / prices[new]])

    def improve(self) -> None:
        """Update the coefficients, the dual and the prices once."""
        for _ in range(_RIDGE_STEPS):
            self._regress()
        if len(self.planes) > self._first_count + len(self.y):
            self._prune()
        self._update_dual()
        self._prices, self._balances = self.prices(self._activations)

    def neurons(self) -> tuple[Tensor, Tensor]:
        """Return the rows w̃_k, and v."""
        roots = (self.coefficients.abs() * self._balances).sqrt()
        return self.planes * roots[:, None], self.coefficients.sign() * roots / self._balances

    def _regress(self) -> None:
        costs = self.coefficients.abs() * self._prices
        costs += _LEAST_COST * costs.mean()
        spreads = (costs / self.multiplier).sqrt() / self._prices
        features = (self._activations - self._activations.mean(1, keepdim=True)) * spreads[:, None]
        is_wide = len(features) > len(self.y)
        system = features.T @ features if is_wide else features @ features.T
        system.diagonal().add_(1 + 1e-14 * system.trace())
        known = self.y if is_wide else features @ self.y
        solved = torch.cholesky_solve(known[:, None], torch.linalg.cholesky(system))[:, 0]
        scaled = features @ solved if is_wide else solved
        self.coefficients, self.residuals = spreads * scaled, self.y - scaled @ features

    def _prune(self) -> None:
        """Keep the first hyperplanes, and the n costliest others."""
        costs = (self.coefficients.abs() * self._prices)[self._first_count :]
        others = costs.topk(len(self.y)).indices
        kept = torch.cat([torch.arange(self._first_count, device=HOST), self._first_count + others])
        self.planes, self._activations = self.planes[kept], self._activations[kept]
        self.coefficients = self.coefficients[kept]
        self._prices, self._balances = self._prices[kept], self._balances[kept]

    def _update_dual(self) -> None:
        n, sizes = len(self.y), self.coefficients.abs()
        slopes = (self._activations > 0).float() * (sizes / self._balances).sqrt().float()[:, None]
        values = (self._activations * (sizes * self._balances).sqrt()[:, None]).float()
        kernel = (slopes.T @ slopes).mul_(self._gram).addmm_(values.T, values).add_(1)
        sharpness = (kernel * self.dual).sum().item() / n
        kernel /= n * sharpness
        dual = kernel @ self.dual @ kernel
        self.dual = dual.mul_((1 - _EVEN_SHARE) / dual.trace())
        self.dual.diagonal().add_(_EVEN_SHARE / n)

        excess = math.log(max(sharpness - 1, 1e-9) / (self.limit - 1))
        self._gain = self._gain / 2 if excess * self._last_excess < 0 else min(1.3 * self._gain, 1)
        change = min(max(math.exp(self._gain * excess), 1 / _MOST_CHANGE), _MOST_CHANGE)
        self.multiplier = max(self.multiplier * change, _LEAST_MULTIPLIER * self._first_multiplier)
        self._last_excess = excess
