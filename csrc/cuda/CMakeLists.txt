# The module beoskit._kernels._cuda. It is a project of its own, which attempt.cmake builds.
cmake_minimum_required(VERSION 3.24)
project(beoskit_cuda LANGUAGES CXX)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(choose_architectures ON)
  set(CMAKE_CUDA_ARCHITECTURES 80-real)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is too old: beoskit needs 12 or newer")
endif()
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which learnt how to ask nvcc for C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
if(choose_architectures)
  # The PTX for 90 serves every later card, but only with a driver as new as nvcc.
  list(APPEND CMAKE_CUDA_ARCHITECTURES 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()

include(../settings.cmake)

add_library(kernels OBJECT kernels.cu)
set_target_properties(kernels PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_VISIBILITY_PRESET hidden)
target_compile_options(kernels PRIVATE
  --threads=0 -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)

pybind11_add_module(_cuda NO_EXTRAS ${csrc}/bindings/cuda_module.cpp)
set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_link_libraries(_cuda PRIVATE kernels)
target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_compile_definitions(_cuda PRIVATE
  BEOSKIT_COMPILER="nvcc ${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}")
install(TARGETS _cuda DESTINATION beoskit/_kernels)
