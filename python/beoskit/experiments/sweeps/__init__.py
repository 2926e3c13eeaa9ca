"""Grids of training runs, and the rates that they show."""
