"""A model's loss as a function of its parameters, on the kernels or through autograd."""
