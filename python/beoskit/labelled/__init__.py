"""Inputs with labels, and the losses that have names."""
