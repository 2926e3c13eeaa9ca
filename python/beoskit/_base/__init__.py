"""What every other package uses: input checks, devices, errors, files and random streams."""
