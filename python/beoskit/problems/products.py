"""The Hessian and the Gauss-Newton matrix of any model, as sums of autograd's products."""

import math

import torch
from torch import Tensor

from beoskit._base.randomness import generator
from beoskit._base.threads import cached_property
from beoskit.network import TwoLayerReLU
from beoskit.problems import graphs
from beoskit.problems.evaluation import Evaluation, Term
from beoskit.problems.graphs import Map, Parts, Vjp
from beoskit.problems.problem import LossOperator

# Vectors that go through a graph together each need about as much memory as the graph saves.
_MOST_BYTES = 1 << 27
_LEAST_TOGETHER = 4
# More than this many gain only where the graph is small: large arrays bring page faults.
_ENOUGH_TOGETHER = 16
_SMALL_BYTES = 1 << 25


class AutogradOperator(LossOperator):
    """The matrix of some batches' terms, the largest first, and of any penalty.

    The graph of a single batch is built once. Several batches are taken to mean that memory is
    short, so each one's graph is built anew for each call. Several vectors go through a graph
    together where that takes little memory and `torch.func` can follow the model.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        terms: list[Term],
        theta: Parts,
        dtype: torch.dtype,
        *,
        gauss_newton: bool,
    ) -> None:
        self._copy, self._working_dtype, self._theta = evaluation.copy, evaluation.dtype, theta
        super().__init__(sum(part.numel() for part in theta), dtype, self._copy.device)
        penalties = evaluation.penalty_terms()
        self._terms, self._samples = terms + penalties, terms[:1] + penalties
        self._build = graphs.gauss_newton_graph if gauss_newton else graphs.hessian_graph
        self._keeps_graphs = len(terms) == 1
        self._kept: dict[tuple[Vjp, Term], Map] = {}
        if self._keeps_graphs:
            with self._copy.differentiable():
                for term in self._terms:
                    self._graph(graphs.plain_vjp, term)

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        with self._copy.differentiable():
            if self._copy.placed is not self._theta:  # a checkpointed layer is about to run again
                self._copy.place(self._theta)
            most = self._most_together if len(rows) >= _LEAST_TOGETHER else 1
            return self._sum(rows.to(self._working_dtype), self._terms, most).to(self.dtype)

    def diagonal(self) -> Tensor:
        """Refuse: it would take a product for every parameter."""
        raise NotImplementedError(
            "The exact trace and diagonal exist only on the two-layer kernels. "
            "Use beoskit.estimate_trace(H)."
        )

    def _sum(self, rows: Tensor, terms: list[Term], most: int) -> Tensor:
        """Multiply up to `most` rows at a time. Only more than one takes `torch.func`."""
        total, split = torch.zeros_like(rows), self._copy.split
        groups = math.ceil(len(rows) / most)
        vectors, sums = (each.chunk(groups) if most > 1 else each for each in (rows, total))
        for term in terms:
            multiply = self._graph(graphs.functional_vjp if most > 1 else graphs.plain_vjp, term)
            multiply = graphs.for_rows(multiply) if most > 1 else multiply
            with torch.no_grad():
                for vector, sum_ in zip(vectors, sums, strict=True):
                    for part, product in zip(split(sum_), multiply(split(vector)), strict=True):
                        part.add_(product, alpha=term.share)
            del multiply  # before the next graph is built
        return total

    def _graph(self, vjp: Vjp, term: Term) -> Map:
        """Return the function that multiplies a vector by this term's matrix."""
        if graph := self._kept.get((vjp, term)):
            return graph
        # With operands that require a gradient, vmap's matrix products copy them to avoid bmm.
        theta = self._theta
        theta = theta if vjp is graphs.plain_vjp else tuple(part.detach() for part in theta)
        try:
            graph = self._build(vjp, term.outputs, term.loss, theta)
        finally:
            if vjp is graphs.functional_vjp:
                self._copy.place(self._theta)  # in place of torch.func's wrappers
        if self._keeps_graphs:
            self._kept[vjp, term] = graph
        return graph

    @cached_property
    def _most_together(self) -> int:
        # Under torch.func that network would leave the kernels.
        if not self._terms or any(isinstance(m, TwoLayerReLU) for m in self._copy.model.modules()):
            return 1
        saved = graphs.saved_bytes(self._terms[0].outputs, self._theta)
        each = saved + self.shape[0] * self._working_dtype.itemsize
        count = min(_MOST_BYTES // each, max(_ENOUGH_TOGETHER, _SMALL_BYTES // each))
        if count >= _LEAST_TOGETHER and self._routes_agree(self._samples):
            return count
        self._kept = {key: graph for key, graph in self._kept.items() if key[0] is graphs.plain_vjp}
        return 1

    def _routes_agree(self, terms: list[Term]) -> bool:
        """torch.func refuses some models, and silently differentiates through `Tensor.data`."""
        probe = torch.from_numpy(generator(0, "routes").standard_normal((1, self.shape[0])))
        probe = probe.to(self.device, self._working_dtype)
        try:
            found = self._sum(probe, terms, _LEAST_TOGETHER)
        except Exception:  # whatever it is, the plain route does without
            return False
        expected = self._sum(probe, terms, 1)
        return bool(found.dist(expected) <= 100 * torch.finfo(probe.dtype).eps * expected.norm())
