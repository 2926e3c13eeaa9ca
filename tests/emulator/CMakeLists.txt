# The CUDA sources and their bindings, built by the C++ compiler against the executor.
cmake_minimum_required(VERSION 3.24)
project(beoskit_emulator LANGUAGES CXX)

include(../../csrc/settings.cmake)
include_directories(BEFORE include)
add_compile_definitions(BEOSKIT_EMULATED BEOSKIT_COMPILER="the emulator")
add_compile_options(-O2 -g1 -fno-strict-aliasing)
set_source_files_properties(${csrc}/cuda/kernels.cu PROPERTIES LANGUAGE CXX)
set_source_files_properties(${csrc}/bindings/cuda_module.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(executor.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fcf-protection=none")

# No sanitizer instruments these, so every build of the kernels shares them.
add_library(host OBJECT executor.cpp ${csrc}/bindings/cuda_module.cpp)
target_link_libraries(host PRIVATE pybind11::module)

# The module goes in the folder `name`. Further arguments are flags for the kernels.
function(add_emulator name)
  pybind11_add_module(cuda_${name} NO_EXTRAS ${csrc}/cuda/kernels.cu)
  set_target_properties(cuda_${name} PROPERTIES OUTPUT_NAME _cuda LIBRARY_OUTPUT_DIRECTORY ${name})
  target_link_libraries(cuda_${name} PRIVATE host)
  target_compile_options(cuda_${name} PRIVATE ${ARGN})
  target_link_options(cuda_${name} PRIVATE ${ARGN})
endfunction()

add_emulator(plain)
add_emulator(asan -fsanitize=address,undefined -fno-sanitize-recover=all)
add_emulator(tsan -fsanitize=thread)
set_target_properties(cuda_asan cuda_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
