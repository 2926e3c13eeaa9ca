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

# Apple's library has std::ranges from Xcode 14.3, whose Clang is 14.0.3.
set(oldest_GNU 11)
set(oldest_Clang 14)
set(oldest_AppleClang 14.0.3)
set(oldest ${oldest_${CMAKE_CXX_COMPILER_ID}})
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
  message(FATAL_ERROR
    "beoskit needs GCC 11+, Clang 14+ or Xcode 14.3+, but ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Name another in the variable CXX. "
    "On Windows, build under WSL.")
endif()

set(BEOSKIT_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc can), ON or OFF")
option(BEOSKIT_OPENMP "Thread the CPU kernels with OpenMP, if the compiler has it" ON)
set(BEOSKIT_SANITIZE "" CACHE STRING "Sanitizers to build the CPU kernels with, as for -fsanitize")

include(csrc/settings.cmake)
if(BEOSKIT_SANITIZE)
  add_compile_options(-fsanitize=${BEOSKIT_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${BEOSKIT_SANITIZE})
endif()

include(csrc/cpu/cpu.cmake)
include(csrc/cuda/attempt.cmake)
