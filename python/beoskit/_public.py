"""Every public name. Users reach them as `beoskit.<name>`."""

from beoskit._base.errors import BeoskitWarning, InputError
from beoskit.curvature.eigen import Eigenpairs, Sharpness, sharpness, top_eigenpairs
from beoskit.curvature.hessian import Hessian
from beoskit.data.distributions import Ball, BallMixture, Sphere
from beoskit.data.reading.dataset import Dataset, read_dataset
from beoskit.data.storage import SavedNetwork, load_network, save_network
from beoskit.data.teachers import QuadraticTeacher, add_noise
from beoskit.data.transform import Standardizer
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
    "Dataset",
    "Eigenpairs",
    "HalfspaceSide",
    "HalfspaceStats",
    "Hessian",
    "InputError",
    "QuadraticTeacher",
    "SavedNetwork",
    "Sharpness",
    "Sphere",
    "Standardizer",
    "TrainingRun",
    "TrainingStep",
    "TwoLayerReLU",
    "activation_rates",
    "add_noise",
    "certify",
    "halfspace_stats",
    "halfspace_weight",
    "load_network",
    "path_norm",
    "read_dataset",
    "save_network",
    "sharpness",
    "top_eigenpairs",
    "train",
    "weighted_path_norm",
]
