# Builds the CUDA module if BEOSKIT_CUDA allows, or else tells the CPU module why there is none.
# Only building it shows that a toolkit can, so another CMake does that, whose failure ends nothing.
set(cuda_build ${CMAKE_BINARY_DIR}/cuda)

# Writes this build's choices of tools and flags as a file that the other can start from.
function(write_choices path)
  get_cmake_property(names CACHE_VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE_(CUDA_.*|CXX_(COMPILER|COMPILER_LAUNCHER|FLAGS)|\
BUILD_TYPE|MAKE_PROGRAM|TOOLCHAIN_FILE)|Python_(EXECUTABLE|INCLUDE_DIR)|pybind11_DIR|\
BEOSKIT_WERROR)$")
  file(WRITE ${path} "")
  foreach(name IN LISTS names)
    file(APPEND ${path} "set(${name} [==[${${name}}]==] CACHE STRING \"\" FORCE)\n")
  endforeach()
endfunction()

# Sets why_no_cuda to the line of a log that names the cause, in plain ASCII.
function(explain log)
  string(REGEX REPLACE "([^\n])\n  ([^ \n])" "\\1 \\2" log "${log}")  # CMake wraps what it quotes
  if(log MATCHES "[^\n]*((error|fatal) *(#[^ ]+)?: |: not found)[^\n]*")
    set(cause "${CMAKE_MATCH_0}")
  elseif(log MATCHES "CMake Error at CMakeLists.txt:[0-9]+ \\(message\\): ([^\n]*)")
    set(cause "${CMAKE_MATCH_1}")
  else()
    set(cause "build with BEOSKIT_CUDA=ON to see its output")
  endif()
  string(REGEX REPLACE "[^!-~]+" " " cause "${cause}")
  string(STRIP "${cause}" cause)
  set(why_no_cuda "the CUDA toolkit could not build the kernels: ${cause}" PARENT_SCOPE)
endfunction()

# Runs CMake with these arguments, unless an earlier step has failed.
macro(attempt)
  if(NOT why_no_cuda)
    execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CMAKE_COMMAND} ${ARGN}
      RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log
      ECHO_OUTPUT_VARIABLE ECHO_ERROR_VARIABLE)
    if(failed)
      explain("${log}")
      file(REMOVE_RECURSE ${cuda_build})  # so that the next build looks for a toolkit again
    endif()
  endif()
endmacro()

string(TOUPPER "${BEOSKIT_CUDA}" cuda_choice)
find_program(nvcc nvcc PATHS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF|1|0)$")
  message(FATAL_ERROR "BEOSKIT_CUDA must be AUTO, ON or OFF, not '${BEOSKIT_CUDA}'.")
elseif(NOT cuda_choice)
  set(why_no_cuda "BEOSKIT_CUDA was OFF")
elseif(NOT nvcc AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(why_no_cuda "no nvcc was on the PATH")
endif()

write_choices(${CMAKE_BINARY_DIR}/cuda-choices.cmake)
attempt(-S ${CMAKE_CURRENT_LIST_DIR} -B ${cuda_build} -G ${CMAKE_GENERATOR}
  -C ${CMAKE_BINARY_DIR}/cuda-choices.cmake)
attempt(--build ${cuda_build} --parallel)

if(NOT why_no_cuda)
  install(SCRIPT ${cuda_build}/cmake_install.cmake)
elseif(cuda_choice MATCHES "^(ON|1)$")
  message(FATAL_ERROR "BEOSKIT_CUDA is ON, but ${why_no_cuda}\n"
    "The kernels need nvcc 12 or newer, and a host compiler that it accepts.")
else()
  message(STATUS "Building beoskit for the CPU only: ${why_no_cuda}")
endif()

file(CONFIGURE OUTPUT why_no_cuda.cpp @ONLY CONTENT [[
namespace beoskit::bindings {
const char* why_no_cuda() { return R"reason(@why_no_cuda@)reason"; }
}
]])
target_sources(_cpu PRIVATE ${CMAKE_BINARY_DIR}/why_no_cuda.cpp)
