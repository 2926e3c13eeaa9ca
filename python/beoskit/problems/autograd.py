"""Any model and loss, through autograd on a private copy."""

import copy
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from beoskit._base.arrays import working_dtype
from beoskit._base.devices import wide_device
from beoskit._base.errors import InputError, ModelError
from beoskit._base.randomness import global_generators_kept
from beoskit._base.threads import cached_property
from beoskit.network import TwoLayerReLU
from beoskit.problems import batching_check, graphs
from beoskit.problems.batches import Batch, first_rows, take_rows
from beoskit.problems.containers import arrays_in, count_rows
from beoskit.problems.derivative_check import check_derivatives
from beoskit.problems.evaluation import Evaluation, Recipe, Term
from beoskit.problems.kinks import KinkWatch
from beoskit.problems.losses import batch_sizes, check_labels, is_built_in, squared_error_name
from beoskit.problems.normalisations import plain_gradient_of
from beoskit.problems.problem import NOTHING_TO_TRAIN, Problem
from beoskit.problems.products import AutogradOperator

_MOST_LABEL_OFFSET = 100
# Few rows cross few kinks.
_CHECKED_ROWS = 8
# A larger model's derivatives are checked in its own dtype.
_MOST_PARAMETERS_WIDENED = 1 << 24
_passed: "WeakKeyDictionary[nn.Module, set[Hashable]]" = WeakKeyDictionary()


