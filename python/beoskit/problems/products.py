"""The Hessian and the Gauss-Newton matrix of any model, as sums of autograd's products."""

import math
import warnings
from contextlib import AbstractContextManager, suppress

import torch
from torch import Tensor

from beoskit._base.errors import InputError
from beoskit.borrowing.state import ModelState
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems import graphs
from beoskit.problems.graphs import Map, Parts
from beoskit.problems.objective import ForwardPass, Term
from beoskit.problems.runner import ModelRunner

GRAPH_OVER_PASS = 3
"""A graph for products holds about this many times what its forward pass saves."""
# The budget for the graphs of several batches, and for vectors that go through a graph together.
_MOST_BYTES = 1 << 27
_LEAST_TOGETHER = 4
# More than this many gain only where the graph is small: large arrays bring page faults.
_ENOUGH_TOGETHER = 16
_SMALL_BYTES = 1 << 25
_OTHER_VECTORS = "The ranks multiply different vectors. Give them the same ones, and the same seed."


class AutogradOperator(SymmetricOperator):
    """The Hessian or Gauss-Newton matrix of some batches, at `values` or the present weights.

    The graphs are built once if there is one, or if all take little memory. Otherwise each is
    built anew for each call. Several vectors go through a graph together where `vmap` can do that.
    """

    def __init__(
        self, runner: ModelRunner, terms: list[Term], values: Parts | None, *, gauss_newton: bool
    ) -> None:
        super().__init__(runner.size, runner.dtype, runner.device)
        self._runner, self._ranks, self._terms, self._values = runner, runner.ranks, terms, values
        self._build = _gauss_newton if gauss_newton else _hessian
        self._kept: dict[int, tuple[ModelState, Map]] = {}
        saved, row_bytes = runner.survey.saved_bytes, runner.size * runner.precision.itemsize
        self._keeps_all = GRAPH_OVER_PASS * saved * len(terms) <= max(_MOST_BYTES, row_bytes)
        each = saved + row_bytes
        together = min(_MOST_BYTES // each, max(_ENOUGH_TOGETHER, _SMALL_BYTES // each))
        self._most_together = together if together >= _LEAST_TOGETHER else 1

    def build_first_graph(self) -> Parts:
        """Keep the graph of the first term's Hessian, and return that term's gradient."""
        runner, term = self._runner, self._terms[0]
        slopes = graphs.gradient(term.total(runner.run(term.batch, self._values)), runner.variables)
        self._kept[0] = runner.present_state(), graphs.pullback(slopes, runner.variables)
        return slopes

    def _in_use(self) -> AbstractContextManager[object]:
        return self._runner.borrowed()

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        with torch.inference_mode(False):
            self._multiply_into(rows, out := torch.empty_like(rows))
        return out

    def _multiply_into(self, rows: Tensor, out: Tensor) -> None:
        self._ranks.require_same([rows], _OTHER_VECTORS)
        with self._ranks.together(), self._runner.borrowed():
            if len(rows) >= _LEAST_TOGETHER and self._most_together > 1:
                with suppress(RuntimeError), warnings.catch_warnings():  # vmap cannot follow it
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    most, self._most_together = self._most_together, 1
                    self._sum(rows, out, math.ceil(len(rows) / most))
                    self._most_together = most
            if len(rows) < _LEAST_TOGETHER or self._most_together == 1:
                self._sum(rows, out, None)
        self._ranks.add_up(out)

    def _sum(self, rows: Tensor, out: Tensor, groups: int | None) -> None:
        """Multiply the rows in this many groups, or else one by one."""
        vectors, sums = (each.chunk(groups) if groups else each for each in (rows, out))
        out.zero_()
        for index in range(len(self._terms)):
            for vector, total in zip(vectors, sums, strict=True):
                self._runner.add_to(total, self._product(index, vector))

    def _product(self, index: int, vectors: Tensor) -> Parts:
        """Multiply by one term's matrix, through its kept graph or else a new one."""
        if index in self._kept:
            self._runner.place(self._kept[index][0])
            # Autograd refuses a graph once the user has changed one of its tensors in place.
            with suppress(RuntimeError):
                return self._through(self._kept[index][1], vectors)
        if index in self._kept or not self._keeps_all:
            self._kept.clear()
        runner, term = self._runner, self._terms[index]
        multiply = self._build(term, runner.run(term.batch, self._values), runner.variables)
        self._kept[index] = runner.present_state(), multiply
        return self._through(multiply, vectors)

    @torch.no_grad()
    def _through(self, graph: Map, vectors: Tensor) -> Parts:
        return (torch.vmap(graph) if vectors.ndim > 1 else graph)(self._runner.parts_of(vectors))


def _hessian(term: Term, found: ForwardPass, variables: Parts) -> Map:
    return graphs.hessian(term.total(found), variables)


def _gauss_newton(term: Term, found: ForwardPass, variables: Parts) -> Map:
    """Return the product with the Gauss-Newton matrix of the loss, plus the penalty's Hessian."""
    loss = term.total(found._replace(penalty=None))
    multiply = graphs.gauss_newton(loss, require_outputs(found, variables), variables)
    if found.penalty is None:
        return multiply
    of_penalty = graphs.hessian(term.penalty_share * found.penalty, variables)
    return lambda vector: tuple(map(torch.add, multiply(vector), of_penalty(vector)))


def require_outputs(found: ForwardPass, variables: Parts) -> Tensor:
    """Return the model's outputs, if the loss depends on the variables through them alone."""
    if found.outputs is None:
        raise InputError(
            "GaussNewton needs a loss that calls the model once, and leaves its outputs or logits "
            "as they are. Use Hessian."
        )
    if set(graphs.leaves([found.loss], apart_from=[found.outputs])) & set(variables):
        raise InputError(
            "The loss reads the model's parameters, and GaussNewton would lose that part. "
            "Give it as penalty=, or use Hessian."
        )
    return found.outputs
