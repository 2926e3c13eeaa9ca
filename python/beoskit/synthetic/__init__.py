"""Distributions of inputs, and teachers that label them."""
