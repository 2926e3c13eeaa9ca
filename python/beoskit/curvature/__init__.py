"""Hessian operators and eigen-solvers."""
