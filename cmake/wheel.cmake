# The extension that a wheel holds: kiln_python's objects, linked with LLVM inside.
add_library(kiln_wheel MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:kiln_python>)
target_link_libraries(kiln_wheel PRIVATE $<TARGET_PROPERTY:kiln_python,LINK_LIBRARIES>)
get_target_property(suffix kiln_python SUFFIX)
set_target_properties(kiln_wheel PROPERTIES KILN_STATIC_LLVM ON LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON
  PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/wheel)

# Exporting nothing else keeps this LLVM apart from any other in the process, such as PoCL's or Numba's.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };\n")
target_link_options(kiln_wheel PRIVATE -s
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map,--gc-sections,--as-needed,--build-id)
install(TARGETS kiln_wheel DESTINATION kiln COMPONENT wheel EXCLUDE_FROM_ALL)

# The notices of all that is compiled in, or that `make wheel` puts beside it, as Debian keeps them.
set(notices DESTINATION kiln/licenses COMPONENT wheel EXCLUDE_FROM_ALL)
set(packages libbz2-1.0 libcli11-dev libfmt-dev liblld-19-dev libprotozero-dev libsqlite3-0 libssl3 libxxhash-dev
  libzip4 libzstd1 llvm-19-dev nlohmann-json3-dev opencl-c-headers)
kiln_install_notices("${packages}" ${notices})
file(GLOB nanobind_license ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_license} RENAME nanobind ${notices})
