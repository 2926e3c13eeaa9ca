"""Reads tables as people really save them, and scales them."""
