"""How long the commands take from start to finish, on their defaults."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.datasets import load_diabetes

FASHION = Path("/usr/share/datasets/fashion-mnist")
IMAGES, LABELS = FASHION / "t10k-images-idx3-ubyte.gz", FASHION / "t10k-labels-idx1-ubyte.gz"
COMMANDS = {
    "`run` on the 442 rows of diabetes": ["run", "diabetes.csv", "--target", "target"],
    "`geometry` on Fashion-MNIST's 10,000 test images": ["geometry", IMAGES],
    "`run` on their ten classes": ["run", IMAGES, "--labels", LABELS],
    "`reproduce`": ["reproduce"],
}


def main():
    print("| Command | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        load_diabetes(as_frame=True).frame.to_csv(Path(folder, "diabetes.csv"), index=False)
        for name, arguments in COMMANDS.items():
            if IMAGES in arguments and not IMAGES.exists():
                continue  # it needs Debian's dataset-fashion-mnist
            start, command = time.perf_counter(), [sys.executable, "-m", "beoskit", *arguments]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            print(f"| {name} | {time.perf_counter() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
