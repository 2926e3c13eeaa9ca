"""Networks and other tensors on disk."""
