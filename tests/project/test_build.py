"""What the build makes of tools that cannot do their job. It is configured, and never compiled."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.paths import ROOT

NVCC = shutil.which("nvcc")
CANNOT = "the CUDA toolkit could not build the kernels: "

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")]
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")


def run_cmake(folder, *settings, **environment):
    pybind11 = pytest.importorskip("pybind11")
    settings += (f"Python_EXECUTABLE={sys.executable}", f"pybind11_DIR={pybind11.get_cmake_dir()}")
    command = ["cmake", "-S", ROOT, "-B", folder, *(f"-D{setting}" for setting in settings)]
    environment = os.environ | {"CUDAARCHS": "80", "CMAKE_CXX_COMPILER_LAUNCHER": ""} | environment
    return subprocess.run(
        command, env=environment, capture_output=True, errors="replace", check=False
    )


def refusal(done):
    assert done.returncode != 0
    return " ".join(done.stderr.split("CMake Error")[-1].split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tests share it, as a user's tries would, so none may leave a trace for the next."""
    folder = tmp_path_factory.mktemp("build")
    assert run_cmake(folder, "BEOSKIT_CUDA=OFF").returncode == 0
    return folder


@pytest.fixture
def why_no_cuda(folder):
    def configure(*settings, **environment):
        done = run_cmake(folder, "BEOSKIT_CUDA=AUTO", *settings, **environment)
        assert done.returncode == 0, done.stderr
        assert "cuda/cmake_install" not in (folder / "cmake_install.cmake").read_text()
        source = (folder / "why_no_cuda.cpp").read_text("ascii")
        return re.search(r'R"reason\((.*)\)reason"', source)[1]

    return configure


@pytest.fixture
def fake_nvcc(tmp_path):
    def write(script):
        path = tmp_path / "nvcc"
        path.write_text(f"#!/bin/sh\n{script}\n", "latin-1")
        path.chmod(0o755)
        return str(path)

    return write


def test_cuda_turned_off(why_no_cuda):
    assert why_no_cuda("BEOSKIT_CUDA=off") == "BEOSKIT_CUDA was OFF"


def test_no_nvcc(why_no_cuda, monkeypatch):
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    nowhere = [
        f"CMAKE_FIND_USE_{place}_PATH=OFF" for place in ("CMAKE_SYSTEM", "SYSTEM_ENVIRONMENT")
    ]
    assert why_no_cuda(*nowhere) == "no nvcc was on the PATH"


def test_an_nvcc_that_fails_without_a_word(why_no_cuda, fake_nvcc):
    advice = "build with BEOSKIT_CUDA=ON to see its output"
    assert why_no_cuda(CUDACXX=fake_nvcc("exit 1")) == CANNOT + advice


@needs_nvcc
def test_a_toolkit_that_rejects_the_host_compiler(why_no_cuda, fake_nvcc, folder):
    nvcc = fake_nvcc(f'exec {NVCC} -Xcompiler=-U__GNUC__,-D__GNUC__=99 "$@"')
    why = why_no_cuda(CUDACXX=nvcc)
    assert re.match(
        f"{CANNOT}.*unsupported GNU version! gcc versions later than .* supported!", why
    )
    assert f"BEOSKIT_CUDA is ON, but {why}" in refusal(
        run_cmake(folder, "BEOSKIT_CUDA=ON", CUDACXX=nvcc)
    )


@needs_nvcc
def test_a_toolkit_that_rejects_the_architectures(why_no_cuda):
    assert "Unsupported gpu architecture 'compute_11'" in why_no_cuda(CUDACXX=NVCC, CUDAARCHS="11")


@needs_nvcc
def test_a_toolkit_that_is_too_old(why_no_cuda, fake_nvcc):
    claim = "sed -i 's/DEC(__CUDACC_VER_MAJOR__)/DEC(11)/' CMakeCUDACompilerId.cu 2>/dev/null"
    why = why_no_cuda(CUDACXX=fake_nvcc(f'{claim}; exec {NVCC} "$@"'))
    assert re.fullmatch(rf"{CANNOT}nvcc 11\.\S+ is too old: beoskit needs 12 or newer", why)


@needs_nvcc
def test_a_toolkit_that_fails_on_the_kernels(why_no_cuda, fake_nvcc):
    fault = r'bin.cuh(9): error: no "a\b"; é ${c}'
    fail = f"case \"$*\" in *kernels.cu*) printf '%s\\n' '{fault}'; exit 1;; esac"
    nvcc = fake_nvcc(f'{fail}; exec {NVCC} "$@"')
    why = why_no_cuda("CMAKE_CXX_COMPILER_LAUNCHER=true", CUDACXX=nvcc)  # skips the bindings
    assert why == CANNOT + fault.replace(" é", "")


def test_a_compiler_that_is_too_old(tmp_path):
    """Either GCC or Clang is made to claim version 10."""
    macros = ["__GNUC__", "__clang_major__"]
    done = run_cmake(tmp_path, CXXFLAGS=" ".join(f"-U{name} -D{name}=10" for name in macros))
    assert re.search(r"needs GCC 11\+, Clang 14\+ or Xcode 14.3\+, but .* 10\.", refusal(done))
