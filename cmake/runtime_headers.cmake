# Finds the header-only libraries that the runtime uses. They suit any machine, so a cross build takes the
# host's, through a folder of links that leaves the host's C library out of sight.
set(links ${PROJECT_BINARY_DIR}/runtime_headers)
file(MAKE_DIRECTORY ${links})
function(link_headers header)
  string(REGEX MATCH "^[^/]+" entry ${header})
  string(REGEX MATCH "^[^.]+" library ${entry})
  string(TOUPPER KILN_${library}_INCLUDE_DIR folder)
  find_path(${folder} ${header} PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH ${ARGN})
  if(${folder})
    file(CREATE_LINK ${${folder}}/${entry} ${links}/${entry} SYMBOLIC)
  else()
    set(KILN_MISSING_HEADERS ${KILN_MISSING_HEADERS} ${header} PARENT_SCOPE)
  endif()
endfunction()
foreach(header fmt/format.h xxhash.h CL/cl.h)
  link_headers(${header} REQUIRED)
endforeach()
# The library itself does without these.
link_headers(CLI/CLI.hpp)
link_headers(nlohmann/json.hpp)
if(KILN_MISSING_HEADERS)
  message(WARNING "kiln-measure will not be built, for lack of ${KILN_MISSING_HEADERS}. "
    "Debian has them in libcli11-dev and nlohmann-json3-dev.")
endif()
include_directories(SYSTEM ${links})

add_library(fmt::fmt-header-only INTERFACE IMPORTED)
# With a fixed separator, which Kiln never prints, fmt leaves the C++ library's locales out of the result.
target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1 FMT_STATIC_THOUSANDS_SEPARATOR=0x2c)
