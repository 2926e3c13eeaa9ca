"""An earlier release of beoskit, which works and is timed in a process of its own."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch

import beoskit as bk
from peers import ours
from workloads import times_for


class Release:
    """Has the functions of `ours`, for the release that is installed in the folder `site`."""

    def __init__(self, site):
        site = Path(site).resolve()
        paths = os.pathsep.join(map(str, [site, Path(__file__).parents[1]]))
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(torch.get_num_threads())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": paths},
        )
        if not Path(pickle.load(self._process.stdout)).is_relative_to(site):
            raise SystemExit(f"There is no beoskit in {site}. `make bench` builds one.")

    def __getattr__(self, job):
        return partial(RemoteCall, self, job)

    def ask(self, *request):
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self):
        self._process.communicate()


class RemoteCall:
    """A prepared call. Its times leave out the messages between the processes."""

    def __init__(self, release, job, *arguments, **options):
        self._ask = release.ask
        self._number = self._ask("prepare", job, arguments, options)

    def __call__(self):
        return self._ask("call", self._number)

    def times_for(self, seconds):
        return self._ask("time", self._number, seconds)


def serve():
    calls = []

    def prepare(job, arguments, options):
        calls.append(getattr(ours, job)(*arguments, **options))
        return len(calls) - 1

    actions = {
        "prepare": prepare,
        "call": lambda number: calls[number](),
        "time": lambda number, seconds: times_for(calls[number], seconds),
    }
    answer = bk.__file__
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()
        if not sys.stdin.buffer.peek():
            return
        action, *arguments = pickle.load(sys.stdin.buffer)
        answer = actions[action](*arguments)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    serve()
