# The target `package`: all that a runtime-only build installs, as kiln-runtime-VERSION-linux-PROCESSOR.tar.gz.
kiln_install_notices("libcli11-dev;libfmt-dev;libxxhash-dev;nlohmann-json3-dev;opencl-c-headers"
  DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/kiln)
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME kiln-runtime-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
