# `make fuzz` builds this with sanitizers and coverage.
add_executable(kiln_fuzz EXCLUDE_FROM_ALL parsers.cpp)
target_link_libraries(kiln_fuzz PRIVATE kiln_cli)
target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(kiln_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
