"""The torch backend: every job of csrc/common/jobs.h in ordinary torch operations, on any device.

Work goes in tiles, and sums over tiles are taken in float64. Whatever is float64 is on the data's
`float64_device`. Of the n×K pairs of points and hyperplanes, only one tile is ever in memory.
"""

from beoskit._kernels.plain import basis, centred, descent, halfspaces, hessians, masks, network


class Kernels:
    """The same methods as the compiled backends have."""

    packed_size = staticmethod(centred.packed_size)
    pack = staticmethod(centred.pack)
    project = staticmethod(network.project)
    mask_product = staticmethod(network.mask_product)
    group_sums = staticmethod(network.group_sums)
    gradient = staticmethod(network.gradient)
    transpose = staticmethod(masks.transpose)
    curvature = staticmethod(hessians.curvature)
    hessian_product = staticmethod(network.hessian_product)
    descend = staticmethod(descent.descend)
    halfspaces = staticmethod(halfspaces.halfspaces)
    orthogonalize = staticmethod(basis.orthogonalize)
    lanczos = staticmethod(basis.lanczos)
    combine = staticmethod(basis.combine)
