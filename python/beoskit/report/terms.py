"""What the words of the reports mean. A page explains those that it uses."""

import re

_TERMS = {
    "Accuracy": "The share of the rows whose predicted class is right.",
    "Activation rate": "The share of the training rows on which a neuron fires, so is above zero.",
    "Clean MSE": "The mean squared error against the labels without their noise.",
    "Clipping": "Shortening a gradient that is longer than a set length, before the step.",
    "Depth": "The least share of the rows that lie on one side of a hyperplane through a row, "
    "itself included. It is 1/n at the rim of n rows, and up to a half at their centre.",
    "Edge of stability": "Where the sharpness equals the threshold. Training tends to rise to it.",
    "Edge ratio": "The sharpness over its stability threshold, so 1 at the edge.",
    "Gap": "The difference between the error on fresh rows and that on the training rows.",
    "Held-out": "Rows that were set aside at random, and never trained on.",
    "Hull": "The smallest convex set that holds some rows. A corner is a row outside the hull of "
    "the others.",
    "Kink": "The hyperplane at which a neuron switches on. The Hessian is not defined on it.",
    "MSE": "The mean squared error.",
    "One-sided path norm": "The weighted path norm, with g taken on a neuron's active side only.",
    "Path norm": "The sum of the neurons' sizes. A neuron's size is the length of its incoming "
    "weights times that of its outgoing ones.",
    "Proposition 17": "The bound on the weighted path norm in Liang, Cloninger, Parhi and Wang, "
    "“Data Geometry Determines Generalization Below the Edge-of-Stability”.",
    "RMS": "Root mean square. The RMS radius is that of the rows' distances from their mean.",
    "Sharpness": "The largest eigenvalue of the loss's Hessian: how steeply the loss curves.",
    "Stable": "With a sharpness of at most the threshold, so that descent can stay there.",
    "Threshold": "For training, the sharpness above which descent is unstable: 2/η at the step "
    "size η, without momentum. For g, the distance t of a hyperplane from the origin.",
    "Weight g": "How much data lies on the emptier side of a hyperplane, and how far from it. "
    "Stability limits a neuron's size only as strongly as g is large at its hyperplane.",
    "Weighted path norm": "The path norm with each neuron's size multiplied by its weight g.",
}


def terms_in(text: str) -> list[list[str]]:
    """Return each term that a text uses, with its meaning."""
    return [
        [term, meaning]
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{re.escape(term)}\b", text, re.IGNORECASE)
    ]
