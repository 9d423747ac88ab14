# kiln-measure, which holds the runtime and so needs only the C and C++ standard libraries.
add_executable(kiln-measure src/measure/main.cpp)
target_link_libraries(kiln-measure PRIVATE kiln_measure fmt::fmt-header-only)
target_compile_definitions(kiln-measure PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_options(kiln-measure PRIVATE LINKER:--gc-sections,--as-needed,-z,max-page-size=65536)
install(TARGETS kiln-measure COMPONENT measure)
