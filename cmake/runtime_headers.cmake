# Finds the header-only libraries that the runtime uses. They suit any machine, so a cross build takes the
# host's, through a folder of links that leaves the host's C library out of sight.
set(links ${PROJECT_BINARY_DIR}/runtime_headers)
file(MAKE_DIRECTORY ${links})
foreach(header fmt/format.h xxhash.h CL/cl.h)
  string(REGEX MATCH "^[^/]+" entry ${header})
  string(REGEX MATCH "^[^.]+" library ${entry})
  string(TOUPPER KILN_${library}_INCLUDE_DIR folder)
  find_path(${folder} ${header} PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(CREATE_LINK ${${folder}}/${entry} ${links}/${entry} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${links})

add_library(fmt::fmt-header-only INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
