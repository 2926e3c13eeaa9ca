cmake_minimum_required(VERSION 3.24)
project(beoskit LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # so that the next build looks again
  message(FATAL_ERROR
    "beoskit needs a C++20 compiler, and found none. Install one and try again:\n"
    "  Debian, Ubuntu:  sudo apt install g++ python3-dev\n"
    "  Fedora, RHEL:    sudo dnf install gcc-c++ python3-devel\n"
    "  macOS:           xcode-select --install\n"
    "  conda:           conda install -c conda-forge cxx-compiler")
endif()
enable_language(CXX)

set(BEOSKIT_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
option(BEOSKIT_OPENMP "Thread the CPU kernels with OpenMP, if the compiler has it" ON)
option(BEOSKIT_WERROR "Treat compiler warnings as errors" OFF)
set(BEOSKIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "beoskit's kernels need GCC 11+ or Clang 14+. On Windows, build under WSL.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Defined, this stops pybind11 adding link-time optimisation, which would mix instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-math-errno>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${BEOSKIT_WERROR})
if(BEOSKIT_SANITIZE)
  add_compile_options(-fsanitize=${BEOSKIT_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${BEOSKIT_SANITIZE})
endif()

# The bindings hold no hot loop, and take longer than the kernels to optimise for speed.
set_source_files_properties(csrc/bindings/cpu_module.cpp csrc/bindings/cuda_module.cpp
  PROPERTIES COMPILE_OPTIONS -Os)

include(csrc/cpu/cpu.cmake)
include(csrc/cuda/cuda.cmake)
