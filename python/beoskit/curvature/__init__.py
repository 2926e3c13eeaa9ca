"""The Hessian of a model's loss, and its sharpness."""
