import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from beoskit.storage.tensor_files import read_tensors

RUN = (
    "run diabetes.csv --target target --width 32 --momentum 0.5 --no-progress --sharpness-every 50"
)


def stored(folder):
    return [Path(folder, name).read_bytes() for name in ("network.safetensors", "history.csv")]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.usefixtures("no_figures")
@pytest.mark.slow
def test_a_stopped_process_resumes_to_the_same_bits(beoskit, diabetes, stop):
    command, checkpoint = (
        f"{RUN} --steps 4000 --checkpoint-every 7",
        Path("results/diabetes/checkpoint.safetensors"),
    )
    with subprocess.Popen(
        [sys.executable, "-m", "beoskit", *command.split()], stderr=subprocess.PIPE
    ) as process:
        while not checkpoint.exists() or read_tensors(checkpoint, "checkpoint")[1]["step"] < 100:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert read_tensors(checkpoint, "checkpoint")[1]["step"] < 4000

    assert beoskit(command).status == beoskit(f"{RUN} --steps 4000 --out whole").status == 0
    assert stored("results/diabetes") == stored("whole")
    assert not list(checkpoint.parent.glob(".*"))


@pytest.mark.usefixtures("no_figures")
def test_more_steps_extend_and_other_settings_are_refused(beoskit, diabetes):
    saving = f"{RUN} --checkpoint-every 10 --out a"
    beoskit(f"{saving} --steps 13")
    beoskit(f"{saving} --steps 26")
    beoskit(f"{RUN} --steps 26 --out whole")
    assert "width is 8 but was 32" in beoskit(f"{saving} --steps 26 --width 8").err
    assert stored("a") == stored("whole")
    assert beoskit(f"{saving} --steps 26 --width 8 --overwrite").status == 0


def test_a_report_is_drawn_again_from_its_folder(beoskit, diabetes):
    beoskit(f"{RUN} --steps 5 --out a")
    page = Path("a/report.html").read_bytes()
    shutil.rmtree("a/figures")
    Path("a/report.html").unlink()
    assert beoskit("report a").status == 0
    assert Path("a/report.html").read_bytes() == page
    assert "has no summary.json" in beoskit("report .").err
