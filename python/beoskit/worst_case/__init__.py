"""The stable network that fits given labels most closely, and how much noise data lets it fit."""
