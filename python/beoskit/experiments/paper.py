"""The paper's experiment: one network, trained on a sphere and on a mixture of lines."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from beoskit._base.losses import loss_scale
from beoskit._kernels.backends import resolve_device
from beoskit.experiments.claims import check_claims
from beoskit.experiments.outcome import describe_network, summarise
from beoskit.experiments.results import KeepNetwork, Results
from beoskit.network import TwoLayerReLU
from beoskit.storage.saved import SavedNetwork
from beoskit.synthetic.distributions import BallMixture, Sphere
from beoskit.synthetic.teachers import QuadraticTeacher, add_noise
from beoskit.theory.flat import flat_interpolant, flat_sharpness
from beoskit.theory.gap import generalization_gap
from beoskit.theory.norms import describe_neurons
from beoskit.training.train import train
from beoskit.worst_case.search import worst_stable

# Odd, so that they meet both phases of the oscillation at the edge.
_SHARPNESS_EVERY = 75
_ERRORS_EVERY = 25
_FRESH_ROWS = 20_000


@dataclass(frozen=True)
class PaperSettings:
    """The paper's Appendix C, and choices that reproduce it where it is silent."""

    dim: int = 50
    rows: int = 2000
    width: int = 1024
    lines: int = 20
    noise: float = 1.0
    steps: int = 10_000
    lr: float = 0.4
    clip: float = 50.0
    loss: str = "mse"
    warmup: int = 0
    seed: int = 0
    worst_case: bool = True


def study_paper(
    settings: PaperSettings, device: str, keep: KeepNetwork, *, progress: bool
) -> Results:
    """Train on both data sets, from the same network and with the same teacher and noise."""
    seed = settings.seed
    start = TwoLayerReLU.random(settings.dim, settings.width, seed=seed, dtype=torch.float32)
    start.to(resolve_device(device))
    teacher = QuadraticTeacher.random(settings.dim, seed=seed)
    laws = {
        "sphere": Sphere(settings.dim),
        "mixture": BallMixture.random(settings.dim, m=1, components=settings.lines, seed=seed),
    }
    results = Results("reproduce", {"settings": {**asdict(settings), "device": device}}, {})
    for name, law in laws.items():
        x = law.sample(settings.rows, seed=seed, dtype=torch.float32)
        clean = teacher(x)
        y = add_noise(clean, settings.noise, seed=seed)
        run = train(
            start,
            x,
            y,
            lr=settings.lr,
            steps=settings.steps,
            loss=settings.loss,
            clip=settings.clip,
            warmup=settings.warmup,
            sharpness_every=_SHARPNESS_EVERY,
            clean_labels=clean,
            errors_every=_ERRORS_EVERY,
            progress=progress and name,
            seed=seed,
        )
        keep(f"{name}/network", SavedNetwork(run.network))
        results.summary[name] = summarise(run, x, y, lr=settings.lr, loss=settings.loss)
        results.tables[f"{name}/history"] = run.history
        results.tables[f"{name}/neurons"] = describe_neurons(run.network, x)
        networks, x = {name: run.network}, x.to(start.w.device)
        if name == "sphere":
            networks["flat"] = flat_interpolant(x, y)
        has_stable_networks = settings.lr * loss_scale(settings.loss) <= 2
        if settings.worst_case and has_stable_networks:
            bar = progress and f"{name}, worst stable"
            worst = worst_stable(x, y, lr=settings.lr, loss=settings.loss, progress=bar, seed=seed)
            networks[f"{name}_worst"] = worst
        for label, network in networks.items():
            if label != name:
                keep(f"{label}/network", SavedNetwork(network))
                results.summary[label] = _describe_untrained(network, x, y, settings)
            gap = generalization_gap(
                network, x, y, law, teacher, noise=settings.noise, samples=_FRESH_ROWS, seed=seed
            )
            clean_mse = _squared_error(network, x, clean)
            results.summary[label] |= {
                "clean_mse": clean_mse,
                "fresh_mse": gap.risk,
                "gap": gap.value,
            }
        if name == "sphere":
            exact = loss_scale(settings.loss) * flat_sharpness(y)
            results.summary["flat"]["exact_sharpness"] = exact
    results.summary["claims"] = [asdict(claim) for claim in check_claims(results)]
    return results


def _squared_error(network: TwoLayerReLU, x: Tensor, y: Tensor) -> float:
    return (network.predict(x).cpu() - y).square().mean().item()


def _describe_untrained(
    network: TwoLayerReLU, x: Tensor, y: Tensor, settings: PaperSettings
) -> dict[str, Any]:
    return {
        "final_loss": loss_scale(settings.loss) / 2 * _squared_error(network, x, y),
        **describe_network(network, x, y, lr=settings.lr, loss=settings.loss),
    }
