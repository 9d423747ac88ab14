# What `cmake --install` adds to the runtime: the command, and the layers below it as one static library.
get_property(layers GLOBAL PROPERTY KILN_LAYERS)
list(REMOVE_ITEM layers kiln_cli kiln_measure)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(kiln_compiler STATIC ${objects})
target_compile_features(kiln_compiler INTERFACE cxx_std_20)
target_include_directories(kiln_compiler INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(kiln_compiler PROPERTIES EXPORT_NAME compiler LINKER_LANGUAGE CXX)

install(TARGETS kiln_compiler EXPORT kiln-compiler)
install(EXPORT kiln-compiler NAMESPACE kiln:: DESTINATION ${KILN_PACKAGE_DIR})
install(DIRECTORY include/kiln TYPE INCLUDE)

set_target_properties(kiln PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kiln)
