"""Differential equations that gradient descent follows: gradient flow, and the central flow."""
