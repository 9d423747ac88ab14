# libkiln_runtime.so, and the package through which CMake and pkg-config find it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/capi/*.cpp)
set(exports ${PROJECT_SOURCE_DIR}/src/capi/exports.map)
add_library(kiln_c_runtime SHARED ${sources})
add_library(kiln::runtime ALIAS kiln_c_runtime)
target_link_libraries(kiln_c_runtime PRIVATE kiln_runtime fmt::fmt-header-only)
target_include_directories(kiln_c_runtime INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_precompile_headers(kiln_c_runtime REUSE_FROM kiln_precompiled_standalone)
set_source_files_properties(src/capi/model.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
# The interface only grows, so the SOVERSION never does.
set_target_properties(kiln_c_runtime PROPERTIES
  OUTPUT_NAME kiln_runtime EXPORT_NAME runtime SOVERSION 1 DEFINE_SYMBOL "" LINK_DEPENDS ${exports})
# Its workers live as long as the process, so dlclose must leave their code in place.
# A phone may have pages of 16 KB, and an Arm server of 64 KB.
target_link_options(kiln_c_runtime PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--as-needed,--no-undefined,-z,nodelete
  LINKER:-z,max-page-size=65536)

set(KILN_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(TARGETS kiln_c_runtime EXPORT kiln-runtime)
install(EXPORT kiln-runtime NAMESPACE kiln:: DESTINATION ${KILN_PACKAGE_DIR})
install(FILES include/kiln/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kiln)

configure_package_config_file(cmake/kiln-config.cmake.in package/kiln-config.cmake
  INSTALL_DESTINATION ${KILN_PACKAGE_DIR})
write_basic_package_version_file(package/kiln-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/kiln-config.cmake ${PROJECT_BINARY_DIR}/package/kiln-config-version.cmake
  DESTINATION ${KILN_PACKAGE_DIR})

# Its paths are relative, so that they hold for any --prefix.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/kiln.pc.in package/kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
