"""The memory check sees the limits that a shell, a container and Slurm set."""

import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import beoskit as bk
from beoskit._base import memory

ONE_GB = "1000000000\n"


def ask_for_two_gigabytes():
    bk.TwoLayerReLU.random(123, 10**6, seed=0)


@contextmanager
def ulimit(kind, field, spare):
    status = dict(
        line.split(":") for line in Path("/proc/self/status").read_text().splitlines()[1:]
    )
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (1024 * int(status[field].split()[0]) + spare, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("kind", "field", "flag"),
    [(resource.RLIMIT_AS, "VmSize", "-v"), (resource.RLIMIT_DATA, "VmData", "-d")],
)
def test_ulimit(kind, field, flag):
    message = f"needs 2.0 GB of memory and ulimit {flag} leaves 1.0 GB"
    with ulimit(kind, field, 10**9), pytest.raises(bk.InputError, match=message):
        ask_for_two_gigabytes()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": ONE_GB}),
        ("0::/job/step\n", {"job/memory.max": ONE_GB, "job/step/memory.max": "max\n"}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7\n0::/\n",
            {
                "memory/memory.limit_in_bytes": "9223372036854771712\n",
                "memory/slurm/job_7/memory.limit_in_bytes": ONE_GB,
                "memory/other/memory.limit_in_bytes": "5\n",
            },
        ),
        ("4:memory:/docker/on-the-host\n", {"memory/memory.limit_in_bytes": ONE_GB}),
    ],
    ids=["v2 container", "v2 parent", "v1 job", "v1 container"],
)
def test_control_groups(tmp_path, monkeypatch, membership, files):
    for name, content in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    with pytest.raises(bk.InputError, match=r"this container or job has 1\.0 GB"):
        ask_for_two_gigabytes()


@pytest.mark.parametrize(
    "variables",
    [{"MEM_PER_NODE": 1000}, {"MEM_PER_NODE": 0, "MEM_PER_CPU": 250, "CPUS_ON_NODE": 4}],
)
def test_slurm(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    with pytest.raises(bk.InputError, match=r"this Slurm job has 1\.0 GB"):
        ask_for_two_gigabytes()
