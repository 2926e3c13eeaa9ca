"""`beoskit info --check`, which here also fails if something else stood in for the kernels."""

import sys

from beoskit.workflows.info import check_installation, describe_installation
from peers import ours

if __name__ == "__main__":
    for name, value in describe_installation().items():
        print(f"{name}: {value}")
    for line in check_installation():
        print(line)
    if (backend := ours.backend("cuda")) != "cuda":
        sys.exit(f'The backend on the GPU is "{backend}", and not the CUDA kernels.')
