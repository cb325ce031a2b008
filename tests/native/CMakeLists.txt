cmake_minimum_required(VERSION 3.18)
project(jaxperm_core_test LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Werror)
foreach(name IN LISTS SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${name} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${name})
endforeach()
add_subdirectory(../../jaxperm/_native core)

add_executable(core_test
  core_test.cc count_test.cc ordering_test.cc shared_test.cc smooth_test.cc
  sort_test.cc sums_test.cc votes_test.cc)
target_link_libraries(core_test PRIVATE core)

if("thread" IN_LIST SANITIZE)
  # One thread cannot race.
  target_compile_definitions(core_test PRIVATE SEVERAL_THREADS_ONLY)
elseif(FOR_X86)
  get_directory_property(AVX2 DIRECTORY ../../jaxperm/_native DEFINITION AVX2)
  target_sources(core_test PRIVATE emulated_avx512.cc)
  # The compiler warns that such wide vectors are passed differently without AVX-512.
  set_source_files_properties(emulated_avx512.cc
    PROPERTIES COMPILE_OPTIONS "${AVX2};-Wno-psabi")
endif()
