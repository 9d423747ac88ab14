# The extension that `make gpu-bundle` packs: without LLVM, and for the GPU machine's Python, which need not be
# the one that builds Kiln. An extension links no libpython, so that Python's headers are all that it takes.
set(KILN_BUNDLE_PYTHON "" CACHE STRING "The Python for which the GPU bundle's extension is built")
if(NOT KILN_BUNDLE_PYTHON)
  return()
endif()
execute_process(
  COMMAND ${KILN_BUNDLE_PYTHON} -c
    "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=';', end='')"
  OUTPUT_VARIABLE answer RESULT_VARIABLE status)
list(POP_FRONT answer headers suffix)
# Every other target must still build once that Python is gone.
if(NOT status EQUAL 0 OR NOT EXISTS ${headers}/Python.h)
  message(WARNING "The GPU bundle cannot be built: ${KILN_BUNDLE_PYTHON} does not run, or has no Python.h")
  return()
endif()

# nanobind's own CMake functions serve one Python in a build.
add_library(kiln_bundle_nanobind OBJECT EXCLUDE_FROM_ALL ${NB_DIR}/src/nb_combined.cpp)
target_include_directories(kiln_bundle_nanobind SYSTEM
  PUBLIC ${headers} ${NB_DIR}/include PRIVATE ${NB_DIR}/ext/robin_map/include)
target_compile_definitions(kiln_bundle_nanobind PRIVATE NB_BUILD NB_COMPACT_ASSERTIONS)
target_compile_options(kiln_bundle_nanobind PRIVATE -fno-strict-aliasing -w)

add_library(kiln_bundle_python MODULE EXCLUDE_FROM_ALL
  ${bindings} ${PROJECT_SOURCE_DIR}/src/targets/cpu/without_llvm.cpp)
target_link_libraries(kiln_bundle_python PRIVATE kiln_bundle_nanobind kiln_cli)
target_include_directories(kiln_bundle_python PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(kiln_bundle_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_precompile_headers(kiln_bundle_python PRIVATE ${KILN_COMMON_HEADERS} <nanobind/nanobind.h>)
set_target_properties(kiln_bundle_python PROPERTIES
  PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpu_bundle
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../lib")
target_link_options(kiln_bundle_python PRIVATE -s
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map,--gc-sections,--as-needed,--build-id
  LINKER:--disable-new-dtags)
