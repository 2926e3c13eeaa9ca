"""Every public name. Users reach them as `beoskit.<name>`."""

from beoskit._base.errors import BeoskitWarning, InputError
from beoskit.curvature.eigen import Eigenpairs, Sharpness, sharpness, top_eigenpairs
from beoskit.curvature.hessian import Hessian
from beoskit.data.distributions import Ball, BallMixture, Sphere
from beoskit.data.teachers import QuadraticTeacher, add_noise
from beoskit.geometry.halfspaces import (
    HalfspaceSide,
    HalfspaceStats,
    halfspace_stats,
    halfspace_weight,
)
from beoskit.network import TwoLayerReLU
from beoskit.theory.certificate import Certificate, certify
from beoskit.theory.norms import activation_rates, path_norm, weighted_path_norm
from beoskit.training.descent import TrainingStep
from beoskit.training.train import TrainingRun, train

__all__ = [
    "Ball",
    "BallMixture",
    "BeoskitWarning",
    "Certificate",
    "Eigenpairs",
    "HalfspaceSide",
    "HalfspaceStats",
    "Hessian",
    "InputError",
    "QuadraticTeacher",
    "Sharpness",
    "Sphere",
    "TrainingRun",
    "TrainingStep",
    "TwoLayerReLU",
    "activation_rates",
    "add_noise",
    "certify",
    "halfspace_stats",
    "halfspace_weight",
    "path_norm",
    "sharpness",
    "top_eigenpairs",
    "train",
    "weighted_path_norm",
]
