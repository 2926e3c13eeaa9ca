"""`python -m beoskit`."""

from beoskit.cli.main import launch

if __name__ == "__main__":
    raise SystemExit(launch())
