# The module beoskit._kernels._cuda, if BEOSKIT_CUDA allows it and nvcc can build it.
string(TOUPPER "${BEOSKIT_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF|1|0)$")
  message(FATAL_ERROR "BEOSKIT_CUDA must be AUTO, ON or OFF, not '${BEOSKIT_CUDA}'.")
elseif(NOT cuda_choice)
  return()
endif()

macro(go_without_cuda reason)
  if(NOT cuda_choice STREQUAL "AUTO")
    message(FATAL_ERROR "BEOSKIT_CUDA=ON, but ${reason}. Put nvcc 12 or newer on the PATH.")
  endif()
  message(STATUS "Building beoskit for the CPU only: ${reason}.")
  return()
endmacro()

check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)  # so that the next build looks again
  go_without_cuda("no working nvcc was found")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # the PTX for 90 serves newer cards
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  go_without_cuda("nvcc ${CMAKE_CUDA_COMPILER_VERSION} is too old")
endif()

pybind11_add_module(_cuda NO_EXTRAS csrc/bindings/cuda_module.cpp csrc/cuda/kernels.cu)
set_target_properties(_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_RUNTIME_LIBRARY Static)
target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_compile_definitions(_cuda PRIVATE
  BEOSKIT_COMPILER="nvcc ${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}")
install(TARGETS _cuda DESTINATION beoskit/_kernels)
