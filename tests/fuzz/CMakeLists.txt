# `make fuzz` builds this with sanitizers and coverage. Of the command, it needs only the readers of arrays.
add_executable(kiln_fuzz EXCLUDE_FROM_ALL
  parsers.cpp mutation.cpp ${PROJECT_SOURCE_DIR}/src/cli/npz.cpp)
target_include_directories(kiln_fuzz PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_fuzz PRIVATE kiln_api ${ZIP_LIBRARY})
target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
set_source_files_properties(mutation.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
set_target_properties(kiln_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
