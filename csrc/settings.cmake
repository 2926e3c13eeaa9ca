# What every build of a module shares: the CPU's, CUDA's and the emulator's.
option(BEOSKIT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${BEOSKIT_WERROR})
# Defined, this stops pybind11 adding link-time optimisation, which would mix instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(csrc ${CMAKE_CURRENT_LIST_DIR})
include_directories(${csrc})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-math-errno>")
# The bindings hold no hot loop, and take longer than the kernels to optimise for speed.
set_source_files_properties(${csrc}/bindings/cpu_module.cpp ${csrc}/bindings/cuda_module.cpp
  PROPERTIES COMPILE_OPTIONS -Os)
