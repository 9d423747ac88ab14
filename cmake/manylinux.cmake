# A toolchain file for results that run on any Linux with glibc 2.28 or later. It uses the compilers that
# `make wheels` installs from manylinux-toolchain.yml. KILN_PROCESSOR is x86_64, or aarch64 for the runtime alone.
cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build-wheels/toolchain)
set(KILN_PROCESSOR x86_64 CACHE STRING "The processor to build for")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES KILN_PROCESSOR)
if(NOT KILN_PROCESSOR STREQUAL x86_64)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${KILN_PROCESSOR})
endif()

set(CMAKE_C_COMPILER ${toolchain}/bin/clang)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/clang++)
set(CMAKE_C_COMPILER_TARGET ${KILN_PROCESSOR}-conda-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET ${KILN_PROCESSOR}-conda-linux-gnu)
set(CMAKE_SYSROOT ${toolchain}/${KILN_PROCESSOR}-conda-linux-gnu/sysroot)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${toolchain}/include)

# Libraries and packages come from the toolchain, and never from the host.
set(CMAKE_FIND_ROOT_PATH ${toolchain})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(LLVM_DIR ${toolchain}/lib/cmake/llvm CACHE PATH "")

# The C++ library of such a system may be too old for C++20, so each result has its own. The unwinder stays
# the system's, as a process can have only one; -lgcc supplies the arithmetic helpers that an old one lacks.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++")
endforeach()
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT -lgcc)
