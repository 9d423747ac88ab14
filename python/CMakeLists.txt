find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
# Where pip builds it for Python 3.12 or later, one extension serves every later version.
nanobind_add_module(kiln_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${bindings})
target_link_libraries(kiln_python PRIVATE kiln_cli)
target_include_directories(kiln_python PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_precompile_headers(kiln_python PRIVATE ${KILN_COMMON_HEADERS} <nanobind/nanobind.h>)

# The extension lands in the package, so that the checkout can be imported as it stands.
if(NOT SKBUILD)
  set_target_properties(kiln_python PROPERTIES
    OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/kiln)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/gpu_bundle_python.cmake)
