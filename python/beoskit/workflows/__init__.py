"""One function for each command: run a study and write its folder."""
