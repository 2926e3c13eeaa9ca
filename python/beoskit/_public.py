"""Every public name but those of sweeps. Users reach them as `beoskit.<name>`."""

from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.plotting import plot_style
from beoskit._base.stability import stability_threshold
from beoskit.curvature.batch_sharpness import BatchSharpness, batch_sharpness
from beoskit.curvature.critical import CriticalSharpness, critical_sharpness
from beoskit.curvature.hessian import GaussNewton, Hessian
from beoskit.curvature.norm_sharpness import NormSharpness, norm_sharpness
from beoskit.curvature.sharpness import Sharpness, sharpness
from beoskit.flows.integrate import central_flow, gradient_flow
from beoskit.flows.result import Flow
from beoskit.geometry.depth import Depth, halfspace_depth
from beoskit.geometry.halfspaces import (
    HalfspaceSide,
    HalfspaceStats,
    halfspace_stats,
    halfspace_weight,
)
from beoskit.geometry.hull import HullDistance, hull_distance
from beoskit.geometry.scan import HalfspaceScan, scan_halfspaces
from beoskit.geometry.spread import Spread
from beoskit.linalg.eigen import Eigenpairs, top_eigenpairs
from beoskit.linalg.operator import SymmetricOperator
from beoskit.linalg.spectrum import (
    SpectralDensity,
    TraceEstimate,
    estimate_trace,
    spectral_density,
)
from beoskit.network import TwoLayerReLU
from beoskit.problems.objective import Objective
from beoskit.storage.networks import load_network, save_network
from beoskit.storage.saved import SavedNetwork
from beoskit.synthetic.distribution import Distribution
from beoskit.synthetic.distributions import Ball, BallMixture, BetaRadial, Gaussian, Sphere
from beoskit.synthetic.teachers import LinearTeacher, QuadraticTeacher, ReLUTeacher, add_noise
from beoskit.tables.dataset import Dataset, read_dataset
from beoskit.tables.transform import Standardizer
from beoskit.theory.certificate import Certificate, certify
from beoskit.theory.deviation import Deviation, weight_deviation
from beoskit.theory.flat import flat_interpolant, flat_sharpness
from beoskit.theory.gap import Gap, generalization_gap
from beoskit.theory.norms import activation_rates, describe_neurons, path_norm, weighted_path_norm
from beoskit.theory.rates import gap_exponent, mixture_bound_shape
from beoskit.theory.reduced import ReducedForm, reduced_form
from beoskit.theory.subspaces import LocalWeights, local_weights, project_network
from beoskit.theory.trajectory import below_edge_from
from beoskit.training.descent import TrainingStep
from beoskit.training.monitor import SharpnessMonitor
from beoskit.training.optimizers import adaptive_preconditioner
from beoskit.training.run import TrainingRun
from beoskit.training.train import train
from beoskit.two_layer.window import patches
from beoskit.worst_case.memorisation import Memorisation, memorisation
from beoskit.worst_case.search import worst_stable

__all__ = [
    "Ball",
    "BallMixture",
    "BatchSharpness",
    "BeoskitWarning",
    "BetaRadial",
    "Certificate",
    "CriticalSharpness",
    "Dataset",
    "Depth",
    "Deviation",
    "Distribution",
    "Eigenpairs",
    "Flow",
    "Gap",
    "GaussNewton",
    "Gaussian",
    "HalfspaceScan",
    "HalfspaceSide",
    "HalfspaceStats",
    "Hessian",
    "HullDistance",
    "InputError",
    "LinearTeacher",
    "LocalWeights",
    "Memorisation",
    "NormSharpness",
    "Objective",
    "QuadraticTeacher",
    "ReLUTeacher",
    "ReducedForm",
    "SavedNetwork",
    "Sharpness",
    "SharpnessMonitor",
    "SpectralDensity",
    "Sphere",
    "Spread",
    "Standardizer",
    "SymmetricOperator",
    "TraceEstimate",
    "TrainingRun",
    "TrainingStep",
    "TwoLayerReLU",
    "activation_rates",
    "adaptive_preconditioner",
    "add_noise",
    "batch_sharpness",
    "below_edge_from",
    "central_flow",
    "certify",
    "critical_sharpness",
    "describe_neurons",
    "estimate_trace",
    "flat_interpolant",
    "flat_sharpness",
    "gap_exponent",
    "generalization_gap",
    "gradient_flow",
    "halfspace_depth",
    "halfspace_stats",
    "halfspace_weight",
    "hull_distance",
    "load_network",
    "local_weights",
    "memorisation",
    "mixture_bound_shape",
    "norm_sharpness",
    "patches",
    "path_norm",
    "plot_style",
    "project_network",
    "read_dataset",
    "reduced_form",
    "save_network",
    "scan_halfspaces",
    "sharpness",
    "spectral_density",
    "stability_threshold",
    "top_eigenpairs",
    "train",
    "weight_deviation",
    "weighted_path_norm",
    "worst_stable",
]
