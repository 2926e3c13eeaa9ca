"""Training with any optimizer, and measuring how near the edge of stability a run is."""