class AutogradProblem(Problem):
    """The batches' losses, weighted to give that of all the rows at once, and any penalty."""

    backend = "autograd"

    def __init__(self, recipe: Recipe, batches: list[Batch], reason: str) -> None:
        trainable = [part for part in recipe.model.parameters() if id(part) in recipe.trainable]
        if not trainable:
            raise InputError(NOTHING_TO_TRAIN)
        self.reason, self._recipe = reason, recipe
        self._dtype, self._device = working_dtype(*trainable), trainable[0].device
        check_labels(recipe.loss, [y for _, y in batches])
        self._batches, self._first = batches, batches[0]
        with global_generators_kept(self._device) as has_drawn:
            self._evaluation = self._evaluation_in(_residuals_cancel(recipe, self._first))
            with self._evaluation.copy.differentiable():
                if has_drawn() or (self._is_new("repeats") and not self._repeats()):
                    raise InputError(
                        "The model draws random numbers, as dropout does in training mode, so its "
                        "loss has no one Hessian. Call model.eval() first."
                    )
                self._pass("repeats")

    @property
    def rows(self) -> int:
        """How many rows of data there are."""
        return sum(count_rows(y) for _, y in self._batches)

    @property
    def theta(self) -> Tensor:
        """The model's own vector."""
        return parameters_to_vector(self._evaluation.copy.theta).detach().to(self._dtype)

    def on_rows(self, rows: Tensor) -> "AutogradProblem":
        """Return the problem of these rows alone, on the same copy of the model."""
        problem = copy.copy(self)
        problem._first = take_rows(self._batches, rows)
        problem._batches = [problem._first]
        vars(problem).pop("_terms", None)
        return problem

    def value(self, theta: Tensor) -> float:
        """Return the loss at any vector."""
        with self._terms_at(theta) as (terms, point):
            return sum(term.share * term.loss(term.outputs(point))[0].item() for term in terms)

    def value_and_gradient(self, theta: Tensor) -> tuple[float, Tensor]:
        """Return the loss and its gradient at any vector."""
        with self._terms_at(theta) as (terms, point):
            total, gradient = 0.0, torch.zeros_like(theta)
            for term in terms:
                (value,), pull = graphs.plain_vjp(graphs.composed(term.loss, term.outputs), point)
                with torch.no_grad():
                    slopes = pull((torch.ones_like(value),))
                    gradient += term.share * torch.cat([part.flatten() for part in slopes])
                total += term.share * value.item()
        return total, gradient

    def hessian(
        self, theta: Tensor | None = None, *, gauss_newton: bool = False
    ) -> AutogradOperator:
        """Return the Hessian at any vector, or else the model's own, once it has been checked."""
        if gauss_newton and self._evaluation.loss_reads_parameters:
            raise InputError(
                "The loss reads the model's parameters, and GaussNewton would lose that part. "
                "Give it as penalty=."
            )
        terms = self._terms
        self._check_derivatives(order=2, gauss_newton=gauss_newton)
        point = self._evaluation.copy.theta if theta is None else self._point(theta)
        return AutogradOperator(
            self._evaluation, terms, point, self._dtype, gauss_newton=gauss_newton
        )

    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Return the gradient of u_iᵀ H u_j for each i ≤ j, once that has been checked."""
        for order in (2, 3):
            self._check_derivatives(order=order)
        with self._terms_at(theta) as (terms, point):
            total = rows.new_zeros(len(rows) * (len(rows) + 1) // 2, len(theta))
            vectors = list(map(self._evaluation.copy.split, rows.to(point[0].dtype, copy=True)))
            for term in terms:
                gradient = plain_gradient_of(term.loss, term.outputs)
                found = graphs.third_derivatives(gradient, point, vectors)
                for row, parts in zip(total, found, strict=True):
                    flat = torch.cat([part.detach().flatten() for part in parts])
                    row.add_(flat, alpha=term.share)
        return total

    def kinks(self) -> set[str]:
        """Name those that one batch and the penalty meet."""
        watch = KinkWatch()
        with self._terms_at(self.theta) as (_, point), watch:
            self._sample_values(point)
        # On the kernels, that network's relu is no operation of torch's.
        layers = self._recipe.model.modules()
        return watch.found | {"relu" for layer in layers if isinstance(layer, TwoLayerReLU)}

    def other_variables(self) -> list[Tensor]:
        """Return those that a closure reaches, and those of modules, which the copy detaches."""
        recipe = self._recipe
        owners = [
            f for f in (recipe.model, recipe.loss, recipe.penalty) if isinstance(f, nn.Module)
        ]
        held = [
            value
            for layer in nn.ModuleList(owners).modules()
            for table in (layer._parameters, layer._buffers, vars(layer))
            for value in table.values()
            if isinstance(value, Tensor)
        ]
        with self._terms_at(self.theta) as (_, point):
            values = self._sample_values(point)
            return graphs.leaves(held + values, apart_from=[*point, *recipe.model.parameters()])

    def _sample_values(self, point: graphs.Parts) -> list[Tensor]:
        terms = self._terms[:1] + self._evaluation.penalty_terms()
        return [term.loss(term.outputs(point))[0] for term in terms]

    @contextmanager
    def _terms_at(self, theta: Tensor) -> Iterator[tuple[list[Term], graphs.Parts]]:
        """Yield every term with the penalty's, and the parameters that this vector holds."""
        private = self._evaluation.copy
        terms = self._terms + self._evaluation.penalty_terms()
        with private.differentiable():
            yield terms, self._point(theta)
            private.place(private.theta)

    def _point(self, theta: Tensor) -> graphs.Parts:
        with torch.inference_mode(False):
            parts = self._evaluation.copy.split(theta.to(self._evaluation.dtype))
            return tuple(part.detach().clone().requires_grad_() for part in parts)

    def _evaluation_in(self, float64: bool) -> Evaluation:
        """Return a copy that works: in float64 if that is wanted and the model allows it."""
        if float64 and self._dtype != torch.float64 and wide_device(self._device) == self._device:
            with suppress(ModelError):
                return _working(self._recipe, torch.float64, self._first)
        return _working(self._recipe, self._dtype, self._first)

    def _repeats(self) -> bool:
        """Find randomness that comes from other generators than torch's global ones."""
        term, theta = self._evaluation.term(self._first), self._evaluation.copy.theta
        first, second = (term.outputs(theta)[0].detach() for _ in range(2))
        return not first.dist(second) > 1e-3 * first.norm()

    @cached_property
    def _terms(self) -> list[Term]:
        """Made on first use, since a problem that serves only `on_rows` need not add up."""
        with global_generators_kept(self._device), self._evaluation.copy.differentiable():
            return self._batch_terms(self._batches)

    def _batch_terms(self, batches: list[Batch]) -> list[Term]:
        """Return a term for each batch that counts, with the largest first."""
        sizes = batch_sizes(self._recipe.loss, [y for _, y in batches])
        batches = [batch for batch, size in zip(batches, sizes, strict=True) if size > 0]
        sizes = [size for size in sizes if size > 0]
        shares = [size / sum(sizes) for size in sizes]
        if len(batches) > 1:
            batching_check.refuse_batch_statistics(self._recipe.model)
            if self._is_new("rows"):
                batching_check.refuse_mixed_rows(self._evaluation, batches)
                self._pass("rows")
            if not is_built_in(self._recipe.loss):
                shares = batching_check.find_shares(self._evaluation, batches, sizes)
        pairs = sorted(zip(batches, shares, strict=True), key=lambda pair: -_numbers_in(pair[0]))
        return [self._evaluation.term(*pair) for pair in pairs]

    def _check_derivatives(self, *, order: int, gauss_newton: bool = False) -> None:
        if not self._is_new((order, gauss_newton)):
            return
        size = sum(part.numel() for part in self._evaluation.copy.theta)
        with global_generators_kept(self._device), warnings.catch_warnings(action="ignore"):
            evaluation = self._evaluation_in(float64=size <= _MOST_PARAMETERS_WIDENED)
            with evaluation.copy.differentiable():
                term = evaluation.term(first_rows(self._first, _CHECKED_ROWS))
                try:
                    term.loss(term.outputs(evaluation.copy.theta))
                except (RuntimeError, ValueError, IndexError):  # it takes only whole batches
                    term = evaluation.term(self._first)
                terms = [term, *evaluation.penalty_terms()]
                check_derivatives(evaluation, terms, order=order, gauss_newton=gauss_newton)
        self._pass((order, gauss_newton))

    def _is_new(self, check: Hashable) -> bool:
        return (check, self._identity) not in _passed.get(self._recipe.model, ())

    def _pass(self, check: Hashable) -> None:
        _passed.setdefault(self._recipe.model, set()).add((check, self._identity))

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        """What a model's checks depend on, but for its numbers. A lambda counts by its code."""
        model, functions = self._recipe.model, (self._recipe.loss, self._recipe.penalty)
        layers = [(type(m), m.training, len(m._forward_hooks)) for m in model.modules()]
        codes = [f if isinstance(f, str) else getattr(f, "__code__", type(f)) for f in functions]
        return (*layers, *codes, frozenset(self._recipe.trainable))


def _working(recipe: Recipe, dtype: torch.dtype, batch: Batch) -> Evaluation:
    evaluation = Evaluation(recipe, dtype)
    with evaluation.copy.differentiable():
        evaluation.find_handover(batch)
    return evaluation


def _numbers_in(batch: Batch) -> int:
    return sum(part.numel() for part in arrays_in(batch[0]))


def _residuals_cancel(recipe: Recipe, batch: Batch) -> bool:
    """Say whether labels are so far from zero, for their spread, that float32 loses f − y."""
    if squared_error_name(recipe.loss) is None or not isinstance(batch[1], Tensor):
        return False
    spread, mean = torch.std_mean(batch[1].float(), correction=0)
    return bool(mean.abs() > _MOST_LABEL_OFFSET * spread)
