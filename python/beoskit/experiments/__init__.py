"""Whole studies: they compute, and neither draw nor write."""
