"""Any objective, through autograd on the user's own model."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit._base import private_api
from beoskit._base.checks import require_memory
from beoskit._base.errors import ModelError
from beoskit._base.randomness import set_generator_states
from beoskit._base.threads import cached_property
from beoskit._kernels.backends import choose_backend
from beoskit.borrowing.kinks import KinkFinder
from beoskit.borrowing.loading import bytes_in
from beoskit.linalg.search import basis_rows
from beoskit.network import TwoLayerReLU
from beoskit.problems import graphs
from beoskit.problems.check import check_derivatives, check_loss
from beoskit.problems.graphs import Parts
from beoskit.problems.objective import ForwardPass, Objective, Term
from beoskit.problems.problem import Problem
from beoskit.problems.products import GRAPH_OVER_PASS, AutogradOperator, require_outputs
from beoskit.problems.runner import ModelRunner
from beoskit.problems.survey import PassSurvey
from beoskit.two_layer.forward import KernelForward

# Besides the solver's basis: a product, and the sums that autograd holds on the way to it.
_VECTORS_IN_PRODUCT = 2
_OTHER_WEIGHTS = "The ranks have different weights, or chose different parameters. Make them alike."


class AutogradProblem(Problem):
    """An objective as a function of some parameters, with derivatives from autograd.

    With `copies`, it keeps a copy of the model's parameters. A `forward` replaces the model's own.
    """

    def __init__(
        self,
        objective: Objective,
        variables: dict[str, Tensor],
        reason: str,
        forward: KernelForward | None,
        *,
        copies: bool,
    ) -> None:
        self.backend = "autograd"
        self.reason, self._objective, self._ranks = reason, objective, objective._ranks
        self._by_size = sorted(objective._counted_batches(), key=bytes_in)
        self._largest = self._by_size[-1:]  # a rank may have none
        with self._ranks.together():
            survey = PassSurvey(objective, variables, forward)
            plain = [survey.watch(batch) for batch in self._largest]
            self._runner = ModelRunner(survey, copies=copies)
            self.device = survey.device
            if forward and self._runner.twins:  # the pass that was watched was in half precision
                forward.why_not = None
                self._sample(lambda _: None)
            if forward and forward.why_not:
                self.reason = forward.why_not
            elif forward:
                choice = choose_backend(self.device)
                self.backend, self.reason = choice.name, choice.reason
            self._once("loss", lambda: check_loss(self._runner, self._largest[0], plain[0]))
        self._ranks.require_same(self._runner.values, _OTHER_WEIGHTS)
        if self._runner.can_widen() and objective._needs_float64():
            with suppress(ModelError):  # the user's code may not run in float64
                check_loss(wide := self._runner.in_float64(), self._largest[0], plain[0])
                self._runner = wide

    @property
    def theta(self) -> Tensor:
        """The model's present parameters, as one vector."""
        flat = [part.flatten().to(self.device, self._runner.dtype) for part in self._runner.values]
        return torch.cat(flat)

    def minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator["AutogradProblem"]:
        """Yield the problems of random batches, on the same model."""
        for terms in self._objective._minibatches(size, count, rng):
            problem = copy.copy(self)
            vars(problem)["_terms"] = terms
            yield problem

    def value(self, theta: Tensor | None = None) -> float:
        """Return the loss at `theta`, or at the model's present parameters."""
        return self._add_up(theta, 0, lambda _: (), order=1)[0]

    def value_and_gradient(self, theta: Tensor | None = None) -> tuple[float, Tensor]:
        """Return the loss and its gradient at `theta`, or at the present parameters."""
        value, (gradient,) = self._add_up(theta, 1, self._gradient, order=1)
        return value, gradient

    def gradient_with_dropout(self, theta: Tensor, draws: dict[str, Any]) -> Tensor | None:
        """Return the gradient with dropout on, from these generator states, or None."""
        if not self._runner.survey.random_layers:
            return None
        with self._runner.borrowed():
            set_generator_states(self.device, draws)
            return self._add_up(theta, 1, self._gradient, order=1, dropout=True)[1][0]

    def hessian(
        self, theta: Tensor | None = None, *, gauss_newton: bool = False
    ) -> AutogradOperator:
        """Check the derivatives, and return the Hessian at `theta` or the present parameters."""
        runner = self._runner
        with self._ranks.together():
            self._require_memory()
        terms = self._terms  # which may be refused, and sooner than the derivatives
        with self._ranks.together():
            self._check(order=2)
            if gauss_newton:
                self._sample(lambda found: require_outputs(found, runner.variables))
        return AutogradOperator(runner, terms, self._values(theta), gauss_newton=gauss_newton)

    def hessian_and_gradient(self) -> tuple[AutogradOperator, Tensor]:
        """Return the Hessian and the gradient, which for one batch share a graph."""
        hessian = self.hessian()
        if len(self._terms) != 1 or self._ranks.group is not None:
            return hessian, self.value_and_gradient()[1]
        with self._runner.borrowed():
            self._runner.add_to(gradient := self._zeros(), hessian.build_first_graph())
        return hessian, gradient

    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Check the third derivative, and return the gradient of u_iᵀ H u_j for each i ≤ j."""
        with self._ranks.together():
            self._check(order=2)
            self._check(order=3)
        vectors = [self._copied_parts(row) for row in rows]
        derive = partial(graphs.third_derivatives, inputs=self._runner.variables, vectors=vectors)
        return self._add_up(theta, math.comb(len(rows) + 1, 2), derive, order=3)[1]

    def kinks(self) -> set[str]:
        """Name the operations with a kink that one batch goes through."""
        watch = KinkFinder()
        with watch:
            self._sample(lambda _: None)
        # On the kernels, a network's relu is no operation of torch's.
        layers = self._runner.model.modules()
        has_relu = self.backend != "autograd" or any(isinstance(m, TwoLayerReLU) for m in layers)
        return watch.found | ({"relu"} if has_relu else set())

    def other_variables(self) -> list[Tensor]:
        """Return the tensors outside `theta` that one batch's loss has a gradient in."""

        def reached(found: ForwardPass) -> list[Tensor]:
            return graphs.leaves([Term(None).total(found)], apart_from=self._runner.variables)

        return self._sample(reached) or []

    @cached_property
    def _terms(self) -> list[Term]:
        """The batches with their shares of the loss. Minibatch measurements never need them."""
        with self._runner.borrowed():
            return self._objective._terms(self._runner.run, self._once)

    def _add_up(
        self, theta: Tensor | None, rows: int, derive: Callable[..., Iterable[Parts]], **how: Any
    ) -> tuple[float, Tensor]:
        """Return the loss, and rows of derivatives, as sums over the batches of all the ranks."""
        terms, runner = self._terms, self._runner

        def add(term: Term) -> float:
            value = term.total(runner.run(term.batch, values, **how))
            for total, parts in zip(sums, derive(value), strict=True):
                runner.add_to(total, parts)
            return value.item()

        with self._ranks.together(), runner.borrowed():
            values, sums = self._values(theta), self._zeros(rows)
            loss = sum(map(add, terms))
        return sum(self._ranks.gather(loss)), self._ranks.add_up(sums)

    def _gradient(self, value: Tensor) -> list[Parts]:
        return [graphs.gradient(value, self._runner.variables, with_graph=False)]

    def _values(self, theta: Tensor | None) -> Parts | None:
        return None if theta is None else self._copied_parts(theta)

    def _copied_parts(self, vector: Tensor) -> Parts:
        with torch.inference_mode(False):
            return tuple(part.clone() for part in self._runner.parts_of(vector.detach()))

    def _zeros(self, *rows: int) -> Tensor:
        return torch.zeros(*rows, self._runner.size, dtype=self._runner.dtype, device=self.device)

    def _sample(self, use: Callable[[ForwardPass], Any]) -> Any:
        """Run the model on its largest batch, and apply a function to the result."""
        with self._runner.borrowed():
            return next((use(self._runner.run(batch)) for batch in self._largest), None)

    def _check(self, *, order: int) -> None:
        def check() -> None:
            with self._runner.borrowed():
                batch = self._objective._small_batch(self._by_size, self._runner.run)
            check_derivatives(self._runner, batch, order)

        self._once(order, check)

    def _once(self, name: Hashable, check: Callable[[], None]) -> None:
        """Run a check, unless this model has passed it with the same layers and code."""
        if self.backend != "autograd" and not self._objective._has_users_loss:
            return  # none of the user's code is run
        passed, key = self._objective._passed_checks, (name, self._identity)
        if self._largest and key not in passed:
            check()
            passed.add(key)

    @cached_property
    def _identity(self) -> Hashable:
        """A hash of the layers, settings and code on which the checks depend."""

        def describe(value: Any) -> Any:
            return (
                value if isinstance(value, bool | str) else getattr(value, "__code__", type(value))
            )

        state = self._runner.state
        tables = [items.values() for _, items in state.contents if isinstance(items, dict)]
        held = [*self._objective._roots(), *(value for table in tables for value in table)]
        hooks = [len(private_api.gradient_hooks(part)) for part in self._runner.variables]
        return hash((*map(describe, held), *self._runner.survey.variables, *hooks))

    def _require_memory(self) -> None:
        row_bytes = self._runner.size * self._runner.dtype.itemsize
        vectors = (basis_rows(row_bytes, 1, 0, is_cold=True) + _VECTORS_IN_PRODUCT) * row_bytes
        passes = 2 * GRAPH_OVER_PASS * self._runner.survey.saved_bytes
        remedy = (
            "Give smaller batches."
            if passes > vectors
            else "Choose fewer parameters with bk.Objective(..., parameters=), or freeze some."
        )
        require_memory(vectors + passes, "This model's Hessian", remedy, self.device)
