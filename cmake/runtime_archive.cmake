# `cpack` packs what a runtime-only build installs, less kiln-measure, as kiln-runtime-VERSION-linux-PROCESSOR.tar.gz.
kiln_install_notices("libfmt-dev;libxxhash-dev;opencl-c-headers" DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/kiln)
set(CPACK_GENERATOR TGZ)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} kiln Unspecified /)
set(CPACK_PACKAGE_FILE_NAME kiln-runtime-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
