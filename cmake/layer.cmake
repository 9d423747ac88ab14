# Parsing the standard library is most of the cost of a small file, so every layer shares one
# precompiled header.
set(KILN_COMMON_HEADERS
  <algorithm> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <ranges> <set> <span>
  <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/precompiled.cpp CONTENT "")

# Header-only fmt costs each file two seconds to compile. Only the runtime's layers pay that, since they may
# depend on no shared library.
add_library(kiln_precompiled_standalone OBJECT ${CMAKE_BINARY_DIR}/precompiled.cpp)
target_link_libraries(kiln_precompiled_standalone PRIVATE fmt::fmt-header-only)
target_precompile_headers(kiln_precompiled_standalone PRIVATE ${KILN_COMMON_HEADERS})
if(NOT KILN_RUNTIME_ONLY)
  add_library(kiln_precompiled OBJECT ${CMAKE_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(kiln_precompiled PRIVATE fmt::fmt)
  target_precompile_headers(kiln_precompiled PRIVATE ${KILN_COMMON_HEADERS})
endif()

# Builds src/NAME/ as the static library kiln_NAME, less the paths in it that start with EXCEPT.
# A STANDALONE layer is part of the runtime.
function(kiln_layer name)
  cmake_parse_arguments(LAYER STANDALONE "EXCEPT" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(LAYER_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/src/${name}/${LAYER_EXCEPT}")
  endif()
  add_library(kiln_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY KILN_LAYERS kiln_${name})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(kiln_${name} PUBLIC ${LAYER_USES})
  if(LAYER_STANDALONE)
    target_link_libraries(kiln_${name} PRIVATE fmt::fmt-header-only)
    target_precompile_headers(kiln_${name} REUSE_FROM kiln_precompiled_standalone)
  else()
    target_link_libraries(kiln_${name} PUBLIC fmt::fmt)
    target_precompile_headers(kiln_${name} REUSE_FROM kiln_precompiled)
  endif()
endfunction()
