"""What a sweep's user must know before trusting its slopes."""

import pandas as pd


def sweep_warnings(cells: pd.DataFrame) -> list[str]:
    """Return a sentence for each way in which completed cells may mislead."""
    found = []
    if collapsed := cells.collapsed.sum():
        found.append(
            f"{collapsed:,} of {len(cells):,} cells collapsed: the network became a constant, or "
            "the loss blew up. They are in no mean or fit. Lower lr or weight_decay, or set warmup."
        )
    if sharing := (cells.shared_rows > 0).sum():
        found.append(
            f"In {sharing:,} of {len(cells):,} cells some fresh rows are also training rows, so "
            "the gap may be too low. The column shared_rows counts them."
        )
    return found
