"""The quantities and bounds of the paper."""
