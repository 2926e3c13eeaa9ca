# The module beoskit._kernels._cpu, with one copy of the kernels for each instruction set.
pybind11_add_module(_cpu NO_EXTRAS
  csrc/bindings/cpu_module.cpp csrc/cpu/dispatch.cpp csrc/cpu/team.cpp)
target_compile_definitions(_cpu PRIVATE
  BEOSKIT_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
install(TARGETS _cpu DESTINATION beoskit/_kernels)

function(add_instruction_set name)
  add_library(kernels_${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE BEOSKIT_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(_cpu PRIVATE kernels_${name})
  string(TOUPPER ${name} capitals)
  target_compile_definitions(_cpu PRIVATE BEOSKIT_WITH_${capitals})
endfunction()

# First, so that the linker keeps the portable copy of any inline function that the builds share.
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  add_instruction_set(avx2 ${avx2_flags})
  # A sanitized build is slow to make, and runs only where it was made.
  if(BEOSKIT_SANITIZE)
    include(CheckCXXSourceRuns)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512f"); }]] runs_avx512)
  endif()
  if(runs_avx512 OR NOT BEOSKIT_SANITIZE)
    add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
  endif()
endif()

if(BEOSKIT_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(BEOSKIT_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(_cpu PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "Building without OpenMP: beoskit's CPU kernels will run on one thread.")
  target_compile_options(_cpu PRIVATE -Wno-unknown-pragmas)
endif()
