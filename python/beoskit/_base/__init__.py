"""Input conversion, losses and errors."""
