"""Runs the user's model and loader, and restores them afterwards."""
