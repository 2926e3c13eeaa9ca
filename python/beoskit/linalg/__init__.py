"""Symmetric operators and their spectra. It knows nothing of models."""
