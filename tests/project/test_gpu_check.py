"""tools/gpu_check.py: one rehearsal of all of it, and what a stage's failure costs the others."""

import importlib
import json
import os
import re
import select
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch

import gpu_races
import jobs
from beoskit._kernels import backends
from peers import by_hand
from support.paths import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the script reads /proc"),
]

SCRIPT = [sys.executable, ROOT / "tools/gpu_check.py"]

# It runs the program once, since that is the same under every tool.
SANITIZER = """#!/bin/sh
echo "sanitizing: $PYTORCH_NO_CUDA_MEMORY_CACHING $*"
if [ "$2" = memcheck ]; then shift 8; exec "$@"; fi
"""


def executable(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def rows_of(table):
    lines = [line for line in table.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


@pytest.fixture(scope="module")
def rehearsal(request, tmp_path_factory):
    if not request.config.option.emulator:
        pytest.skip("needs --emulator")
    place = tmp_path_factory.mktemp("rehearsal")
    emulator = request.config.invocation_params.dir / request.config.option.emulator
    path = executable(place, "compute-sanitizer", SANITIZER)
    environment = os.environ | {
        "PATH": f"{path}{os.pathsep}{ROOT / 'build/tools/bin'}",  # the Makefile's CMake
        # Every file is collected. The other tests have run on the emulator already.
        "PYTEST_ADDOPTS": "-k 'test_a_gpu_finds_the_same or leaves_a_zero_vector'",
        "OMP_NUM_THREADS": "1",
    }
    command = [*SCRIPT, "--emulator", emulator, "--out", place / "out", "--limit", "3000"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    files = {path.name: path.read_text("utf-8") for path in (place / "out").iterdir()}
    return SimpleNamespace(printed=done.stdout, files=files)


def test_the_rehearsal_fills_the_table_and_says_what_it_is(rehearsal):
    stages = ["build", "self-check", "tests", "timings", "sanitizers"]
    assert re.findall(r"^(\S+) \(up to \d+ s\): passed", rehearsal.printed, re.M) == stages
    assert re.search("^cuda:0 float32: +ok", rehearsal.files["self-check.log"], re.M)
    assert {*rehearsal.files} == {"table.md", "results.json", *(f"{name}.log" for name in stages)}
    table = rehearsal.files["table.md"]
    assert table in rehearsal.printed
    assert "no GPU measurement" in table.splitlines()[0]
    assert "a pretend GPU" in table
    header, *rows = rows_of(table)
    assert (len(header), len(rows)) == (8, 5)
    assert all(re.fullmatch(r"\S+× \(\S+ ms\)", cell) for row in rows for cell in row[2:])


def test_the_build_is_offline_and_for_the_card_alone(rehearsal):
    log = rehearsal.files["build.log"]
    assert "Would install beoskit" in log
    assert {"--no-index", "--no-build-isolation", "--no-deps"} <= {*log.split()}
    assert "CMAKE_CUDA_ARCHITECTURES=90-real " in log


def test_every_gpu_test_is_collected_but_the_sweep_s(rehearsal):
    """pytest has collected every file but these, or the stage would have failed."""
    skipped = re.findall(
        r"^SKIPPED .* (\S+) needs \w+ to load$", rehearsal.files["tests.log"], re.M
    )
    takes_a_device = re.compile(r"^def (test\w+)\([^)]*\b(?:device|gpu|backend)\b", re.M)
    lost = {name for path in skipped for name in takes_a_device.findall((ROOT / path).read_text())}
    assert lost == {
        "test_a_cell_is_what_the_library_gives",
        "test_the_edge_ratio_counts_momentum_and_weight_decay",
    }
    assert re.search(r"kernels passed: \d+ passed.*torch passed: \d", rehearsal.files["table.md"])


def test_each_sanitizer_gets_every_kernel(rehearsal):
    log = rehearsal.files["sanitizers.log"]
    tools = re.findall(r"^sanitizing: 1 --tool (\w+) --error-exitcode 1 .*every_kernel$", log, re.M)
    assert sorted(tools) == ["memcheck", "racecheck", "synccheck"]
    assert "Every kernel has run." in log


@pytest.fixture
def tools(monkeypatch, tmp_path):
    """The script's parts, on a folder that has timings and is first on the stages' path."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    parts = {
        name: importlib.import_module(f"gpu_stages.{name}")
        for name in ("processes", "results", "schedule", "stages")
    }
    results = parts["results"].Results(tmp_path)
    machine = dict.fromkeys(["card", "driver", "python", "torch", "cuda"], "?")
    results.write("machine", machine | {"capability": "8.9", "rehearsal": False})
    results.write("timings", {"caption": "", "cells": {"job": {"ours": 0.002, "peer": 0.005}}})

    def runner(seconds):
        path = [tmp_path, ROOT / "tools"]
        return parts["processes"].Runner(results, None, time.monotonic() + seconds, path)

    def run(seconds=600, **stages):
        passed = parts["schedule"].run_stages(stages, runner(seconds))
        return passed, (tmp_path / "table.md").read_text("utf-8")

    def shell(line, share=1):
        return parts["stages"].Stage(lambda runner: runner.run(["sh", "-c", line]), share)

    return SimpleNamespace(**parts, outcomes=lambda: results.read("stages"), run=run, shell=shell)


def test_a_failing_stage_loses_nothing_else(tools, tmp_path):
    broken = tools.stages.Stage(lambda runner: runner.run([tmp_path / "absent"]), 1)
    passed, table = tools.run(a=tools.shell("echo why; exit 3"), b=broken, c=tools.shell("true"))
    assert not passed
    assert [outcome.split()[0] for outcome in tools.outcomes().values()] == [
        "failed",
        "failed",
        "passed",
    ]
    assert (tmp_path / "a.log").read_text().endswith("\nwhy\n")
    assert rows_of(table)[1] == ["job", "2 ms", "2.5× (5 ms)"]
    assert "rehearsal" not in table
    assert tools.run(a=tools.shell("true"))[1].endswith("- `c` passed\n")


def ends(pid):
    try:
        with os.fdopen(os.pidfd_open(pid)) as process:
            return bool(select.select([process], [], [], 30)[0])
    except ProcessLookupError:
        return True


def test_a_stage_over_its_limit_is_ended_whole_and_loses_nothing_else(tools, tmp_path, monkeypatch):
    monkeypatch.setattr(tools.processes, "_GRACE_SECONDS", 0.2)
    # Both ignore an interrupt, and `set -m` gives the child a process group of its own.
    slow = tools.shell("exec bash -c 'trap \"\" INT; set -m; sleep 600 & echo $$ $!; wait'")
    passed, table = tools.run(600, slow=slow, next=tools.shell("true", share=599))
    assert not passed
    assert tools.outcomes() == {"slow": "ran out of time", "next": "passed"}
    assert rows_of(table)[1] == ["job", "2 ms", "2.5× (5 ms)"]
    pids = (tmp_path / "slow.log").read_text().splitlines()[1].split()
    assert [ends(int(pid)) for pid in pids] == [True, True]


def test_an_interrupt_leaves_the_table(tools, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tools.run(
            a=tools.shell("true"), b=tools.shell("sleep 0.2; kill -INT $PPID; exec sleep 600")
        )
    assert "`a` passed\n- `b` was interrupted" in (tmp_path / "table.md").read_text("utf-8")


RACES = """
import os, time
def caption(small): return ""
def cells(small):
    faults = [lambda: 0.001, lambda: 1 / 0, lambda: os._exit(1), lambda: time.sleep(600)]
    return {("job", str(index)): call for index, call in enumerate(faults + [lambda: 0.004] * 4)}
"""


def test_a_peer_that_fails_or_hangs_costs_only_its_own_cell(tools, tmp_path):
    (tmp_path / "gpu_races.py").write_text(RACES)
    passed, table = tools.run(8, timings=tools.stages.STAGES["timings"])
    assert not passed
    expected = ["job", "1 ms", "failed", "did not finish", "did not finish", "4× (4 ms)"]
    assert rows_of(table)[1][:6] == expected
    assert "3 of 8 cells" in table


@pytest.mark.parametrize(("module", "outcome"), [("_cuda", "passed"), ("_cpu", "failed")])
def test_a_build_without_the_cuda_kernels_fails(tools, tmp_path, monkeypatch, module, outcome):
    kernels = tmp_path / "site/beoskit/_kernels"
    kernels.mkdir(parents=True)
    (kernels / "_cuda.stale.so").touch()
    executable(tmp_path, "python", f"#!/bin/sh\nmkdir -p {kernels}; touch {kernels}/{module}.so")
    monkeypatch.setattr(tools.stages, "SITE", tmp_path / "site")
    monkeypatch.setattr(sys, "executable", tmp_path / "python")
    tools.run(build=tools.stages.STAGES["build"])
    assert tools.outcomes()["build"].startswith(outcome)
    assert "ARCHITECTURES=89-real" in (tmp_path / "build.log").read_text()


def test_one_sanitizer_s_finding_fails_the_stage(tools, tmp_path, monkeypatch):
    script = '#!/bin/sh\n[ "$2" != synccheck ]'
    monkeypatch.setenv("PATH", executable(tmp_path, "compute-sanitizer", script))
    tools.run(sanitizers=tools.stages.STAGES["sanitizers"])
    expected = "failed (memcheck passed; synccheck failed; racecheck passed)"
    assert tools.outcomes() == {"sanitizers": expected}


def test_another_card_s_results_are_left_alone(tools, tmp_path, monkeypatch):
    before = (tmp_path / "results.json").read_text()
    found = json.dumps(json.loads(before)["machine"] | {"card": "another"})
    executable(tmp_path, "python", f"#!/bin/sh\necho '{found}' > $3")
    monkeypatch.setattr(sys, "executable", tmp_path / "python")
    runner = tools.processes.Runner(
        tools.results.Results(tmp_path), None, time.monotonic() + 60, []
    )
    with pytest.raises(SystemExit, match="another card"):
        tools.schedule.identify_machine(runner)
    assert (tmp_path / "results.json").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("timing", "no stage timing"), ("--limit=0", "positive"), ("--emulator=.", "no emulator")],
)
def test_bad_arguments(arguments, message):
    done = subprocess.run([*SCRIPT, arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.fixture
def races(monkeypatch):
    """The cells, with the CPU for a GPU and a second for every time."""
    monkeypatch.setattr(gpu_races, "GPU", torch.device("cpu"))
    monkeypatch.setattr(gpu_races, "median_seconds", lambda *_: 1.0)
    return gpu_races


def test_no_other_backend_is_timed_as_the_kernels(races):
    with backends.using_backend("torch"):
        assert races.cells(small=True)["g", "beoskit"]() == 'not timed: the backend was "torch"'


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize("job", ["GD step", "One HVP", "Each of 16 HVPs", "Sharpness", "g"])
def test_a_wrong_answer_gets_no_time(races, job, rough):
    contender = races.eagerly(by_hand)
    race, prepare, *arguments = races.races(races.SMALL, contender._replace(tf32=rough))[job]

    def measure(factor):
        def scaled(*problem, **options):
            return lambda: factor * prepare(*problem, **options)()

        return races.measure(races.SMALL, contender, race, scaled, *arguments)

    assert (measure(1.1), measure(float("nan"))) == ("wrong answer", "wrong answer")
    assert measure(1) > 0


def test_the_search_for_a_chunk_finds_the_best_in_a_few_chunks_each(monkeypatch):
    tried = {}

    def peer(x, u, t, chunk):
        tried[chunk] = len(u) / chunk
        return lambda: len(u) * (1 + abs(chunk - 525))

    monkeypatch.setattr(jobs, "best_seconds", lambda call: call())
    x, u = torch.empty(2000, 1), torch.empty(10**6, 1)
    assert jobs.with_best_chunk(peer)(x, u, u)() == len(u)
    del tried[525]
    assert tried == {33: 32, 132: 32, 2098: 7, 8389: 2}


@pytest.mark.parametrize(("last", "word"), [("PASSED", "is unfinished"), ("FAILED", "failed")])
def test_tests_that_were_not_reached_are_no_failure(tools, tmp_path, last, word):
    stages, ran = importlib.import_module("gpu_stages.stages"), []

    def run(command):
        ran.append(command)
        with runner.log.open("a") as log:
            log.write(f"a.py::first PASSED [ 1%]\na.py::second {last} [ 2%]\na.py::third ")
        return "ran out of time"

    (tmp_path / "log").touch()
    runner = SimpleNamespace(emulator=None, log=tmp_path / "log", run=run, python=lambda *a: a)
    runner.with_share = lambda _: runner
    outcome = stages.tests(runner)
    assert outcome.startswith(f"{word} (the kernels {word}: {1 + (last == 'PASSED')} passed")
    assert outcome.count("the rest were not reached") == 3
    assert "tests/kernels" in ran[0]
