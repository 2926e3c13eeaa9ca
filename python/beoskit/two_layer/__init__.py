"""Two-layer ReLU networks, with J patches in a row and C outputs, as the kernels see them."""
