"""What runs in the stages' own processes."""

SPARED = ("distributed", "openpyxl", "pydantic")
"""The packages that beoskit or its tests use, and that the check does without."""
