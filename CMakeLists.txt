cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_PYTHON "Build the Python extension" ON)
option(KILN_TESTS "Build the C++ tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
# Debian's CMake package for libzip demands its command-line tools too.
find_library(ZIP_LIBRARY zip REQUIRED)

include(cmake/ccache.cmake)
include(cmake/layer.cmake)

# Each layer links only the layers above it.
kiln_layer(support USES fmt::fmt-header-only)
kiln_layer(runtime USES kiln_support Threads::Threads ${CMAKE_DL_LIBS})
kiln_layer(ir USES kiln_support)
kiln_layer(arith USES kiln_ir)
kiln_layer(compute USES kiln_arith)
kiln_layer(schedule USES kiln_compute)
kiln_layer(lower USES kiln_schedule)
kiln_layer(ops USES kiln_compute)
kiln_layer(graph USES kiln_compute)
kiln_layer(onnx USES kiln_graph kiln_ops)
kiln_layer(targets USES kiln_lower kiln_graph kiln_runtime lldELF lldCommon LLVM)
kiln_layer(driver USES kiln_targets kiln_onnx)
kiln_layer(cli USES kiln_driver ${ZIP_LIBRARY})

target_include_directories(kiln_targets SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

add_executable(kiln src/cli/main.cpp)
target_link_libraries(kiln PRIVATE kiln_cli)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")

if(KILN_PYTHON)
  add_subdirectory(python)
endif()
if(KILN_TESTS)
  add_subdirectory(tests)
  add_subdirectory(examples/cpp)
endif()
