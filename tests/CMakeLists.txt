find_package(GTest REQUIRED CONFIG)

# Builds a GoogleTest program. Tests take longer to compile than to run, hence -O1.
function(kiln_test_program name)
  cmake_parse_arguments(TEST "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES -O0)
    target_compile_options(${name} PRIVATE -O1)
  endif()
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${TEST_USES} GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name} PRIVATE ${KILN_COMMON_HEADERS} <gmock/gmock.h> <gtest/gtest.h>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

file(GLOB_RECURSE compiler_tests CONFIGURE_DEPENDS *.cpp)
file(GLOB runtime_tests CONFIGURE_DEPENDS runtime/*.cpp support/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS runtime/kernels/*.cpp)
list(REMOVE_ITEM compiler_tests ${runtime_tests} ${kernels})
list(FILTER compiler_tests EXCLUDE REGEX "/tests/(fuzz|gpu/opencl)/[^/]*$")
# The stand-ins for a GPU are libraries, and the CUDA emulator has a Makefile of its own.
list(FILTER compiler_tests EXCLUDE REGEX "/tests/gpu/tools/")

kiln_test_program(kiln_tests SOURCES ${compiler_tests} USES kiln_api)

# These link the runtime alone, which shows that it needs neither the compiler nor LLVM.
kiln_test_program(kiln_runtime_tests SOURCES ${runtime_tests} USES kiln_runtime fmt::fmt)

# Hand-written kernels, linked as generated code is: against no library.
add_library(kiln_test_kernels MODULE ${kernels})
target_include_directories(kiln_test_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(kiln_test_kernels PRIVATE -fno-sanitize=all)
target_link_options(kiln_test_kernels PRIVATE -nostdlib)
add_dependencies(kiln_runtime_tests kiln_test_kernels)
target_compile_definitions(kiln_runtime_tests PRIVATE KILN_TEST_KERNELS="$<TARGET_FILE:kiln_test_kernels>")

add_subdirectory(fuzz)
add_subdirectory(gpu/opencl)
add_subdirectory(gpu/tools/opencl_shim)
