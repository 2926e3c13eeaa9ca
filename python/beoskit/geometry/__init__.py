"""How data lies relative to hyperplanes."""
