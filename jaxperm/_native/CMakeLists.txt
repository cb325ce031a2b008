cmake_minimum_required(VERSION 3.18)
project(jaxperm LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR WIN32)
  message(FATAL_ERROR "The native path needs GCC or Clang, on Linux or macOS.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(core OBJECT
  core/backends.cc core/correlations.cc core/count.cc core/count_bits.cc
  core/count_merges.cc core/count_paired.cc core/count_splits.cc core/dominance.cc core/lists.cc
  core/ordering.cc core/quantiles.cc core/shapes.cc core/sort.cc core/threads.cc
  core/votes.cc simd/scalar.cc)
target_include_directories(core PUBLIC .)
# Working memory is reused as arrays of other types.
target_compile_options(core PUBLIC -fno-strict-aliasing)
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC Threads::Threads)

# Only these files may use instructions that some CPUs lack.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FOR_X86)
check_cxx_symbol_exists(__aarch64__ "" FOR_ARM)
if(FOR_X86)
  set(AVX2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  set(AVX512 ${AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(AVX512VBMI2 ${AVX512} -mavx512vbmi2 -mavx512vpopcntdq)
  foreach(name avx2 avx512 avx512vbmi2)
    string(TOUPPER ${name} flags)
    target_sources(core PRIVATE simd/${name}.cc)
    set_source_files_properties(simd/${name}.cc PROPERTIES COMPILE_OPTIONS "${${flags}}")
  endforeach()
elseif(FOR_ARM)
  target_sources(core PRIVATE simd/neon.cc)
endif()

# tests/native builds the core alone, with no XLA.
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
    OUTPUT_VARIABLE JAXLIB OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_library(jaxperm MODULE ffi.cc ffi_searches.cc ffi_smooth.cc)
  target_include_directories(jaxperm SYSTEM PRIVATE ${JAXLIB}/include)
  target_link_libraries(jaxperm PRIVATE core)
  set_target_properties(jaxperm PROPERTIES PREFIX lib SUFFIX .so)
  install(TARGETS jaxperm DESTINATION jaxperm/_native)
endif()
