"""Runs the user's own objects, and leaves them as they were."""
