"""Distributions, teachers and files."""
