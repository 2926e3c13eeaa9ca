# The CUDA sources and their bindings, built by the C++ compiler against the executor.
cmake_minimum_required(VERSION 3.24)
project(beoskit_emulator LANGUAGES CXX)

set(BEOSKIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${BEOSKIT_WERROR})

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(csrc ${CMAKE_CURRENT_SOURCE_DIR}/../../csrc)
pybind11_add_module(_cuda NO_EXTRAS
  executor.cpp ${csrc}/bindings/cuda_module.cpp ${csrc}/cuda/kernels.cu)
target_include_directories(_cuda PRIVATE include ${csrc})
target_compile_definitions(_cuda PRIVATE BEOSKIT_EMULATED BEOSKIT_COMPILER="the emulator")
target_compile_options(_cuda PRIVATE -O2 -g1 -Wall -Wextra -fno-strict-aliasing)
set_source_files_properties(${csrc}/cuda/kernels.cu PROPERTIES LANGUAGE CXX)
set_source_files_properties(${csrc}/bindings/cuda_module.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(executor.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fcf-protection=none")
if(BEOSKIT_SANITIZE)
  set_source_files_properties(${csrc}/cuda/kernels.cu PROPERTIES
    COMPILE_OPTIONS "-fsanitize=${BEOSKIT_SANITIZE};-fno-sanitize-recover=all")
  target_link_options(_cuda PRIVATE -fsanitize=${BEOSKIT_SANITIZE})
endif()
